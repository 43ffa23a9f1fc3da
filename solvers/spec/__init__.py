"""Request and answer types, limits and family metadata. Imports no JAX."""
