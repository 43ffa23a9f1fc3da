"""Timings of matchprior beside its peers. Run `python -m benchmarks.run`."""
