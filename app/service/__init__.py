"""The HTTP service. Its process never imports JAX: solves run in workers."""
