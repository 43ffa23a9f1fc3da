"""The data that a model gives at a true value: drawn at random, or listed with their chances."""
