"""Other ways to get the LHC model's matching prior, with Jeffreys' prior on s = 1.

Each module has `prepare(t, u)`, which returns a function of `s`, `b` and `eps`, of shapes
(points,) and (points, channels). Only NumPy is needed besides the peer's own library.
"""
