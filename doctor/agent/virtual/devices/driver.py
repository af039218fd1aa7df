"""The C++ functions under torch.cuda and its like. torch's own Python goes on running above them.

So each call takes torch's arguments, and it needs the device exactly where this release of torch
would ask C++ for it.
"""

from __future__ import annotations

import sys
import types
from typing import Any, Callable, Iterator, NoReturn

import torch

from ... import sites
from ...protocol.observed import DeviceRequest
from ...protocol.rehearsal import NotRehearsed
from ..probes import unheld
from ..shims import submodules
from ..state import State
from ..tags import CPU, number_of, of_kind

# By these torch tells how it was built, and then imports what only such a build has.
_MARKS_OF_A_BUILD = ("getDeviceCount", "isInBadFork", "init")


class Driver:
    """Of one kind of device, which the target may lack."""

    def __init__(self, state: State, kind: str) -> None:
        self.state, self.kind, self.present = state, kind, state.kind == kind
        # The target is the CPU of a machine whose torch is built for this kind.
        self.is_only_idle = state.kind == CPU and bool(getattr(torch.version, kind, None))

    def require(self, call: str | None = None, error: Exception | None = None) -> bool:
        """Whether the target has it. If not, the call would raise there, and that is recorded."""
        if not self.present:
            outermost, is_torchs_own = self._entry()
            if is_torchs_own:  # which may expect the error
                raise unheld(error or self.state.error_for(self.kind))
            self.state.refuse(DeviceRequest(self.kind, sites.here(), call=call or outermost), error)
        return self.present

    def error_without(self, name: str, is_imported: bool) -> Exception | None:
        """What a build without this kind raises for one of the names that C++ would give it."""
        if self.present or self.is_only_idle:
            return None
        if is_imported:
            return RuntimeError(f"Tried to instantiate dummy base class {name}")
        if not hasattr(getattr(torch, self.kind), "_lazy_init"):  # every build has stubs of these
            return RuntimeError(f"Cannot execute {name}() without {self.kind.upper()} backend.")
        return AttributeError(f"module 'torch._C' has no attribute '{name}'")

    def index(self, device: Any = None, call: str | None = None) -> int:
        """Opens a device, by default the current one."""
        if not self.require(call):
            return 0
        return number_of(self.state.resolve(of_kind(self.kind, device)))

    def needing(
        self, function: Callable[..., Any], error: Exception | None = None
    ) -> Callable[..., Any]:
        """The same function, for a build that has this kind."""

        def primitive(*args: Any, **kwargs: Any) -> Any:
            self.require(error=error)
            return function(*args, **kwargs)

        return primitive

    def provide(self, module: Any, own: dict[str, Callable[..., Any]]) -> None:
        """Sets each torch._C._KIND_* that the module calls. `own` has them without that prefix."""
        prefix, modules = f"_{self.kind}_", (module, *submodules(module))
        used = {name for name in _names_used_in(modules) if name.startswith(prefix)}
        for name in {*used, *(prefix + short for short in own if self.present)}:
            short = name[len(prefix) :]
            defined = [vars(home)[name] for home in modules if name in vars(home)]
            imported = all(found is getattr(torch._C, name, None) for found in defined)
            if short in _MARKS_OF_A_BUILD or not imported or short.endswith("Allocator"):
                continue
            if short.startswith("is_") and short not in own:  # a question that any build answers
                continue
            primitive = self.needing(
                own.get(short) or (lambda *_, **__: self.unknown(self._entry()[0])),
                self.error_without(name, is_imported=bool(defined)),
            )
            for home in (torch._C, *(home for home in modules if name in vars(home))):
                setattr(home, name, primitive)

    def unknown(self, call: str) -> None:
        """Tells of a call that only a real device could carry out."""
        if self.present:
            self.state.events.once(NotRehearsed(f"{call} had no effect."))

    def beyond(self, *args: Any, **kwargs: Any) -> NoReturn:
        """For a call whose result only a real device could give."""
        raise RuntimeError(f"{self._entry()[0]} cannot be rehearsed without the device.")

    def _entry(self) -> tuple[str, bool]:
        """The function by which this kind's module was entered, and whether torch called it."""
        package, entry = f"torch.{self.kind}", ""
        frame: types.FrameType | None = sys._getframe(1)
        while frame is not None:
            module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
            if f"{module}.".startswith(f"{package}."):
                if name.startswith("__") and "self" in frame.f_locals:
                    name = type(frame.f_locals["self"]).__name__
                entry = f"{package if hasattr(sys.modules[package], name) else module}.{name}"
            elif sites.owner_of(frame.f_code.co_filename) not in ("agent", "python"):
                break
            frame = frame.f_back
        by_torch = frame is not None and sites.owner_of(frame.f_code.co_filename) == "torch"
        return entry or package, by_torch


def setting(getter: str, setter: str, first: Any) -> dict[str, Callable[..., Any]]:
    """Two primitives, for a value that is only kept."""
    values = [first]
    return {getter: lambda *_: values[0], setter: lambda *given: values.__setitem__(0, given[-1])}


def _names_used_in(modules: Any) -> Iterator[str]:
    for module in modules:
        for member in list(vars(module).values()):
            is_own_class = isinstance(member, type) and member.__module__ == module.__name__
            for function in vars(member).values() if is_own_class else (member,):
                while isinstance(function, types.FunctionType):
                    yield from function.__code__.co_names
                    function = getattr(function, "__wrapped__", None)
