"""Writes spans, marks, counters and Python functions into a capture.

`--python` loads this package into interpreters that lack vktrace, under another name. So it imports
relatively, and little but the standard library's core: whatever it imports, a script can no longer
shadow with a module of its own.
"""
