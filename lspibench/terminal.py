"""Showing the user's text in a terminal."""


def printable(text: str) -> str:
    """Text with the control characters spelt out, so that a terminal does not obey them."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
