"""Asks torch for its build and its devices."""

from __future__ import annotations

import importlib.util
import sys
import warnings
from typing import Any

import torch

from .events import Events
from .protocol.incidents import TorchLoaded
from .stops import summarise


def note_build(events: Events) -> None:
    """From inside a rehearsal, which spares a second import of torch. It opens no device."""
    events.incident(TorchLoaded(executable=sys.executable, **_build()))


def _build() -> dict[str, Any]:
    mps = getattr(getattr(torch, "backends", None), "mps", None)
    return dict(
        version=str(torch.__version__),
        cuda=torch.version.cuda,
        hip=getattr(torch.version, "hip", None),
        mps=bool(mps and mps.is_built()),
        arches=tuple(_arches()),
        numpy=_numpy_works(),
    )


def probe(asked: list[int], events: Events) -> None:
    build = _build()
    events.incident(TorchLoaded(**build))
    events.enter("open devices")
    gpus, cuda_problem = _gpus()
    # is_available() is True on virtual machines where every allocation fails.
    mps_problem = _kernel_problem("mps") if build["mps"] else "not built"
    events.emit("devices", gpus=gpus, cuda_problem=cuda_problem, mps_problem=mps_problem)
    for index in asked:
        if index < len(gpus):
            events.emit("kernel", gpu=index)
            events.emit("kernel", gpu=index, problem=_kernel_problem(f"cuda:{index}"))


def _numpy_works() -> bool | None:
    if importlib.util.find_spec("numpy") is None:
        return None
    try:
        torch.zeros(1).numpy()
    except Exception:
        return False
    return True


def _arches() -> list[str]:
    # Up to torch 2.12, get_arch_list() is empty without a GPU.
    flags = getattr(getattr(torch, "_C", None), "_cuda_getArchFlags", None)
    if flags:
        return str(flags() or "").split()
    return list(getattr(getattr(torch, "cuda", None), "get_arch_list", list)())


def _gpus() -> tuple[list[dict[str, Any]], str | None]:
    # torch gives the reason for an unusable driver only as a warning.
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            count = torch.cuda.device_count() if torch.cuda.is_available() else 0
            found = [torch.cuda.get_device_properties(index) for index in range(count)]
        except Exception as error:
            return [], summarise(error)
    gpus = [
        dict(name=p.name, major=p.major, minor=p.minor, memory=p.total_memory, gfx=_gfx(p))
        for p in found
    ]
    return gpus, " ".join(str(said[0].message).split()) if said and not gpus else None


def _gfx(properties: Any) -> str | None:
    name = getattr(properties, "gcnArchName", "")  # CUDA builds put the GPU's name here
    return name.partition(":")[0] if name.startswith("gfx") else None


def _kernel_problem(device: str) -> str | None:
    """On CUDA this takes one kernel each from torch, cuBLAS and cuDNN."""
    try:
        square = torch.ones(4, 4, device=device).add(1)
        image = square.mm(square)[None, None]
        torch.conv2d(image, image).cpu()
    except Exception as error:
        return summarise(error)
    return None
