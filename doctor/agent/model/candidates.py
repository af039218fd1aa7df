"""Picks the model among a module's classes, factories and instances."""

from __future__ import annotations

import ast
import difflib
import functools
import inspect
import os
import re
from types import ModuleType
from typing import Any, Collection

import torch

from ..events import Events
from ..protocol.rehearsal import ModelRequest, NotRehearsed
from ..stops import Misnamed, NeedsFlag
from .construct import can_build, parameters_of

_FACTORY_NAME = re.compile(r"(get|build|create|make|load|init)_?\w*(model|net|network)\w*", re.I)
_NOT_A_FACTORY = re.compile(r"_|main$|test|train|eval|run|demo|bench|profile|export")
_NOT_A_MODEL = re.compile(r"(loss|criterion)$", re.I)


def named(module: ModuleType, name: str) -> Any:
    """What a dotted name leads to. It must be callable."""
    try:
        found = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        known = [key for key, value in vars(module).items() if callable(value)]
        nearest = difflib.get_close_matches(name, known, n=1)
        hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
        raise Misnamed(f"--model: nothing is named '{name}' there.{hint}") from None
    if not callable(found):
        raise Misnamed(f"--model: '{name}' is of type {type(found).__name__}, and not a model.")
    return found


def settle(module: ModuleType, wanted: ModelRequest, init: Collection[str], events: Events) -> str:
    """The name that the user gave, or else the one clear candidate's."""
    if wanted.name:
        return wanted.name
    flag = wanted.source.replace(os.getcwd() + os.sep, "", 1)
    name, others = _choose(module, init, flag)
    if others:
        events.once(NotRehearsed(f"{', '.join(others[:8])}: name one with --model {flag}:NAME."))
    return name


def _choose(module: ModuleType, init: Collection[str], flag: str) -> tuple[str, list[str]]:
    """The one clear candidate's name, and the other roots that it was preferred to."""
    instances = _instances(module)
    classes = _defined(module, _is_model_class)
    uses = _names_used(module)
    factories = _factories(module, classes, uses)
    roots = _roots(classes, uses)

    ready = [] if init else instances
    built = {type(part).__name__ for name in ready for part in vars(module)[name].modules()}
    unbuilt = [name for name in roots if name not in built]
    # A stray layer at the top of a file is not its model, when a class there builds none like it.
    if ready and (not unbuilt or built & set(roots) or any(map(_says_model, ready))):
        pool = ready
    else:
        pool = _by_recipe(module, roots, factories, uses, init) or ready
    if not pool:
        raise NeedsFlag(
            "It defines no nn.Module class, instance or factory. "
            f"Name the model with --model {flag}:NAME."
        )
    stem = module.__name__.rpartition(".")[2].replace("_", "").lower()
    if len(pool) > 1:  # variants can wrap the class that the file is named for
        pool += [name for name in classes if name.lower() == stem and name not in pool]
    preferences = (
        lambda name: not _NOT_A_MODEL.search(name),
        lambda name: name.replace("_", "").lower() == stem and stem != "model",
        lambda name: bool(uses.get(name, set()) & set(classes)),
        lambda name: name.lower() in ("model", "net", "get_model"),
    )
    rivals = [name for name in pool if not _NOT_A_MODEL.search(name)]
    for preferred in preferences:
        pool = [name for name in pool if preferred(name)] or pool  # type: ignore[no-untyped-call]
    if len(pool) > 1:
        raise NeedsFlag(
            f"Several models are defined: {', '.join(pool[:12])}. "
            f"Choose one, as in --model {flag}:{pool[-1]}."
        )
    return pool[0], [name for name in rivals if name != pool[0]]


