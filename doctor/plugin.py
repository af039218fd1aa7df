"""What a third-party rule imports. docs/plugins.md lists the fields that it can rely on."""

from .facts.environment import Environment
from .facts.finding import Finding, Fix, Location, Skipped
from .facts.rule import Rule
from .facts.scanned import Scanned
from .facts.target import Target
from .facts.trace import Trace

__all__ = [
    "Environment",
    "Finding",
    "Fix",
    "Location",
    "Rule",
    "Scanned",
    "Skipped",
    "Target",
    "Trace",
]
