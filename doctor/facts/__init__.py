"""Frozen records that pass between collectors, rules and reports."""

from ..agent.protocol.base import Failure, Frame, Incident, Site
from ..agent.protocol.observed import (
    AutocastUse,
    DeviceRequest,
    DtypeUse,
    Holder,
    Invention,
    Layer,
    MemoryUse,
    Mismatch,
    NumpyUse,
    OpUse,
    TensorInfo,
)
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
from .report import FailOn, Move, Plan, Report, Section, TargetReport, Verdict
from .rule import Rule
from .target import Capacity, DeviceKind, Target
from .trace import RealStep, Trace
