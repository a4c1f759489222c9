"""Where the time of a step goes: its critical path, the parts of that, and the slow steps."""
