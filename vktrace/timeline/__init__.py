"""The one model of a run, and the code that builds it from a capture."""
