"""Loads a model that `torchdoctor.check` has handed over, with its example inputs."""

from __future__ import annotations

import dis
import linecache
import pickle
import sys
from typing import Any, Callable

import torch

from .. import sites
from ..stops import NeedsFlag

_TORCHS_OWN = frozenset(vars(torch.nn.Module()))


class _Locations(dict):  # type: ignore[type-arg]
    """What the caller had on an accelerator belongs on the target's."""

    def __init__(self, device: str) -> None:
        super().__init__(cpu="cpu", meta="meta")
        self._device = device

    def get(self, location: str, default: Any = None) -> Any:
        return super().get(location, self._device)


def load_handed(path: str, device: str) -> tuple[Any, list[Any]]:
    """The model, made now if a factory was handed over, and its example inputs."""
    with open(path, "rb") as file:
        context = pickle.load(file)
    sys.path[:0] = context["path"]
    for name, lines in context["cells"].items():
        linecache.cache[name] = (0, None, lines, name)
        sites.CELLS.add(name)
    with open(f"{path}.pt", "rb") as file:
        if context["has_torch"]:
            model, examples = torch.load(file, _Locations(device), weights_only=False)
        else:
            model, examples = pickle.load(file)
    if isinstance(model, torch.nn.Module):
        for module in model.modules():
            _assign_again(module)
    elif not isinstance(model := model(), torch.nn.Module):
        raise NeedsFlag(f"The factory gave a {type(model).__name__}, and no nn.Module.")
    return model, examples


def _assign_again(module: Any) -> None:
    """Its constructor ran unwatched, so this tells the virtual device what holds each tensor."""
    if isinstance(module, torch.jit.ScriptModule):
        return
    for name, buffer in list(module._buffers.items()):
        kept = name not in module._non_persistent_buffers_set
        _as_if_in_init(module, name, torch.nn.Module.register_buffer, buffer, kept)
    for name, value in [*module._parameters.items(), *vars(module).items()]:
        if name not in _TORCHS_OWN and isinstance(value, (torch.Tensor, list, tuple, dict)):
            _as_if_in_init(module, name, torch.nn.Module.__setattr__, value)


def _as_if_in_init(module: Any, name: str, assign: Callable[..., Any], *args: Any) -> None:
    place = _line_that_names(type(module), name)
    if place is None:
        assign(module, name, *args)
        return
    code = compile("\n" * (place[1] - 1) + "assign(*args)", place[0], "exec")
    exec(code, {"assign": assign, "args": (module, name, *args)})


def _line_that_names(kind: type, name: str) -> tuple[str, int] | None:
    for owner in kind.__mro__:
        code = getattr(vars(owner).get("__init__"), "__code__", None)
        if code is None or sites.owner_of(code.co_filename) == "agent":
            continue
        lines, line = dict(dis.findlinestarts(code)), code.co_firstlineno
        for step in dis.get_instructions(code):
            line = lines.get(step.offset) or line
            if step.opname in ("STORE_ATTR", "LOAD_CONST") and step.argval == name:
                return code.co_filename, line
    return None
