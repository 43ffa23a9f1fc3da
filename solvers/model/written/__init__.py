"""Densities that users write: from one expression to what the quadrature needs."""
