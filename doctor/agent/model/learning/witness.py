"""Watches a script build and call the models of one file."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
import sys
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Callable, Iterator, NamedTuple

import torch

from ... import sites
from ...adapter import Context
from ...protocol.base import Event
from ...protocol.observed import DtypeUse
from ...virtual.autocast import active_dtype
from ...virtual.tags import tensors_within
from ..construct import is_config_name
from .confinement import Clock, Patches
from .placing import Retarget, excuse
from .unknown import Unknown, Withheld, holds_unknown

_LOSS = re.compile(r"(loss|criterion)$", re.I)
_AN_INDEX = re.compile(r"pad|(^|_)(idx|index|id)$")
_SECONDS_TO_CALL, _SECONDS_FOR_THE_REST = 20, 2
_real = functools.lru_cache(maxsize=None)(os.path.realpath)


class Call(NamedTuple):
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_training: bool
    doubtful: bool  # it may not be one that the model takes in a training step


@dataclass
class Made:
    """A module that the file's code had a hand in."""

    module: Any
    functions: list[str]  # the file's own, that were running: innermost first
    arguments: dict[str, Any] = field(default_factory=dict)  # of the outermost, or of the class
    call: Call | None = None


class Witness:
    def __init__(self, context: Context, file: str, name: str | None, clock: Clock) -> None:
        self._context, self._file, self._name, self._clock = context, _real(file), name, clock
        self.made: dict[int, Made] = {}
        self.called: list[Made] = []
        self.invented: dict[int, dict[str, int]] = {}  # by module, its made-up arguments
        self.failure: Exception | None = None  # of a constructor, on sound arguments
        self.is_script = False
        self.retarget = Retarget(context.request.device)
        self.is_sound: Callable[[], bool] = lambda: True
        self._module: Any = None
        self._given: dict[int, list[Any]] = {}
        self._attributes: dict[int, set[str]] = {}
        self._building: list[Any] = []
        self._moving: list[Any] = []
        self._held: list[tuple[Event, Any]] = []
        self._watched: set[Any] = set()

    def install(self, patches: Patches) -> None:
        self._patches, module = patches, torch.nn.Module
        patches.around(module, "__init__", self._note_module)
        patches.around(module, "__call__", functools.partial(self._call, "forward"))
        patches.around(module, "_apply", self._move)
        patches.around(torch.autograd, "backward", self._train)
        live = [True]

        def new(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
            if live and (self._is_ours(kind) or sites.owner_of(_file_of(kind)) == "user"):
                self._watch_one_construction(kind)
            make = super(module, kind).__new__
            return make(kind) if make is object.__new__ else make(kind, *args, **kwargs)

        module.__new__ = staticmethod(new)  # Python cannot take one away again
        patches.callback(live.clear)

    # What was found

    def models(self) -> list[Made]:
        """Those that are asked for, one of each class: first the called, in that order."""
        everything = [made for made in self.made.values() if self._is_asked_for(made)]
        whole = self._roots(everything)
        own = [made for made in whole if self._is_ours(type(made.module))]
        called = [made for made in self.called if any(made is other for other in everything)]
        kinds: dict[type, Made] = {}
        for made in (*called, *(own or ([] if called else whole[-1:]))):
            kinds.setdefault(type(made.module), made)
        return list(kinds.values())

    def siblings(self) -> list[Made]:
        """The file's models that the script builds in place of the one that is asked for."""
        return self.called or self._roots(list(self.made.values()))

    def events_of(self, models: list[Any]) -> list[Event]:
        """Of all that happened in the script, what is these models' doing."""
        parts = {id(part) for model in models for part in model.modules()}
        return [event for event, owner in self._held if owner is None or id(owner) in parts]

    def follow_to_target(self, model: Any) -> None:
        """For a model that the script left elsewhere, with the devices and tensors that it gave."""
        for part in model.modules():
            excuse(self._given.get(id(part)), self._context.device)
            for name in set(vars(part)) - self._attributes.get(id(part), set(vars(part))):
                value = vars(part)[name]
                excuse(value, self._context.device)
                vars(part)[name] = self.retarget(name, value)

    def hold(self, event: Event) -> None:
        """Keeps an event that a model may have caused. The script's own faults are for `run`."""
        if self._building:
            self._held.append((event, self._building[-1]))
        elif self._moving:
            if isinstance(event, DtypeUse):
                self._held.append((event, self._moving[-1]))
        elif not self.is_script and any(True for _ in self._frames_in_file()):
            self._held.append((event, None))

    def _is_asked_for(self, made: Made) -> bool:
        if self._name is None:
            return True
        top, _, last = self._name.rpartition(".")
        if last in (*made.functions, type(made.module).__name__):
            return True
        return not top and getattr(self.module_of_file(), "__dict__", {}).get(last) is made.module

    def module_of_file(self) -> Any:
        """None until the script has imported it."""
        stem = os.path.basename(self._file)
        for module in () if self._module else list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and file.endswith(stem) and _real(file) == self._file:
                self._module = module
        return self._module

    def _roots(self, pool: list[Made]) -> list[Made]:
        pool = [made for made in pool if "_modules" in vars(made.module) and not _is_wrapper(made)]
        inner = {id(child) for made in pool for child in list(made.module.modules())[1:]}
        return [
            made
            for made in pool
            if id(made.module) not in inner
            and (self._name or not _LOSS.search(type(made.module).__name__))
            and (self._name or next(made.module.parameters(), None) is not None)
        ]

    def _is_ours(self, kind: type) -> bool:
        return any(_real(_file_of(base)) == self._file for base in kind.__mro__)

    def _frames_in_file(self) -> Iterator[FrameType]:
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if _real(frame.f_code.co_filename) == self._file:
                yield frame
            frame = frame.f_back

    # Building

    def _note_module(self, construct: Any, module: Any, /, *args: Any, **kwargs: Any) -> None:
        construct(module, *args, **kwargs)
        is_ours = self._is_ours(type(module))
        if not is_ours and any(self._is_ours(type(outer)) for outer in self._building):
            return
        frames = list(self._frames_in_file())
        if frames or is_ours:
            names = [frame.f_code.co_name for frame in frames]
            makers = [frame for frame in frames if not frame.f_code.co_name.startswith("<")]
            arguments = _arguments_of(makers[-1]) if makers else {}
            self.made[id(module)] = Made(module, names, arguments)
        if is_ours:
            self._watch_methods(type(module))

    def _watch_one_construction(self, kind: Any) -> None:
        """A lasting wrapper would come between a class and its base, and Lightning reads those."""
        if (kind, "__init__") in self._watched:
            return
        once = self._patches.enter_context(Patches())

        def construct(original: Any, module: Any, /, *args: Any, **kwargs: Any) -> None:
            once.close()
            self._watched.discard((kind, "__init__"))
            self._construct(original, module, args, kwargs)

        self._watched.add((kind, "__init__"))
        once.around(kind, "__init__", construct)

    def _construct(self, original: Any, module: Any, args: Any, kwargs: Any) -> None:
        is_outermost, spreads = not self._building, Unknown.spreads
        if is_outermost:
            args, kwargs = self._prepared(original, module, args, kwargs)
        self._building.append(module)
        Unknown.spreads = False
        try:
            original(module, *args, **kwargs)
        except Exception as error:
            made = self.made.pop(id(module), None)
            if made and self.is_sound() and self._is_asked_for(made):
                self.failure = error
            raise
        finally:
            self._building.pop()
            Unknown.spreads = spreads
        self._attributes[id(module)] = set(vars(module))
        if is_outermost and id(module) in self.made and self.models():
            self._clock.allow(_SECONDS_TO_CALL)

    def _prepared(self, original: Any, module: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        try:
            bound = inspect.signature(original).bind(module, *args, **kwargs)
        except (TypeError, ValueError):
            return args, kwargs
        for name, value in list(bound.arguments.items())[1:]:
            default = bound.signature.parameters[name].default
            if not isinstance(value, Unknown):
                bound.arguments[name] = self.retarget(name, value)
            elif default is not inspect.Parameter.empty and default is not None:
                bound.arguments[name] = default
            elif not is_config_name(name):
                size = bound.arguments[name] = 0 if _AN_INDEX.search(name) else int(value)
                self.invented.setdefault(id(module), {})[name] = size
        self._given[id(module)] = list(bound.arguments.values())[1:]
        return bound.args[1:], bound.kwargs

    def _move(self, apply: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._moving.append(module)
        try:
            return apply(module, *args, **kwargs)
        finally:
            self._moving.pop()

    # Calling

    def _watch_methods(self, kind: Any) -> None:
        """Some call `forward` itself, and some models have other methods in its place."""
        if kind in self._watched:
            return
        self._watched.add(kind)
        own = [
            name
            for name in dir(kind)
            if inspect.isfunction(method := inspect.getattr_static(kind, name))
            and not name.startswith("_")
            and _real(inspect.unwrap(method).__code__.co_filename) == self._file
        ]
        file = getattr(getattr(inspect.unwrap(kind.forward), "__code__", None), "co_filename", "")
        for name in ["forward"] if "forward" in own or sites.owner_of(file) == "user" else own:
            self._patches.around(kind, name, functools.partial(self._call, name))

    def _call(self, method: str, call: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        made = None if self._building else self.made.get(id(module))
        given = [args, kwargs]
        if made and (method == "forward" or tensors_within(given) or holds_unknown(given)):
            asked = self._roots(list(filter(self._is_asked_for, self.made.values())))
            if any(made is root for root in asked or self._roots(list(self.made.values()))):
                self._keep(made, method, args, kwargs, bool(asked))
        return call(module, *args, **kwargs)

    def _keep(self, made: Made, method: str, args: Any, kwargs: Any, is_asked_for: bool) -> None:
        is_training = made.module.training
        is_cast = any(map(active_dtype, ("cpu", self._context.request.device.kind)))
        unusual = is_cast or not (is_training and is_asked_for and self.is_sound())
        if made.call is None:
            self.called.append(made)
        if made.call is None or (is_training and not made.call.is_training):
            made.call = Call(method, args, kwargs, is_training, unusual)
        if all(each.call and each.call.is_training for each in self.models()):
            self._clock.stop()
        self._clock.allow(_SECONDS_FOR_THE_REST)
        raise Withheld("a model's result was withheld")

    def _train(self, *_: Any, **__: Any) -> None:
        if not self.models():  # the script trains some other model
            self._clock.stop()
        self._clock.allow(_SECONDS_FOR_THE_REST)
        raise Withheld("a backward pass was left out")


def _is_wrapper(made: Made) -> bool:
    return isinstance(
        made.module, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
    )


def _file_of(kind: type) -> str:
    return getattr(sys.modules.get(kind.__module__), "__file__", None) or "<unknown>"


def _arguments_of(frame: FrameType) -> dict[str, Any]:
    names, _, keywords, values = inspect.getargvalues(frame)
    named = {name: values[name] for name in names if name in values and name != "self"}
    with contextlib.suppress(KeyError, TypeError, ValueError):
        named.update(values[keywords or ""])
    return named
