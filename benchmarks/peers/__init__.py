"""Other ways to get a matching prior, with Jeffreys' prior where the interest is 1.

`nuts` and `pyhf` give upper limits instead. Each other module has `prepare`, which takes the
model's constants and returns a function of its parameters, each with one row per point. All but
`quadrature` solve the LHC model. Only NumPy is needed besides the peer's own library.
"""
