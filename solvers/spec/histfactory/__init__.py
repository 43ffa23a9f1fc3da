"""pyhf's JSON workspaces, translated into ordinary models."""
