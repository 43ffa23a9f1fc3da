"""The mathematics of matchprior: no HTTP, files or processes.

Each package imports only from those before it: `spec`, `model`, `equations`, `transport`,
`priors`, `inference`, `questions`. Importing `solvers` or `solvers.spec` does not import JAX.
"""
