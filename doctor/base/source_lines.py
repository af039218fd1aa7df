"""The line of code that a finding points at."""

import linecache

from ..facts import Location


def source_line(place: Location) -> str:
    """Stripped. It is read from the file unless the location carries it."""
    return (linecache.getline(place.file, place.line) if place.text is None else place.text).strip()
