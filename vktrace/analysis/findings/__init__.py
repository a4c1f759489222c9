"""Faults that a run's numbers show, each with its remedy and the most that it could save."""
