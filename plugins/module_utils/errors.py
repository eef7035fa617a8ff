"""The error that reaches a user."""


class NodemendError(Exception):
    """Something that the user can act on. Its text is one line, shown without a traceback."""


class Unreachable(NodemendError):
    """The other side did not answer. Trying again may help."""


class Refused(NodemendError):
    """The server said no, with this HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def explain(error: BaseException) -> str:
    """Its one line; for an error of the system, without the number."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
