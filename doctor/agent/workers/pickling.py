"""Pickles and unpickles what a spawned child would be sent, and finds the part that fails."""

from __future__ import annotations

import functools
import inspect
import io
import pickle
import sys
import types
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from typing import Any, Iterator, Literal

import torch

from .. import sites
from ..protocol.base import NOWHERE, Site
from ..protocol.incidents import Unpicklable
from ..stops import summarise
from ..virtual.state import State
from ..virtual.tags import Tag
from .main_guard import defined_only_under_guard

_MOST_ITEMS = 64
_DEEPEST = 12
_OWN_NAMES = {"init_fn": "worker_init_fn"}


def examine(process: Any, state: State) -> tuple[Unpicklable | None, Tag | None]:
    """The first part that a child could not be sent, and the last that is on the device."""
    trial = _Trial(state)
    for name, value in _sent(process):
        if trial.error_of(value):
            path, culprit = _narrowed(trial, name, value)
            error = trial.error_of(culprit) or RuntimeError("it fails only at times")
            made, said = trial.cell or _defined_at(culprit) or _raised_at(error), summarise(error)
            said = f"{type(error).__name__}: {said}"
            what, in_cell = _kind_of(culprit), bool(trial.cell)
            problem = Unpicklable(NOWHERE, made, path, what, trial.way, said, in_notebook=in_cell)
            return problem, trial.on_device
    return None, trial.on_device


class _Trial:
    def __init__(self, state: State) -> None:
        self._state = state
        self.on_device: Tag | None = None
        self.guarded = False
        self.cell = NOWHERE  # where a notebook defines what a worker would lack
        self.way: Literal["dumps", "loads"] = "dumps"

    def error_of(self, value: Any) -> BaseException | None:
        kept: list[Any] = []
        trial, buffer = self, io.BytesIO()

        class Pickler(ForkingPickler):
            def persistent_id(self, part: Any) -> int | None:
                if not trial._passes_whole(part):
                    return None
                kept.append(part)
                return len(kept) - 1

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, place: int) -> Any:
                return kept[place]

            def find_class(self, module: str, name: str) -> Any:
                if module == "__main__" and defined_only_under_guard(name):
                    trial.guarded = True
                    raise AttributeError(
                        f"a worker has no {name}: it is defined under the main guard"
                    )
                if module == "__main__" and (cell := sites.defined_in_cell(name)):
                    trial.cell = cell
                    raise AttributeError(f"a worker has no {name}: it is defined in a notebook")
                return super().find_class(module, name)

        try:
            self.way, self.guarded, self.cell = "dumps", False, NOWHERE
            Pickler(buffer).dump(value)
            self.way = "loads"
            Unpickler(io.BytesIO(buffer.getvalue())).load()
        except Exception as error:
            return error
        return None

    def _passes_whole(self, part: Any) -> bool:
        """Queues and locks pickle only during a real start, and big arrays always do."""
        kind = type(part)
        if issubclass(kind, torch.Tensor):
            tag = self._state.tags.get(part)
            if tag and tag.device != "cpu":
                self.on_device = tag
            return part.is_leaf or not part.requires_grad
        homes = [base.__module__.partition(".")[0] for base in kind.__mro__]
        is_numpys = homes[0] == "numpy" and kind.__name__ in ("ndarray", "memmap")
        is_array = is_numpys and not part.dtype.hasobject
        return is_array or bool({"multiprocessing", "_ctypes", "socket"} & set(homes))


def _sent(process: Any) -> Iterator[tuple[str, Any]]:
    try:
        names = list(inspect.signature(process._target).parameters)
    except (TypeError, ValueError):
        names = []
    yield "target", process._target
    for place, value in enumerate(process._args):
        name = names[place] if place < len(names) else f"args[{place}]"
        yield _OWN_NAMES.get(name, name), value
    yield from process._kwargs.items()
    usual = vars(BaseProcess())
    yield from (
        (f"self.{name}", value) for name, value in vars(process).items() if name not in usual
    )


def _narrowed(trial: _Trial, path: str, value: Any) -> tuple[str, Any]:
    seen = {id(value)}
    for _ in range(_DEEPEST):
        parts = ((step, part) for step, part in _parts(value) if id(part) not in seen)
        failing = next(((step, part) for step, part in parts if trial.error_of(part)), None)
        if failing is None:
            break
        path, value = path + failing[0], failing[1]
        seen.add(id(value))
    return path, value


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    kind = type(value)  # isinstance would ask the object, whose __getattr__ may be the fault
    if issubclass(kind, dict):
        yield from ((f"[{key!r}]", item) for key, item in list(value.items())[:_MOST_ITEMS])
    elif issubclass(kind, (list, tuple)):
        yield from ((f"[{place}]", item) for place, item in enumerate(value[:_MOST_ITEMS]))
    elif kind is functools.partial:
        yield from ((".func", value.func), (".args", value.args), (".keywords", value.keywords))
    elif kind is types.MethodType:
        yield ".__self__", value.__self__
    elif not issubclass(kind, (type, types.ModuleType, types.FunctionType)):
        try:
            attributes = object.__getattribute__(value, "__dict__")
        except AttributeError:
            return
        yield from ((f".{name}", item) for name, item in list(attributes.items()))


def _kind_of(value: Any) -> str:
    kind = type(value)
    if kind is types.FunctionType:
        return "a lambda" if value.__name__ == "<lambda>" else f"the function {value.__qualname__}"
    return f"the class {value.__qualname__}" if issubclass(kind, type) else f"a {kind.__qualname__}"


def _defined_at(value: Any) -> Site:
    """For a function, and for a class that a child could not import."""
    kind = type(value)
    if kind is types.FunctionType:
        return sites.at(value.__code__.co_filename, value.__code__.co_firstlineno)
    kind = value if issubclass(kind, type) else kind
    guarded = kind.__module__ == "__main__" and defined_only_under_guard(kind.__name__)
    if guarded:
        return sites.at(sys.modules["__main__"].__file__ or "", guarded)
    try:
        local = "<locals>" in kind.__qualname__
        return (
            sites.at(inspect.getfile(kind), inspect.getsourcelines(kind)[1]) if local else NOWHERE
        )
    except (OSError, TypeError):
        return NOWHERE


def _raised_at(error: BaseException) -> Site:
    return Site(sites.of_exception(error)[:1])
