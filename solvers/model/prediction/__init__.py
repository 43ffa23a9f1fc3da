"""The observation that is to be predicted, and how its prediction regions depend on the model."""
