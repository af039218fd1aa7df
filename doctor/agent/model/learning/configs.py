"""Builds a model from values that go by the names of its parameters."""

from __future__ import annotations

import functools
import inspect
import pydoc
import re
from types import ModuleType
from typing import Any, Iterator

from ...events import Events
from ...protocol.rehearsal import Learned, ModelRequest
from ...stops import NeedsFlag
from .. import candidates
from ..construct import build, config_class_of, is_config_name, parameters_of, required
from ..specs import VARIADIC

# How hydra, latent-diffusion and LightningCLI name a class, and where its arguments then are.
_TARGETS = {"_target_": None, "target": "params", "class_path": "init_args"}


def build_from_values(
    wanted: ModelRequest,
    module: ModuleType,
    passed: dict[str, Any],
    known: dict[str, Any],
    flags: Any,
    events: Events,
) -> tuple[Any, bool]:
    """`passed` went to a like model. `known` and `flags` only fill what is required.

    Also tells whether any of them was used.
    """
    name = candidates.settle(module, wanted, (), events)
    maker = candidates.named(module, name)
    init = {key: passed[key] for key in _names(maker) if key in passed}
    for key in required(maker):
        if key not in init and key in known:
            init[key] = known[key]
        elif key not in init and flags is not None and is_config_name(key):
            init[key] = flags
    init = {
        key: int(value) if isinstance(value, int) and type(value) is not bool else value
        for key, value in init.items()
    }
    return build(name, maker, init, module, events), bool(init)


def build_from_configs(wanted: ModelRequest, module: ModuleType, events: Events) -> Any:
    """From the table, at any depth of any file, that has the most of what the model takes."""
    tables = [(file, *found) for file, content in wanted.configs for found in _tables(content)]
    targets = (target.rpartition(".")[2] for _, target, _ in tables)
    named = [n for n in targets if getattr(vars(module).get(n), "__module__", 0) == module.__name__]
    name = wanted.name or (named[0] if named else candidates.settle(module, wanted, (), events))
    maker = candidates.named(module, name)
    fits = [
        (bool(target), *fit, file)
        for file, target, table in tables
        if target.rpartition(".")[2] in ("", name) and (fit := _fit(maker, table, module))
    ]
    if not fits:
        raise NeedsFlag(f"No config has the arguments of {name}.")
    *_, init, file = max(fits, key=lambda fit: fit[:2])
    model = build(name, maker, _instantiated(init), module, events)
    events.emit(Learned(file))
    return model


def _names(maker: Any) -> list[str]:
    return [name for name, p in parameters_of(maker).items() if p.kind not in VARIADIC]


def _tables(value: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with the class that it says it is for, if it does."""
    if isinstance(value, dict):
        yield _target_of(value)
    for item in value.values() if isinstance(value, dict) else ():
        yield from _tables(item)


def _target_of(table: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    for key, place in _TARGETS.items():
        if isinstance(table.get(key), str) and "." in table[key]:
            arguments = (table.get(place) or {}) if place else table
            return table[key], {k: v for k, v in arguments.items() if not str(k).startswith("_")}
    return "", table


def _fit(maker: Any, table: dict[str, Any], module: ModuleType) -> tuple[int, Any] | None:
    """How many of the table's keys are of use, and the arguments. None if some are lacking."""
    table = {
        key: value
        for key, value in table.items()
        if not re.search(r"^\?\?\?|\$\{", str(value) if isinstance(value, str) else "")
    }
    needed = required(maker)
    init = {key: table[key] for key in _names(maker) if key in table}
    if init and set(needed) <= set(init):
        return len(init), init
    lacking = [key for key in needed if key not in init]
    if len(lacking) != 1:
        return None
    if config_class := config_class_of(maker, lacking[0], module):
        fields = {key: table[key] for key in _names(config_class) if key in table}
        complete = fields and set(required(config_class)) <= set(fields)
        return (len(fields), {**init, lacking[0]: fields}) if complete else None
    read = _keys_read(maker, lacking[0])
    return (len(read), {**init, lacking[0]: table}) if read and read <= set(table) else None


def _keys_read(maker: Any, name: str) -> set[str]:
    try:
        source = inspect.getsource(maker.__init__ if inspect.isclass(maker) else maker)
    except (OSError, TypeError):
        return set()
    return set(re.findall(rf"""\b{name}(?:\.|\[['"])(\w+)\b(?!\()""", source))


def _instantiated(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    target, arguments = _target_of(value)
    arguments = {key: _instantiated(item) for key, item in arguments.items()}
    if not target:
        return arguments
    maker: Any = pydoc.locate(target)
    if maker is None:
        raise NeedsFlag(f"The config names {target}, which cannot be imported.")
    return functools.partial(maker, **arguments) if value.get("_partial_") else maker(**arguments)
