"""The line of code that a finding points at."""

import linecache

from ..facts import Location


def source_line(place: Location) -> str:
    return (linecache.getline(place.file, place.line) if place.text is None else place.text).strip()
