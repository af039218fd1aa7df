"""What each release of the packages around torch declares on PyPI."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from ..facts import Package, minor_of
from . import table


class Release(NamedTuple):
    name: str
    version: Version
    date: str
    python: str
    requires: tuple[str, ...]
    wheels: tuple[str, ...] | None  # the Pythons that have one; None where any will do
    cuda: tuple[str, ...]

    def installs_on(self, python: Version | None) -> bool:
        if python is None:
            return True
        if self.wheels is not None and str(minor_of(python)) not in self.wheels:
            return False
        try:
            return SpecifierSet(self.python).contains(python, prereleases=True)
        except InvalidSpecifier:
            return True

    def pins(self, prefix: str) -> Iterator[Requirement]:
        """On Linux x86-64, which is where torch pins triton and NVIDIA's libraries."""
        lines = (line.partition(";")[0] for line in self.requires if line.startswith(prefix))
        return map(Requirement, lines)

    def as_package(self) -> Package:
        return Package(self.name, self.version, self.requires)


def as_version(text: str) -> Version | None:
    """None for what PEP 440 does not allow."""
    try:
        return Version(text)
    except InvalidVersion:
        return None


@cache
def releases(name: str) -> dict[Version, Release]:
    """Oldest first, and empty for a package that the table does not cover."""
    rows = table("packages").get(name)
    found = {}
    for row in rows if isinstance(rows, list) else ():
        wheels = tuple(row["wheels"]) if "wheels" in row else None
        declared = row["python"], tuple(row.get("requires", ())), wheels, tuple(row.get("cuda", ()))
        for text, date in row["released"].items():
            version = Version(text)
            found[version] = Release(name, version, date, *declared)
    return found


def release_of(name: str, version: Version) -> Release | None:
    """A local suffix, such as +cu124, makes no difference."""
    return releases(name).get(Version(version.public))


def current_on(name: str, date: str) -> Release | None:
    """The highest release that was out on this ISO date."""
    earlier = [release for release in releases(name).values() if release.date <= date]
    return earlier[-1] if earlier else None
