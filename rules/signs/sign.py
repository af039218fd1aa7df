"""A sign is a pattern of words, and the causes that it stands for, the likeliest first."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from packaging.version import Version

from torchdoctor.facts import Environment, Finding, Fix, Incident, Rule, Target, Trace
from torchdoctor.facts.log import Complaint, Log
from torchdoctor.knowledge.libraries import distribution_of


@dataclass(frozen=True)
class LogContext:
    complaint: Complaint
    log: Log
    environment: Environment
    target: Target
    foreseen: tuple[Finding, ...] = ()  # by the rules, from the machine's facts alone

    @property
    def said(self) -> str:
        return str(self.complaint)

    @property
    def packages(self) -> list[str]:
        """Those that the traceback passed through, innermost first."""
        return list(dict.fromkeys(map(distribution_of, self.complaint.modules)))

    @property
    def minor(self) -> Version | None:
        return self.target.torch.minor if self.target.torch else None

    def says(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.said, re.IGNORECASE)

    def ran(self, pattern: str) -> bool:
        """Whether a file, function or line of the traceback matches."""
        frames = (f"{call.file} {call.function} {call.code}" for call in self.complaint.calls)
        return any(re.search(pattern, frame) for frame in frames)

    def mentions(self, pattern: str) -> bool:
        """Anywhere in the log."""
        return bool(re.search(pattern, self.log.text))

    def asked(self, rule: Rule, target: Target | None = None, **seen: Any) -> list[Finding]:
        """What a rule says of a rehearsal that saw this."""
        target = target or self.target
        trace = Trace(torch=target.torch.version if target.torch else "", **seen)
        facts = {"environment": self.environment, "target": target, "trace": trace}
        wanted = {name: facts[name] for name in inspect.signature(rule.check).parameters}
        return [answer for answer in rule.check(**wanted) if isinstance(answer, Finding)]

    def incident(self, rule: Rule, incident: Incident) -> Finding:
        seen = replace(incident, site=self.complaint.site)
        return replace(self.asked(rule, incidents=(seen,))[0], evidence={})


Reader = Callable[[LogContext, re.Match[str]], Iterable[Finding]]


@dataclass(frozen=True)
class Sign:
    pattern: str  # without regard to case
    read: Reader
    loud: bool = False  # worth telling where it is only a warning, and the program went on
    leads_to: str | None = None  # the errors that such a warning explains


@dataclass
class Signs:
    """The first that matches and gives a cause wins, so the particular come before the general."""

    listed: list[Sign] = field(default_factory=list)

    def on(
        self, pattern: str, loud: bool = False, leads_to: str | None = None
    ) -> Callable[[Reader], Reader]:
        def add(read: Reader) -> Reader:
            self.listed.append(Sign(pattern, read, loud, leads_to))
            return read

        return add

    def means(
        self, pattern: str, *causes: Finding, loud: bool = False, leads_to: str | None = None
    ) -> None:
        self.listed.append(Sign(pattern, lambda *_: causes, loud, leads_to))

    def __iter__(self) -> Iterator[Sign]:
        return iter(self.listed)


def cause(rule: str, message: str, *fixes: Fix | str, packages: tuple[str, ...] = ()) -> Finding:
    made = tuple(Fix("advice", fix) if isinstance(fix, str) else fix for fix in fixes)
    return Finding(rule, "error", "observed", message, fixes=made, packages=packages)


def guess(rule: str, message: str, *fixes: Fix | str, packages: tuple[str, ...] = ()) -> Finding:
    return doubted(cause(rule, message, *fixes, packages=packages))


def doubted(finding: Finding, message: str | None = None) -> Finding:
    message = message or finding.message
    return replace(finding, severity="warning", confidence="suspected", message=message)
