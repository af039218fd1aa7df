"""Reads installed packages from their metadata, importing none of them."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ...facts import Package
from ...knowledge.builds import cuda_of
from ...knowledge.companions import COMPANIONS
from .binaries import with_tags
from .conda import read_conda_packages

# A full parser of these headers took most of the time of a static check.
_FIELD = re.compile(r"^(Name|Version|Requires-Dist):(.*(?:\n[ \t].*)*)", re.MULTILINE | re.I)


def read_packages(sys_path: Iterable[str], conda_prefix: str | None = None) -> dict[str, Package]:
    """Of two copies of a package, the first on the path counts."""
    packages: dict[str, Package] = {}
    for folder in filter(os.path.isdir, sys_path):
        for info in sorted(Path(folder).glob("*-info")):
            if package := _read(info):
                packages.setdefault(package.name, package)
    for conda in read_conda_packages(Path(conda_prefix)) if conda_prefix else ():
        known = packages.setdefault(conda.name, conda)
        if known.installer == "conda":
            cuda = known.cuda if conda.cuda is None else conda.cuda
            packages[conda.name] = replace(known, channel=conda.channel, cuda=cuda)
    packages.pop("python", None)
    return packages


def _read(info: Path) -> Package | None:
    text = _text(info / "METADATA") or _text(info / "PKG-INFO") or _text(info)
    # The long description can be most of the file.
    fields: dict[str, list[str]] = {}
    for key, value in _FIELD.findall(text.split("\n\n", 1)[0]):
        fields.setdefault(key.lower(), []).append(" ".join(value.split()))
    try:
        name, version = canonicalize_name(fields["name"][0]), Version(fields["version"][0])
    except (KeyError, InvalidVersion):
        return None
    requires = tuple(fields.get("requires-dist", ()))
    installer = next(iter(_text(info / "INSTALLER").lower().split()), "pip")
    return _with_binaries(Package(name, version, requires, _modules(info), installer), info)


def _with_binaries(package: Package, info: Path) -> Package:
    """What its compiled parts were built for, which the metadata seldom says."""
    site, tags = info.parent, ""
    if package.name in COMPANIONS:
        tags = _text(site / package.name / "version.py").partition("\n")[0]
    elif package.name == "xformers":
        built = re.search(
            r'"torch":\s*"(\d+\.\d+\.\d+)([^"]*)', _text(site / "xformers/cpp_lib.json")
        )
        tags = f"{built[2]}+torch{built[1]}" if built else ""
    elif package.name == "flash-attn":
        tags = unquote(_text(info / "direct_url.json"))
    elif package.name == "bitsandbytes":
        named = re.findall(r"libbitsandbytes_cuda(\d+)", _text(info / "RECORD"))
        listed = (cuda_of(f"cu{number}") for number in sorted(set(named), key=int))
        return replace(package, cuda=tuple(filter(None, listed)) if named else None)
    elif package.name == "onnxruntime-gpu":
        text = _text(site / "onnxruntime/capi/build_and_package_info.py")
        return replace(package, cuda=tuple(re.findall(r"cuda_version = '(\d+\.\d+)", text)) or None)
    return with_tags(package, tags)


def _modules(info: Path) -> tuple[str, ...]:
    declared = _text(info / "top_level.txt").split()
    recorded = declared or re.findall(r"^(\w+)(?:/|\.py,)", _text(info / "RECORD"), re.MULTILINE)
    return tuple(sorted(set(recorded) - {"__pycache__"}))


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
