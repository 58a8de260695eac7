"""Users' text on its way to a terminal or a log."""


def printable(text: str) -> str:
    """Control characters from the events are shown as escapes, so they cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
