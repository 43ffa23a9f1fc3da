"""Processes that solve, and can be killed."""
