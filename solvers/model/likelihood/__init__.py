"""From data to their log likelihood, and to the model whose information goes with them."""
