"""Expressions, families, Fisher information and its structure.

Arrays carry the batch of points on their last axis, where XLA vectorises best. A value that
is the same at every point has a last axis of length one.
"""

import jax

jax.config.update("jax_enable_x64", True)
