"""What a file asks for, whatever its format."""

import re
from dataclasses import dataclass, field

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ....facts import Installer, Package, Platform
from ....knowledge.companions import COMPANIONS
from ....knowledge.pins import holds, parse
from ...machine.inferred_build import markers_of

_TORCHS_INDEX = re.compile(r"pytorch[\w./-]*/(?:nightly/)?(cpu|cu\d{2,3}|rocm[\d.]*\d)\b")
_PYTHONS = [Version(f"3.{minor}") for minor in range(15, 5, -1)]


@dataclass
class Wanted:
    python: Version | None
    platform: Platform
    requirements: dict[str, SpecifierSet] = field(default_factory=dict)
    constraints: dict[str, SpecifierSet] = field(default_factory=dict)
    from_conda: set[str] = field(default_factory=set)
    variant: str | None = None  # of torch, from an index that the file names
    replaces_pypi: bool = False  # for torch, that index does
    has_extra_index: bool = False
    installer: Installer | None = None
    locked: bool = False  # every dependency is listed already
    remarks: list[str] = field(default_factory=list)

    def add(self, line: str, constraint: bool = False) -> None:
        requirement = parse(line)
        if requirement is None:
            raise ValueError(f"'{line}' is not a requirement such as torch==2.5.1")
        if requirement.marker and not self.meets(str(requirement.marker)):
            return
        if requirement.url:
            self.add_url(requirement.url, requirement.name)
            return
        into = self.constraints if constraint else self.requirements
        into[requirement.name] = into.get(requirement.name, SpecifierSet()) & requirement.specifier

    def add_url(self, url: str, name: str | None = None) -> None:
        wheel = re.search(r"([\w.]+)-(\d[^-/\\]*)-[^/\\]*\.whl", url.replace("%2B", "+"))
        if wheel:
            self.add(f"{wheel[1]}=={wheel[2]}")
        else:
            # Not the URL itself, which can hold a token.
            shown = name or url.rstrip("/").rpartition("/")[2].partition("@")[0] or "A package"
            self.remarks.append(f"'{shown}' comes from a URL or a folder, and is not judged.")

    def meets(self, marker: str) -> bool:
        return bool(holds(Marker(marker), markers_of(self.platform, self.python)))

    def note_index(self, url: str, is_sole: bool = False) -> None:
        if named := _TORCHS_INDEX.search(url):
            self.variant, self.replaces_pypi = named[1], is_sole

    def need_python(self, allowed: SpecifierSet) -> None:
        """The installer would fetch a Python that the project admits."""
        if self.python is None or not allowed.contains(self.python):
            pinned = [Version(s.version.removesuffix(".*")) for s in allowed if s.operator != "<"]
            nearest = sorted(_PYTHONS, key=lambda v: abs(v.minor - (self.python or v).minor))
            self.python = next(iter(allowed.filter([*nearest, *pinned])), self.python)
            self.remarks.append(f"Python {self.python}, which the file admits.")

    def as_package(self, name: str, version: Version) -> Package:
        if name in self.from_conda:
            return Package(name, version, installer="conda")
        # A Mac's wheels have no suffix, and are on PyPI and in the cpu index.
        is_sole = self.replaces_pypi and not self.has_extra_index
        is_bound = not self.platform.is_mac or (is_sole and self.variant != "cpu")
        suffixed = self.variant and is_bound and not version.local
        if suffixed and name in ("torch", *COMPANIONS):
            version = Version(f"{version}+{self.variant}")
        return Package(name, version)
