"""Finds a run's steps: its frames, tokens or iterations. They are derived, and never stored."""
