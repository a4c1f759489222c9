"""What the verdicts of an inspected run are worth in a timed one."""
