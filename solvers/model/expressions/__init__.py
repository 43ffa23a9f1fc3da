"""The expression language: text to a checked graph, and the graph to JAX arrays."""
