"""conda's environment.yml."""

import re
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ....base.text_file import parse_yaml
from ....knowledge import packages as index
from ...machine.conda import pypi_name
from ...machine.inferred_build import CONDA_CUDA
from .pip_file import read_pip_file
from .wanted import Wanted

_SPEC = re.compile(
    r"(?:\S+::)?([\w.-]+)\s*(?:([<>=!~]*)\s*([^\s=]\S*?)(?:[= ][^\s,<>]*[a-z_]\S*|=\d+)?)?"
)


def read_conda_file(text: str, path: Path, wanted: Wanted) -> None:
    """Adds conda's packages to `wanted`, and then those of its pip section."""
    document = parse_yaml(text, as_text=True)
    if not isinstance(document, dict) or not isinstance(document.get("dependencies"), list):
        raise ValueError("it has no list of dependencies")
    entries = document["dependencies"]
    for spec in (entry for entry in entries if isinstance(entry, str)):
        _add(spec, wanted)
    for entry in (entry for entry in entries if isinstance(entry, dict)):
        read_pip_file("\n".join(entry.get("pip") or ()), path, wanted)


def _add(spec: str, wanted: Wanted) -> None:
    match = _SPEC.fullmatch(re.sub(r"\s*,\s*", ",", spec.strip()))
    if match is None:
        raise ValueError(f"'{spec}' is not a conda package such as pytorch=2.5")
    name, operator, version = pypi_name(match[1]), match[2], match[3]
    if name in CONDA_CUDA and version:
        wanted.add(f"{name}=={version.rstrip('.*').partition(',')[0]}")
    elif name == "cpuonly":
        wanted.add("cpuonly==1")
    elif name == "python":
        wanted.need_python(_allowed(spec, operator, version))
    elif index.releases(name):  # the rest are judged by no rule, and many have no PEP 440 version
        wanted.add(f"{name}{_allowed(spec, operator, version)}")
    wanted.from_conda.add(name)


def _allowed(spec: str, operator: str | None, version: str | None) -> SpecifierSet:
    if not version or version == "*":
        return SpecifierSet()
    if operator in ("", "="):  # conda reads 2.5 as 2.5.*
        version = version.rstrip(".*")
        operator, version = "==", version if version.count(".") > 1 else f"{version}.*"
    try:
        return SpecifierSet(f"{operator}{version}")
    except InvalidSpecifier:
        raise ValueError(f"the version in '{spec}' cannot be read") from None
