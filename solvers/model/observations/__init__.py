"""From each observation statement to its terms of the information."""
