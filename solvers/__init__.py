"""The mathematics of matchprior: no HTTP, files or processes.

Each package imports only from those before it: `spec`, `model`, `equations`, `transport`,
`priors`, `inference`, `export`, `questions`. Only `solvers` and `solvers.spec` import no JAX.
"""
