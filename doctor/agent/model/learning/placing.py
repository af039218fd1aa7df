"""A script may have chosen the CPU. What it gave the model then follows the model to the target."""

from __future__ import annotations

import argparse
import contextlib
import copy
import dataclasses
import re
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Mapping, MutableMapping

import torch

from ...protocol.rehearsal import DeviceSpec
from ...virtual.tags import ANYWHERE, tensors_within

if TYPE_CHECKING:
    from ...virtual.state import State

_ON_EITHER = re.compile(r"len|size")  # callers keep these on the CPU, or not
_USES_GPU = re.compile(r"(use_?|is_|on_|with_)?(cuda|gpu)$")
_DEEPEST = 4


def retargeted(name: str, value: Any, spec: DeviceSpec, depth: int = 0) -> Any:
    """With the target for any device. A config is changed in place, as others may share it."""
    if isinstance(value, torch.device):
        return torch.device(spec.name)
    if isinstance(value, str):
        is_device = value.partition(":")[0] in ("cpu", *spec.accelerators)
        return spec.name if is_device and "dev" in name.lower() else value
    if isinstance(value, bool) and _USES_GPU.match(name):
        return spec.kind == spec.numbers_mean
    if isinstance(value, (argparse.Namespace, SimpleNamespace)) or dataclasses.is_dataclass(value):
        table: Any = getattr(value, "__dict__", None)
    elif not isinstance(value, (Mapping, torch.nn.Module)) and re.search(
        r"(?i)(conf|cfg|args|opt|param|setting)", type(value).__name__
    ):
        table = getattr(value, "__dict__", None)
    else:
        table = value
    if isinstance(table, MutableMapping) and depth < _DEEPEST:
        with contextlib.suppress(Exception):  # a config can be frozen, or fail to resolve
            for key, item in list(table.items()):
                if (new := retargeted(str(key), item, spec, depth + 1)) is not item:
                    table[key] = new
    return value


def excuse(value: Any, state: State | None) -> None:
    """Lets the tensors in it meet those of any device: where they belong is not known."""
    for tensor in tensors_within(value) if state else ():
        if state and (tag := state.tags.get(tensor)):
            tag.undecided = ANYWHERE


class Placer:
    """Copies a call's arguments for a rehearsal."""

    def __init__(self, spec: DeviceSpec, state: State | None, by_script: bool, doubtful: bool):
        self._spec, self._state = spec, state
        self._by_script = by_script  # it put the model on the target, so it placed these too
        self._doubtful = doubtful

    def placed(self, name: str, value: Any, depth: int = 0) -> Any:
        if isinstance(value, torch.Tensor):
            return self._tensor(name, value)
        if isinstance(value, torch.nn.Module):
            return value.to(self._spec.name)
        if depth > _DEEPEST or not tensors_within(value):
            return retargeted(name, value, self._spec)
        if isinstance(value, (list, tuple)):
            names = getattr(value, "_fields", None)
            items = [
                self.placed(n, v, depth + 1) for n, v in zip(names or [name] * len(value), value)
            ]
            return type(value)(*items) if names else type(value)(items)
        if not isinstance(value, Mapping) and callable(getattr(value, "to", None)):
            return value if self._by_script else value.to(self._spec.name)
        value = copy.copy(value)
        table = value if isinstance(value, MutableMapping) else getattr(value, "__dict__", {})
        for key, item in list(table.items()):
            table[key] = self.placed(str(key), item, depth + 1)
        return value

    def _tensor(self, name: str, tensor: Any) -> Any:
        stays = tensor.device.type == "cpu" and (self._by_script or name == "batch_sizes")
        fresh = tensor.detach().clone()  # out of the script's graph, and out of inference mode
        if self._doubtful and fresh.dtype is torch.float64:  # it may come of a made-up number
            fresh = fresh.float()
        if stays:
            if self._spec.kind != "cpu":
                excuse(fresh, self._state)
        elif self._state:
            fresh = self._state.feed(fresh, name, anywhere=bool(_ON_EITHER.search(name)))
        else:
            fresh = fresh.to(self._spec.name)
        return fresh.requires_grad_(tensor.requires_grad)
