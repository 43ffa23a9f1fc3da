"""The `matchprior` command."""
