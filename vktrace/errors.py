"""The one error that users are meant to see."""


class VktraceError(Exception):
    """Names a cause and its remedy. The commands print it without a traceback."""
