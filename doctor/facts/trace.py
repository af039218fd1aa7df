"""What a rehearsal saw. Nothing here is a judgement."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeVar

from ..agent.protocol.base import Incident
from .memory import Invention, MemoryUse
from .site import Failure, Site

_Seen = TypeVar("_Seen", bound=Incident)


@dataclass(frozen=True)
class TensorInfo:
    dtype: str
    shape: tuple[int, ...]
    contiguous: bool = True
    channels_last: bool = False
    requires_grad: bool = False
    sparse: bool = False

    @property
    def numel(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True)
class Layer:
    """The innermost module that was running."""

    kind: str
    site: Site = Site()  # where it was constructed


@dataclass(frozen=True)
class OpUse:
    name: str  # an aten name with its overload, or the function's name for a call
    call: str  # the Python-level torch function behind it; in backward, the forward one
    site: Site = Site()
    args: Mapping[str, Any] = field(default_factory=dict)
    output: TensorInfo | None = None
    phase: str = "forward"
    is_call: bool = False  # seen above the dispatcher, where the CPU picks no kernel yet
    within: tuple[str, ...] = ()  # the composite ops around it, outermost first
    layer: Layer | None = None
    by_optimizer: bool = False  # issued by torch.optim's own code
    create_graph: bool = False
    tentative: bool = False  # seen only with trial inputs that the model then refused

    @property
    def base(self) -> str:
        return self.name.partition(".")[0]

    @property
    def tensors(self) -> list[TensorInfo]:
        return [value for value in self.args.values() if isinstance(value, TensorInfo)]

    @property
    def is_sparse(self) -> bool:
        return any(tensor.sparse for tensor in (*self.tensors, self.output) if tensor)


@dataclass(frozen=True)
class Holder:
    """The module attribute that holds a tensor, or that it was computed from."""

    kind: str  # parameter, buffer, attribute, input, container (of modules) or tensor list
    owner: str
    name: str
    site: Site = Site()


@dataclass(frozen=True)
class DtypeUse:
    dtype: str
    made: Site  # where the tensor took this dtype
    site: Site  # where it reached the device
    holder: Holder | None = None
    from_numpy: bool = False


@dataclass(frozen=True)
class Mismatch:
    call: str
    expected: str
    found: str
    site: Site
    made: Site = Site()  # where the stray tensor came to be on its device
    holder: Holder | None = None
    generator: bool = False
    by_optimizer: bool = False


@dataclass(frozen=True)
class DeviceRequest:
    """A request for a device that the target does not have."""

    device: str
    site: Site
    made: Site = Site()  # where its torch.device was constructed


@dataclass(frozen=True)
class NumpyUse:
    site: Site
    implicit: bool = False  # through np.asarray or the like, not .numpy()


@dataclass(frozen=True)
class AutocastUse:
    device_type: str
    dtype: str | None
    enabled: bool
    site: Site


@dataclass(frozen=True)
class RealStep:
    """The same step on the real device."""

    phases: tuple[str, ...] = ()
    failure: Failure | None = None


@dataclass(frozen=True)
class Trace:
    torch: str = ""  # the version that rehearsed
    model: str | None = None
    command: tuple[str, ...] = ()
    steps: int = 0
    inputs: tuple[str, ...] = ()
    sizes_guessed: bool = False
    phases: tuple[str, ...] = ()  # those that finished
    failure: Failure | None = None
    ops: tuple[OpUse, ...] = ()
    dtypes: tuple[DtypeUse, ...] = ()
    mismatches: tuple[Mismatch, ...] = ()
    device_requests: tuple[DeviceRequest, ...] = ()
    numpy_uses: tuple[NumpyUse, ...] = ()
    autocasts: tuple[AutocastUse, ...] = ()
    incidents: tuple[Incident, ...] = ()
    mps_fallback: bool = False  # PYTORCH_ENABLE_MPS_FALLBACK was on when torch loaded
    never_ran: tuple[str, ...] = ()
    never_ran_with_parameters: tuple[str, ...] = ()
    omitted_inputs: tuple[str, ...] = ()
    not_rehearsed: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    imported: tuple[str, ...] | None = None  # top-level modules; None if the run was cut short
    peak_memory_bytes: int | None = None  # of the fullest device
    memory: tuple[MemoryUse, ...] = ()  # for each device
    shapes_only: bool = False
    inventions: tuple[Invention, ...] = ()
    real: RealStep | None = None
    interpreter: str | None = None  # in which a command loaded torch

    def saw(self, *kinds: type[_Seen]) -> list[_Seen]:
        return [incident for incident in self.incidents if isinstance(incident, kinds)]
