"""Writes a live model and its inputs to a file, for the agent to load."""

import contextlib
import itertools
import linecache
import marshal
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from ...agent.protocol.rehearsal import InputSpec, ModelRequest
from ...base.errors import UsageError


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop the name of its file
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


_PICKLE = SimpleNamespace(__name__="cloudpickle", Pickler=_Pickler)


@contextlib.contextmanager
def handed_over(model: Any, inputs: Any) -> Iterator[ModelRequest]:
    """The request names a file that lasts as long as this context."""
    torch = sys.modules.get("torch")  # the caller's own. A factory can come without it
    if not callable(model):
        raise UsageError(f"The model is a {type(model).__name__}. Pass an nn.Module or a factory.")
    named: list[tuple[str | None, Any]]
    if isinstance(inputs, Mapping):
        named = [(str(name), value) for name, value in inputs.items()]
    else:
        given = () if inputs is None else inputs if isinstance(inputs, tuple) else (inputs,)
        named = [(None, value) for value in given]
    is_module = torch and isinstance(model, torch.nn.Module)
    makers = list(map(type, model.modules())) if is_module else [model]
    with tempfile.TemporaryDirectory(prefix="torchdoctor-") as folder:
        path = os.path.join(folder, "model")
        with open(path, "wb") as file:
            cloudpickle.dump({"path": sys.path, "cells": _cells(), "has_torch": bool(torch)}, file)
        try:
            with _by_value(makers), open(f"{path}.pt", "wb") as file:
                handed = model, [value for _, value in named]
                if torch:
                    torch.save(handed, file, pickle_module=_PICKLE)
                else:
                    _Pickler(file).dump(handed)
        except Exception as error:
            raise UsageError(
                f"The model and its inputs cannot be copied ({type(error).__name__}: {error}). "
                "Pass a function that builds the model."
            ) from error
        specs = tuple(InputSpec(name, (), None) for name, _ in named)
        yield ModelRequest(path, is_file=False, name=None, init={}, inputs=specs, is_handed=True)


def _cells() -> dict[str, list[str]]:
    """A notebook's code is in no file."""
    known = ((name, entry) for name, entry in list(linecache.cache.items()) if len(entry) == 4)
    return {name: entry[2] for name, entry in known if not os.path.isfile(name)}


@contextlib.contextmanager
def _by_value(makers: list[Any]) -> Iterator[None]:
    """A module that was loaded from a path, as pytest can load a test, cannot be imported there."""
    names = {getattr(maker, "__module__", None) or "" for maker in makers}
    names -= {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    modules = [sys.modules[name] for name in names if name in sys.modules]
    with contextlib.ExitStack() as stack:
        for module in itertools.filterfalse(_can_be_imported, modules):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _can_be_imported(module: ModuleType) -> bool:
    top = module.__name__.partition(".")[0]
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return any(finder.find_spec(top, None) for finder in finders)
