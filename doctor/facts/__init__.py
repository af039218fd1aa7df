"""Frozen records that pass between collectors, rules and reports."""

from ..agent.protocol.base import Incident
from .environment import (
    Environment,
    Gpu,
    Import,
    Installer,
    Interpreter,
    Package,
    Platform,
    Probe,
    SharedLibrary,
    Shell,
    TorchBuild,
    minor_of,
)
from .finding import Change, Confidence, Finding, Fix, Location, Related, Severity, Skipped
from .memory import Capacity, Invention, MemoryUse
from .report import FailOn, Move, Plan, Report, Section, TargetReport, Verdict
from .rule import Rule
from .site import Failure, Frame, Site
from .target import DeviceKind, Target
from .trace import (
    AutocastUse,
    DeviceRequest,
    DtypeUse,
    Holder,
    Layer,
    Mismatch,
    NumpyUse,
    OpUse,
    RealStep,
    TensorInfo,
    Trace,
)
