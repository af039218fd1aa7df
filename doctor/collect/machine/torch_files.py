"""Reads a torch build from its files, so that one that cannot be imported is still known."""

from dataclasses import replace
from pathlib import Path

from ...facts import Package, TorchBuild
from ...knowledge import mps_ops
from ...knowledge import torch_sources as sources


def read_build(folder: Path, package: Package | None) -> TorchBuild:
    root = folder.parent
    try:
        fields = sources.version_fields(_text(root / sources.VERSION_FILE))
    except (SyntaxError, ValueError):
        fields = {}
    build = TorchBuild(
        version=str(fields.get("__version__") or (package.version if package else "unknown")),
        cuda=fields.get("cuda"),
        hip=fields.get("hip"),
        mps=(folder / "include/ATen/MPSFunctions.h").exists(),
        arches=sources.compiled_arches(_text(root / sources.CUDA_CONFIG)) or None,
    )
    if build.minor > mps_ops.versions()[-1] and (text := _text(root / sources.NATIVE_FUNCTIONS)):
        return replace(build, mps_ops=sources.mps_statuses(sources.op_entries(text)))
    return build


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
