"""Carry a prior along the characteristics of a field. Knows nothing of an interest."""
