"""Messages quote the user's code and errors, which must not steer the terminal."""

import re

_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """With a space or a replacement mark for each control character."""
    if text.isprintable():  # and the pattern, which is slow to compile, is not needed
        return text
    return re.sub(_UNPRINTABLE, lambda match: " " if match[0].isspace() else "\ufffd", text)
