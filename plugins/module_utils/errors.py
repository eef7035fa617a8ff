"""The error that reaches a user."""


class NodemendError(Exception):
    """Something that the user can act on. Its text is one line, shown without a traceback."""
