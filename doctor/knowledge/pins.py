"""Reads the requirements that a package declares."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

_EXTRA = re.compile(r";.*\bextra\s*==")


def bound_of(clause: Specifier) -> Version:
    """The version that it names, without a wildcard."""
    return Version(clause.version.removesuffix(".*"))


def pins_of(lines: Iterable[str], markers: Mapping[str, str]) -> Iterator[Requirement]:
    """Those that are known to apply, under canonical names."""
    for line in lines:
        requirement = None if _EXTRA.search(line) else parse(line)
        if requirement and (requirement.marker is None or holds(requirement.marker, markers)):
            yield requirement


def holds(marker: Marker, markers: Mapping[str, str]) -> bool | None:
    """None where it asks for a fact that is not known: packaging would answer for this machine."""
    asked = set(re.findall(r"\w+", re.sub(r'"[^"]*"', "", str(marker))))
    if not asked <= {*markers, "and", "or", "in", "not", "extra"}:
        return None
    try:
        return marker.evaluate({**markers, "extra": ""})
    except (InvalidVersion, UndefinedComparison, UndefinedEnvironmentName):
        return None


@cache
def parse(line: str) -> Requirement | None:
    """Under its canonical name, or None where it is invalid. The result is shared."""
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return None
    requirement.name = canonicalize_name(requirement.name)
    return requirement
