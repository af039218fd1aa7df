"""Reads facts out of the files that every torch wheel carries, for generators and live checks."""

import ast
import re
from typing import Any

NATIVE_FUNCTIONS = "torchgen/packaged/ATen/native/native_functions.yaml"
CUDA_CONFIG = "torch/include/ATen/cuda/CUDAConfig.h"
VERSION_FILE = "torch/version.py"

NATIVE, FALLBACK, PYTHON, IMPLICIT, EXPLICIT, MISSING, ABSENT = "NFPIE-."
SPARSE = "sparse:"  # before a name, its kernel for sparse tensors


def version_fields(source: str) -> dict[str, Any]:
    """The literal assignments of torch/version.py, which is never executed."""
    fields = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Constant):
            name = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(name, ast.Name):
                fields[name.id] = node.value.value
    return fields


def compiled_arches(cuda_config: str) -> tuple[str, ...]:
    """The sm_ and compute_ targets among nvcc's flags in CUDAConfig.h."""
    codes = re.findall(r"code=(\[[^\]]*\]|\S[^;\s]*)", cuda_config)
    return tuple(dict.fromkeys(re.findall(r"(?:sm|compute)_\d+[af]?", " ".join(codes))))


def op_entries(native_functions: str) -> dict[str, dict[str, Any]]:
    """The entries of native_functions.yaml, by the op's full name."""
    import yaml  # slow to import, and most runs do not need it

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return {entry["func"].split("(")[0]: entry for entry in yaml.load(native_functions, loader)}


def mps_statuses(entries: dict[str, dict[str, Any]]) -> dict[str, str]:
    """Each op's status, as far as native_functions.yaml tells it."""

    def status(entry: dict[str, Any]) -> str:
        own, delegate = _keys(entry), entry.get("structured_delegate")
        if "MPS" in own or (delegate and "MPS" in _keys(entries[delegate])):
            return NATIVE
        if any(key.startswith("CompositeExplicit") for key in own):
            return EXPLICIT
        if "CompositeImplicitAutograd" in own:
            return IMPLICIT
        if own or delegate or entry.get("structured"):
            return MISSING
        return IMPLICIT

    statuses = {name: status(entry) for name, entry in entries.items()}
    for name, entry in entries.items():
        if _keys(entry) & {"SparseMPS", "SparseCsrMPS"}:
            statuses[SPARSE + name] = NATIVE
    return statuses


def _keys(entry: dict[str, Any]) -> set[str]:
    return {key.strip() for group in entry.get("dispatch", {}) for key in group.split(",")}
