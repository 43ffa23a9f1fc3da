"""The vector fields of each criterion. A prior matches when div(prior * field) = 0."""
