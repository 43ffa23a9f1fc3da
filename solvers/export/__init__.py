"""A prior as source code for a sampler: a formula where it has a short one, or else a table."""
