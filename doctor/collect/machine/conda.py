"""conda's packages, under the names that PyPI has for them."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from ...base.text_file import text_or_empty
from ...facts import Package
from ...knowledge import builds
from ...knowledge.packages import as_version

_ON_PYPI = {"pytorch": "torch", "torchtriton": "triton"}


def pypi_name(name: str) -> str:
    """conda's pytorch is PyPI's torch."""
    return _ON_PYPI.get(name, canonicalize_name(name))


def conda_package(name: str, version: str, build: str, channel: str | None) -> Package | None:
    """None where its version is not one of PEP 440."""
    if not (parsed := as_version(version)):
        return None
    return Package(pypi_name(name), parsed, installer="conda", channel=channel, cuda=_cuda(build))


def read_conda_packages(prefix: Path) -> Iterator[Package]:
    """From the names of the records in conda-meta."""
    for record in sorted(prefix.glob("conda-meta/*-*-*.json")):
        name, version, build = record.stem.rsplit("-", 2)
        # A record lists every file, so it is read only where the channel matters.
        channel = _channel(record) if name == "pytorch" else None
        if package := conda_package(name, version, build, channel):
            yield package


def _channel(record: Path) -> str | None:
    named = re.search(r'"channel":\s*"([^"]*)"', text_or_empty(record))
    parts = named[1].split("/") if named else []
    return next((part for part in ("conda-forge", "pytorch", "main") if part in parts), None)


def _cuda(build: str) -> tuple[str, ...] | None:
    """From a build string: py3.7_cuda11.6_cudnn8.3.2_0, py37_cu116, cuda120_py311, cpu_mkl."""
    if named := re.search(r"cu(?:da)?(\d+\.\d|\d{2,3})", build):
        return (builds.cuda_of(f"cu{named[1].replace('.', '')}") or named[1],)
    return () if "cpu" in build else None
