"""Calls a model's class or factory, with --init and whatever defaults its file holds."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import sys
import typing
from types import ModuleType
from typing import Any, Collection, Mapping

import torch

from ..events import Events
from ..protocol.rehearsal import Assumption
from ..stops import Misnamed, NeedsFlag
from .specs import VARIADIC

_CONFIG_NAMES = (
    *("config", "configs", "cfg", "conf", "args", "opt", "opts", "options", "settings"),
    *("params", "hparams", "hps", "hp"),
)


class Table(dict):  # type: ignore[type-arg]
    """A config from a file, for code that reads `config.size` or `config["size"]`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the config has no '{name}'; add it to --init") from None


def parameters_of(maker: Any) -> Mapping[str, inspect.Parameter]:
    """Without self. Empty where there is no signature."""
    try:
        if inspect.isclass(maker):
            return dict(list(inspect.signature(maker.__init__).parameters.items())[1:])
        return inspect.signature(maker).parameters
    except (TypeError, ValueError):
        return {}


def is_config_name(name: str) -> bool:
    """Whether a parameter of this name usually takes a whole config."""
    return name.rpartition("_")[2] in _CONFIG_NAMES


def can_build(maker: Any, init: Collection[str], module: ModuleType) -> bool:
    """Whether --init and default configs cover all that it requires."""
    needed = [name for name in required(maker) if name not in init]
    if init and _takes_init_as_config(maker, init):
        return True
    return all(_default_config_class(maker, name, module) for name in needed)


def build(name: str, maker: Any, init: dict[str, Any], module: ModuleType, events: Events) -> Any:
    """Gives the nn.Module. Each argument that the user did not give is told as an assumption."""
    if isinstance(maker, torch.nn.Module):
        if init:
            raise Misnamed(f"--init: '{name}' is already built, so it takes no arguments.")
        return maker
    if init and (config := _takes_init_as_config(maker, init)):
        init = {config: init}
    _reject_unknown(name, maker, init)
    arguments = {
        key: _convert(value, config_class_of(maker, key, module)) for key, value in init.items()
    }
    shown = _arguments_in_file(name, maker, module)
    for key in required(maker):
        if key in arguments:
            continue
        if key in shown:
            arguments[key] = shown[key]
            value = getattr(shown[key], "__name__", repr(shown[key]))
            events.emit(Assumption(f"{key}={value}, from the file's own call of {name}."))
        elif config_class := _default_config_class(maker, key, module):
            arguments[key] = config_class()
            events.emit(Assumption(f"{key}={config_class.__name__}(), with its defaults."))
    if missing := [key for key in required(maker) if key not in arguments]:
        flags = " ".join(_flag_for(maker, key, module) for key in missing)
        raise NeedsFlag(f"{name} needs arguments. Pass {flags}.")
    return _model_in(name, maker(**arguments))


def required(maker: Any) -> list[str]:
    """The parameters that have no default."""
    parameters = parameters_of(maker).values()
    return [p.name for p in parameters if p.default is p.empty and p.kind not in VARIADIC]


def _takes_init_as_config(maker: Any, init: Collection[str]) -> str | None:
    """`--init @config.toml` is the config itself, for `Model(config)`."""
    parameters = parameters_of(maker)
    slots = required(maker) or [n for n, p in parameters.items() if p.kind not in VARIADIC][:1]
    if len(slots) != 1 or slots[0] in init or set(init) <= set(parameters):
        return None
    annotated = "config" in str(parameters[slots[0]].annotation).lower()
    return slots[0] if annotated or is_config_name(slots[0]) else None


def _reject_unknown(name: str, maker: Any, init: Collection[str]) -> None:
    parameters = parameters_of(maker)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for key in init:
        if key not in parameters:
            takes = ", ".join(parameters) or "none"
            raise Misnamed(f"--init: {name} has no argument '{key}'. It takes: {takes}.")


def config_class_of(maker: Any, key: str, module: ModuleType) -> Any:
    """The class that this parameter takes, if that is a config."""
    parameter = parameters_of(maker).get(key)
    if parameter is None:
        return None
    if key == "config" and inspect.isclass(getattr(maker, "config_class", None)):
        return maker.config_class
    if found := _class_in(parameter.annotation, maker) or _class_in(type(parameter.default), maker):
        return found
    if not is_config_name(key) or parameter.annotation is not parameter.empty:
        return None
    configs = [value for value in vars(module).values() if _is_config(value)]
    return configs[0] if len(configs) == 1 else None


def _class_in(annotation: Any, owner: Any) -> Any:
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, vars(sys.modules[owner.__module__]))
        except Exception:  # a name that exists only for type checkers
            return None
    return next(
        (kind for kind in (annotation, *typing.get_args(annotation)) if _is_config(kind)), None
    )


def _is_config(value: Any) -> bool:
    if not inspect.isclass(value) or issubclass(value, torch.nn.Module):
        return False
    return dataclasses.is_dataclass(value) or value.__name__.endswith(("Config", "Cfg", "Args"))


def _default_config_class(maker: Any, key: str, module: ModuleType) -> Any:
    config_class = config_class_of(maker, key, module)
    return config_class if config_class and not required(config_class) else None


def _convert(value: Any, config_class: Any = None) -> Any:
    if isinstance(value, list):
        return [_convert(item) for item in value]
    if not isinstance(value, dict):
        return value
    if config_class is None:
        return Table({key: _convert(item) for key, item in value.items()})
    if not dataclasses.is_dataclass(config_class):
        return config_class(**value)
    _reject_unknown(config_class.__name__, config_class, value)  # type: ignore[union-attr]
    kinds = {f.name: _class_in(f.type, config_class) for f in dataclasses.fields(config_class)}
    return config_class(**{key: _convert(item, kinds.get(key)) for key, item in value.items()})  # type: ignore[operator]


def _flag_for(maker: Any, key: str, module: ModuleType) -> str:
    if config_class := config_class_of(maker, key, module):
        return " ".join(f"--init {key}.{field}=VALUE" for field in required(config_class))
    return f"--init {key}={'@config.toml' if is_config_name(key) else 'VALUE'}"


def _arguments_in_file(name: str, maker: Any, module: ModuleType) -> dict[str, Any]:
    """The literal arguments of the file's own call, as under `if __name__ == "__main__"`."""
    try:
        tree = ast.parse(inspect.getsource(module))
    except (OSError, TypeError, SyntaxError):
        return {}
    outside_classes = [node for node in tree.body if not isinstance(node, ast.ClassDef)]
    found = {}
    for call in (node for top in outside_classes for node in ast.walk(top)):
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) == name:
            named = [(keyword.arg, keyword.value) for keyword in call.keywords]
            for key, node in (*zip(parameters_of(maker), call.args), *named):
                constant = vars(module).get(getattr(node, "id", ""))
                try:
                    is_fixed = isinstance(constant, (int, float, type))  # as a kind of block is
                    found[key or ""] = constant if is_fixed else ast.literal_eval(node)
                except ValueError:
                    continue
            break
    return found


def _model_in(name: str, result: Any) -> Any:
    values = list(result.values()) if isinstance(result, dict) else result
    for value in values if isinstance(values, (tuple, list)) else [result]:
        if isinstance(value, torch.nn.Module):
            return value
    raise NeedsFlag(
        f"{name} gave a {type(result).__name__} with no nn.Module in it. Name the model."
    )
