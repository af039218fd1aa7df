"""Finds packages in the lines that pip, conda and the libraries' own reports print."""

import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

from packaging.utils import canonicalize_name
from packaging.version import Version

from ....facts import Package
from ....knowledge import packages as index
from ...machine.conda import conda_package, pypi_name
from .paste import Contradiction, Paste

_NAME, _VERSION = r"([A-Za-z0-9][\w.-]*)", r"(\d[\w.+!-]*)"
_PIP = (
    re.compile(rf"{_NAME} ?===? ?{_VERSION}(?: ?[;#\\].*)?"),
    re.compile(rf"{_NAME} v?{_VERSION}(?: \d+)?(?: (?:/|[A-Z]:\\).*)?"),  # a build tag, a folder
    re.compile(rf"{_NAME} \({_VERSION}(?:, .*)?\)"),  # pip 9
    re.compile(rf"{_NAME} @ \S*/[\w.]+-(\d[^-/]*)-\S*\.whl\S*"),
)
_CONDA = re.compile(rf"{_NAME}[ =]{_VERSION}[ =]([\w.+]+)(?: (\S+))?")
_JSON = re.compile(rf'"name":\s*"{_NAME}",\s*"version":\s*"{_VERSION}"')
_OWN_REPORT = re.compile(rf"(?:🤗 )?([A-Za-z][\w.-]*) version ?: {_VERSION}.*")
_FROM_PIP = ("pypi_0", "dev_0")


def packages_in(paste: Paste) -> list[Package]:
    """pip's version wins, since it is the one on the path. conda's line tells who installed it."""
    pip = _one_each(paste, [*_pip_lines(paste)])
    conda = _one_each(paste, [p for p in _conda_lines(paste) if p.installer == "conda"])
    lesser = [*_own_reports(paste), *_conda_lines(paste)]
    found = {package.name: package for package in lesser} | pip
    for name, package in conda.items():
        if Version(found[name].version.public) == package.version:
            found[name] = replace(package, version=found[name].version)
    return list(found.values())


def _one_each(paste: Paste, packages: list[Package]) -> dict[str, Package]:
    found: dict[str, Package] = {}
    for package in packages:
        first = found.setdefault(package.name, package)
        # A stray line of prose can look like a package, so only those that matter are held to it.
        differs = Version(first.version.public) != Version(package.version.public)
        if differs and index.releases(package.name):
            raise Contradiction(paste.source, package.name, (first.version, package.version))
    return found


def _pip_lines(paste: Paste) -> Iterator[Package]:
    shown = None
    pairs = _JSON.findall(paste.text)
    for line in paste.lines:
        line = unquote(re.sub(r"^\[pip3?\] ?", "", line))
        if match := next(filter(None, (pattern.fullmatch(line) for pattern in _PIP)), None):
            pairs.append(match.groups())
        elif shown and line.startswith("Version: "):  # pip show
            pairs.append((shown, line.removeprefix("Version: ")))
        shown = line.removeprefix("Name: ") if line.startswith("Name: ") else None
    for name, version in pairs:
        yield from _package(canonicalize_name(name), version)


def _conda_lines(paste: Paste) -> Iterator[Package]:
    for line in paste.lines:
        match = _CONDA.fullmatch(re.sub(r"^\[conda\] ?", "", line))
        if match and match[3] in _FROM_PIP:
            yield from _package(canonicalize_name(match[1]), match[2])
        elif match and re.search(r"\d|^(cuda|cpu|mkl)$", match[3]):
            name, version, build, channel = match.groups()
            if package := conda_package(name, version, build, channel):
                yield package


def _own_reports(paste: Paste) -> Iterator[Package]:
    """As in `- Accelerate version: 0.32.1`. GCC's and the driver's lines look the same."""
    for match in filter(None, map(_OWN_REPORT.fullmatch, paste.lines)):
        name = pypi_name(match[1])
        if index.releases(name):
            paste.field(f"{match[1].lower()} version")
            yield from _package(name, match[2])


def _package(name: str, version: str) -> Iterator[Package]:
    if parsed := index.as_version(version):
        yield Package(name, parsed)
