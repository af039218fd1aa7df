"""What a rehearsal is told and given: the target, its variables and the write guard."""

import os
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from ...facts import Environment, Target
from ...knowledge import kernels, table
from ...knowledge.backends import backend_of
from ...knowledge.memory import FUSED_RMS_NORM
from ...knowledge.mps_limits import limits

if TYPE_CHECKING:
    from ...guard import Guard, Mode


@dataclass(frozen=True)
class RehearsalOptions:
    mode: "Mode | None" = None
    allow_write: tuple[str, ...] = ()
    shapes_only: bool = False
    served: tuple[tuple[str, bytes], ...] = ()  # sources to load in place of these files

    def guard(self, insist: bool) -> "AbstractContextManager[Guard]":
        from ...guard import guarded  # most checks rehearse nothing

        return guarded(self.mode, self.allow_write, insist)


def describe_target(
    target: Target, options: RehearsalOptions, here: Environment, judged: Environment | None = None
) -> dict[str, Any]:
    lost = [limit for limit in limits("dtype-unsupported") if limit.permanent]
    minor = target.torch.minor if target.torch else None
    system = "Linux" if target.virtual else (judged or here).platform.system
    return {
        "kind": target.kind,
        "shapes_only": options.shapes_only,
        "index": target.index if target.gpu else 0,
        "gpus": [asdict(gpu) for gpu in target.gpus],
        "visible": _hidden_gpus(here),
        "cuda": target.torch and target.torch.cuda,
        "macos": target.macos and target.macos.release,
        "spawns": target.kind == "mps" or system in ("Darwin", "Windows"),
        "autocast": table("autocast").get(target.kind, {}),
        "emulates_bfloat16": minor is None or minor >= kernels.EMULATES_BFLOAT16,
        "numbers_mean_mps": minor is None or minor >= kernels.NUMBERS_MEAN_ANY_DEVICE,
        "fuses_rms_norm": target.kind == "cuda" and (minor is None or minor >= FUSED_RMS_NORM),
        "working_set": target.capacity and backend_of(target).working_set(target.capacity.size),
        "watched_dtypes": kernels.lacking(target.kind, minor) if minor else {},
        "cuda_only": table("kernel_dtypes")["cuda_only"] if target.kind == "cuda" else [],
        # The agent casts these as the cure would, so that one fault does not show up as ten.
        "recast": {
            dtype: limit.instead for limit in lost for dtype in limit.dtypes if target.kind == "mps"
        },
    }


def variables_for(target: Target, here: Environment, virtual: bool) -> dict[str, str | None]:
    if not virtual:
        return {"CUDA_VISIBLE_DEVICES": ""} if target.kind == "cpu" else {}
    return {
        "PYTORCH_JIT": "0",  # TorchScript would run out of the virtual device's sight
        # Or torch's threads spin for as long as the agent works between two ops.
        "OMP_WAIT_POLICY": os.environ.get("OMP_WAIT_POLICY", "PASSIVE"),
        "USE_HUB_KERNELS": "0",  # or transformers fetches GPU kernels for a GPU that is not there
        "CUDA_VISIBLE_DEVICES": _hidden_gpus(here),
    }


def _hidden_gpus(here: Environment) -> str | None:
    """Real GPUs must stay out of a virtual rehearsal. With none, the variable is the program's."""
    return "" if here.gpus or here.hidden_gpus else None
