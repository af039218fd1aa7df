"""A script may have chosen the CPU. What it gave the model then follows the model to the target."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import re
from typing import TYPE_CHECKING, Any, Mapping, MutableMapping

import torch

from ...protocol.rehearsal import DeviceSpec
from ...virtual.tags import ANYWHERE, tensors_within
from .unknown import Unknown

if TYPE_CHECKING:
    from ...virtual.state import State

_ON_EITHER = re.compile(r"len|size")  # callers keep these on the CPU, or not
_USES_GPU = re.compile(r"(use_?|is_|on_|with_)?(cuda|gpu)$")
_CONFIG = re.compile(r"namespace|conf|cfg|args|opt|param|setting", re.I)
_DEEPEST = 4


class Retarget:
    """Puts the target in the place of any other device."""

    def __init__(self, spec: DeviceSpec) -> None:
        self._spec = spec
        self.was_needed = False

    def __call__(self, name: str, value: Any, depth: int = 0) -> Any:
        """A config is changed in place, as others may share it."""
        if isinstance(value, (torch.device, str, bool)):
            new = self._device(name, value)
            self.was_needed |= str(new).partition(":")[0] != str(value).partition(":")[0]
            return value if new == value else new
        table = getattr(value, "__dict__", None) if _is_config(value) else value
        if isinstance(table, MutableMapping) and depth < _DEEPEST:
            with contextlib.suppress(Exception):  # a config can be frozen, or fail to resolve
                for key, item in list(table.items()):
                    if (new := self(str(key), item, depth + 1)) is not item:
                        table[key] = new
        return value

    def _device(self, name: str, value: Any) -> Any:
        spec = self._spec
        if isinstance(value, bool):
            return spec.kind == spec.numbers_mean if _USES_GPU.match(name) else value
        if str(value).partition(":")[0] not in ("cpu", *spec.accelerators):
            return value
        if isinstance(value, str):
            return spec.name if "dev" in name.lower() else value
        return torch.device(spec.name)


def _is_config(value: Any) -> bool:
    if isinstance(value, (Mapping, torch.nn.Module, torch.Tensor)):
        return False
    return dataclasses.is_dataclass(value) or bool(_CONFIG.search(type(value).__name__))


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
            return Retarget(self._spec)(name, value)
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


class OnTheRealDevice(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """As the virtual device does, it takes a script's request for another kind to mean this one."""

    def __init__(self, spec: DeviceSpec) -> None:
        super().__init__()
        self._spec = spec

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if not Unknown.spreads:  # a constructor's request is the model's own fault
            return func(*args, **kwargs)
        if name in self._spec.accelerators:  # as in tensor.cuda()
            return args[0].to(self._spec.name)
        if name == "to" and len(args) > 1:
            args = (args[0], self._present(args[1]), *args[2:])
        if "device" in kwargs:
            kwargs["device"] = self._present(kwargs["device"])
        return func(*args, **kwargs)

    def _present(self, device: Any) -> Any:
        is_named = isinstance(device, (str, torch.device))
        is_other = is_named and str(device).partition(":")[0] in self._spec.accelerators
        return self._spec.name if is_other or type(device) is int else device