def _by_recipe(
    module: ModuleType,
    roots: list[str],
    factories: list[str],
    uses: dict[str, set[str]],
    init: Collection[str],
) -> list[str]:
    """A factory knows a class's arguments, so it stands for the class where it can be called."""
    members = vars(module)
    usable = [name for name in factories if can_build(members[name], init, module)]
    pool = []
    for root in roots:
        makers = [name for name in usable if root in uses[name]]
        buildable = can_build(members[root], init, module)
        if len(makers) == 1 or (makers and not buildable):
            pool += makers[:1]
        else:
            wrappers = [
                name for name in factories if root in uses[name] and _FACTORY_NAME.match(name)
            ]
            pool += [root] if buildable or len(wrappers) != 1 else wrappers
    # A factory that assembles a model from torch's own layers, or from another file's.
    loose = [name for name in factories if not uses[name] & set(roots)]
    pool += [name for name in loose if not roots or _FACTORY_NAME.match(name)]
    pool = list(dict.fromkeys(pool))
    taking = [name for name in pool if set(init) <= set(parameters_of(members[name]))]
    return taking or pool


def _says_model(name: str) -> bool:
    return name.lower() in ("model", "net")


def _is_model_class(value: Any) -> bool:
    return inspect.isclass(value) and issubclass(value, torch.nn.Module)


def _defined(module: ModuleType, test: Any) -> list[str]:
    members = {name: value for name, value in vars(module).items() if test(value)}
    here = module.__name__
    own = [n for n, value in members.items() if (value.__module__, value.__name__) == (here, n)]
    if own or test is not _is_model_class or _defined(module, inspect.isfunction):
        return own
    # A file that only re-exports its model.
    return [name for name, value in members.items() if not value.__module__.startswith("torch.")]


def _instances(module: ModuleType) -> list[str]:
    found = {
        id(value): (name, value)
        for name, value in reversed(list(vars(module).items()))
        if isinstance(value, torch.nn.Module) and not _NOT_A_MODEL.search(type(value).__name__)
    }
    inner = {id(part) for _, value in found.values() for part in list(value.modules())[1:]}
    return [
        name
        for key, (name, value) in found.items()
        if key not in inner and (value.state_dict() or type(value).__module__ == module.__name__)
    ]


def _factories(module: ModuleType, classes: list[str], uses: dict[str, set[str]]) -> list[str]:
    members = vars(module)

    def makes_a_model(name: str) -> bool:
        used = uses.get(name, set())
        builds = any(_is_model_class(members.get(word)) for word in used) or "Sequential" in used
        return "return" in used and bool(builds or _FACTORY_NAME.match(name))

    functions = [n for n in _defined(module, inspect.isfunction) if not _NOT_A_FACTORY.match(n)]
    makers = [name for name in functions if makes_a_model(name)]
    # A helper that a class or another factory calls makes a part, and not the whole.
    parts = {name for user in (*classes, *makers) for name in uses.get(user, ())}
    return [name for name in makers if name not in parts]


def _roots(classes: list[str], uses: dict[str, set[str]]) -> list[str]:
    def reached(name: str, seen: set[str]) -> set[str]:
        """Through helper functions and registries too."""
        for word in uses.get(name, set()) - seen:
            seen.add(word)
            reached(word, seen)
        return seen

    reach = {name: reached(name, set()) for name in classes}
    return [
        name
        for name in classes
        if not any(name in reach[other] and other not in reach[name] for other in classes)
    ]


def _names_used(module: ModuleType) -> dict[str, set[str]]:
    """By top-level definition, the names in it; "return" stands for a returned value."""
    try:
        tree = ast.parse(inspect.getsource(module))
    except (OSError, TypeError, SyntaxError):
        return {}
    uses: dict[str, set[str]] = {}
    for node in tree.body:
        if isinstance(node, (ast.ClassDef, ast.FunctionDef)):
            name = node.name
        elif isinstance(node, ast.Assign) and isinstance(node.value, (ast.Dict, ast.List)):
            name = getattr(node.targets[0], "id", "")
        else:
            continue
        words = uses.setdefault(name, set())
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name):
                words.add(inner.id)
            elif isinstance(inner, ast.Attribute) and inner.attr == "Sequential":
                words.add(inner.attr)
            elif isinstance(inner, ast.Return) and inner.value is not None:
                words.add("return")
        words.discard(name)
    return uses
