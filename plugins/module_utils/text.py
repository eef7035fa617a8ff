"""Keeps other people's text from acting on a terminal or a log."""


def printable(text: str) -> str:
    """The text on one line, with control characters and undecodable bytes spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode("ascii") for c in text)
