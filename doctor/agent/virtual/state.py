"""What the two modes and the shims share."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from typing import TYPE_CHECKING, Any, Callable, Iterator

import torch
from torch.overrides import has_torch_function

from .. import job, sites
from ..events import Events
from ..modules import ModuleWatch
from ..protocol.base import NOWHERE, Site
from ..protocol.incidents import WorkerDevice
from ..protocol.observed import DeviceRequest
from ..protocol.rehearsal import Rehearse
from .memory.counters import Counters
from .memory.ledger import Ledger
from .memory.roles import Roles
from .probes import raise_if_probing
from .recorder import Recorder
from .tags import ANYWHERE, CPU, HeldBy, Tags
from .work import Work

if TYPE_CHECKING:
    from .shapes.ops import Shapes

real_device = torch.device


class TorchCall:
    """One call of a torch function from Python. The autograd nodes that it makes keep it."""

    forced = False  # the caller named the device
    by_optimizer = is_upcast = False
    layer: tuple[str, Site] | None = None

    def __init__(self, name: str, site: Site, device: str | None) -> None:
        self.name, self.site, self.device = name, site, device
        self.typed = site  # the line that decides the dtype of new tensors


class _Thread(threading.local):
    call: TorchCall | None = None
    gpu: int | None = None  # as torch.cuda.set_device left it
    deferring = False  # in a call that real torch would put off until the device opens
    standing_in = False  # for a fused kernel, whose temporaries the target never makes

    @contextlib.contextmanager
    def in_kernel(self, is_fused: bool = True) -> Iterator[None]:
        outer, self.standing_in = self.standing_in, is_fused
        try:
            yield
        finally:
            self.standing_in = outer


class State:
    driver_error = getattr(torch, "AcceleratorError", RuntimeError)  # from torch 2.8

    def __init__(self, request: Rehearse, events: Events, modules: ModuleWatch) -> None:
        self.request, spec = request, request.device
        self.spec, self.kind, self.events, self.modules = spec, spec.kind, events, modules
        self.home = CPU if self.kind == CPU else f"{self.kind}:{spec.index}"
        self.work = Work(self)
        self.ledger = Ledger(events, self.home, self.work.arena_of)
        self.tags = Tags(self.ledger, counts_cpu=self.kind == CPU)
        self.roles = Roles(self)
        self.counters = Counters(self)
        self.generators: tuple[Any, ...] = ()  # the default one of each device
        self.shapes: Shapes | None = None  # once a tensor has no values
        self.is_shapes_only = request.shapes_only
        self.at_the_end: list[Callable[[], None]] = []
        self.recorder = Recorder(events, self.tags)
        self.thread = _Thread()
        # By function, what computes it as the target would: (state, call, func, args, kwargs).
        self.stand_ins: dict[str, Callable[..., Any]] = {}
        # By op, the same for what the CPU lacks: (op, arguments). NotImplemented declines.
        self.substitutes: dict[str, Callable[[Any, Any], Any]] = {}
        # By op, what computes it of other ops, which the dispatch mode sees: (*arguments).
        self.decomposed: dict[str, Callable[..., Any]] = {}
        self.modes: tuple[Any, ...] = ()
        self._plain = (torch.empty(0),)
        self.default_device: str | None = None  # from set_default_tensor_type
        self.default_dtype_site: Site = NOWHERE
        self.registered: dict[int, int] = {}  # host memory that was pinned in place: address, size
        self.named_devices: dict[int, tuple[Any, Site]] = {}  # absent ones, by id
        self.loader_sites: dict[int, Site] = {}  # by data set
        self.gathered_losses: tuple[Site, int] = NOWHERE, 0  # where, and from how many replicas
        self.misgathered: set[Site] = set()
        self.forking_as_spawn = False
        self._opened = self.forked_after_opening = False

    @property
    def chosen(self) -> str | None:
        """The program's own CUDA_VISIBLE_DEVICES, or its like."""
        values = map(os.environ.get, self.spec.visible_by)
        return next((value for value in values if value not in (None, self.spec.visible)), None)

    @property
    def count(self) -> int:
        """Of the GPUs that the program leaves visible."""
        count, chosen = job.gpus_of_node(self.spec), self.chosen
        if chosen is None:
            return count
        entries = [entry.strip() for entry in chosen.split(",")]
        valid = itertools.takewhile(lambda entry: entry.isdigit() and int(entry) < count, entries)
        return len(list(valid))

    def is_watching_calls(self) -> bool:
        """Whether the function mode is on. torch has it off inside a call that it intercepted."""
        stack = torch.overrides._get_current_function_mode_stack()
        return any(mode in stack for mode in self.modes[1:]) and has_torch_function(self._plain)

    def enter_forked_child(self) -> None:
        self.forked_after_opening = self._opened and not self.forking_as_spawn

    def use_device(self, site: Site | None = None) -> None:
        if self.thread.deferring:
            return
        if not self._opened and hasattr(module := getattr(torch, self.kind, None), "_initialized"):
            vars(module)["_initialized"] = True
        self._opened = True
        if self.forked_after_opening:
            name = self.kind.upper()
            error = RuntimeError(
                f"Cannot re-initialize {name} in forked subprocess. To use {name} with "
                "multiprocessing, you must use the 'spawn' start method"
            )
            self.recorder.incident(WorkerDevice(site or sites.here(), how="forked"), error)

    @property
    def current_index(self) -> int:
        return self.thread.gpu or 0

    def resolve(self, wanted: Any, error: Exception | None = None) -> str | None:
        """The tag for a device argument; None for meta. An absent device becomes the target."""
        if isinstance(wanted, int):
            kind, index = self.spec.numbers_mean, wanted
        else:
            with torch._C.DisableTorchFunction():
                device = real_device(wanted)
            kind, index = device.type, device.index
        if kind in (CPU, "meta"):
            return CPU if kind == CPU else None
        if kind == self.kind and (index or 0) < self.count:
            self.use_device()
            return f"{kind}:{self.current_index if index is None else index}"
        made = self.named_devices.get(id(wanted), (None, NOWHERE))[1]
        name = kind if index is None else f"{kind}:{index}"
        self.refuse(DeviceRequest(name, sites.here(), made), error)
        return self.home

    def refuse(self, request: DeviceRequest, error: Exception | None = None) -> None:
        """Records it. Code that is ready for torch's error also gets that."""
        error = error or self.error_for(request.device.partition(":")[0])
        self.events.once(request)
        raise_if_probing(request.site, error)

    def error_for(self, kind: str) -> Exception:
        """What torch raises for a device of this kind that the target lacks."""
        if kind == self.kind:
            return self.driver_error(f"{kind.upper()} error: invalid device ordinal")
        if self.kind == CPU and getattr(torch.version, kind, None):
            return RuntimeError(f"No {kind.upper()} GPUs are available")
        if hasattr(getattr(torch, kind, None), "_lazy_init"):
            return AssertionError(f"Torch not compiled with {kind.upper()} enabled")
        return RuntimeError(f"PyTorch is not linked with support for {kind} devices")

    def feed(self, tensor: Any, name: str, anywhere: bool) -> Any:
        """Moves an example input. Callers pass some, such as lengths, on either device."""
        made = self.tags.get(tensor)
        if made:
            made.typed, made.holder = NOWHERE, HeldBy("input", "", name, NOWHERE)
        moved = tensor.to(self.home)
        tag = self.tags.get(moved)
        if tag and anywhere:
            tag.undecided = ANYWHERE
        return moved
