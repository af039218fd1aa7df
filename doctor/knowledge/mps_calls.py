"""The torch functions that MPS cannot run with any arguments, by release."""

from packaging.version import Version

from ..facts import TorchBuild
from . import mps_ops, table
from .torch_sources import MISSING


def missing_calls(build: TorchBuild) -> dict[str, str | None]:
    """By function, the op that it lacks, where the table names it."""
    versions = mps_ops.versions()
    column = versions.index(min(build.minor, versions[-1]))
    return {
        call: op if marks[column] == MISSING else None
        for call, (op, marks) in table("mps_calls")["calls"].items()
        if marks[column] != "y" and (build.mps_ops is None or mps_ops.status(op, build) == MISSING)
    }


def first_release_running(call: str, build: TorchBuild) -> Version | None:
    """The first after this build in which MPS has every op that the function needs."""
    marks = zip(mps_ops.versions(), table("mps_calls")["calls"][call][1], strict=True)
    return next((minor for minor, mark in marks if minor > build.minor and mark == "y"), None)


def spelling(name: str) -> str:
    """One for a layer and its function: nn.MaxPool3d and nn.functional.max_pool3d."""
    return name.lower().replace("_", "").replace(".functional.", ".")
