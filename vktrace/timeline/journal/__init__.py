"""Follows the journal of an inspected device, to learn what each command touched."""
