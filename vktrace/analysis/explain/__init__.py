"""Joining a timed run with an inspected one, and all that the two tell together."""
