"""Says once what several targets have in common."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from ..facts import Finding, Fix, Location, Related, Report
from ..facts.finding import REHEARSAL, SEVERITIES

_Item = TypeVar("_Item")


@dataclass
class Fault:
    """One finding, as each target gave it."""

    by_target: dict[str, Finding] = field(default_factory=dict)

    @property
    def worst(self) -> Finding:
        return min(self.by_target.values(), key=lambda found: SEVERITIES.index(found.severity))

    @property
    def messages(self) -> dict[str, list[str]]:
        """Each wording, the worst first, and its targets."""
        wordings = _targets_of((name, found.message) for name, found in self.by_target.items())
        return {self.worst.message: [], **wordings}

    @property
    def related(self) -> list[Related]:
        return _distinct(line for found in self.by_target.values() for line in found.related)

    @property
    def fixes(self) -> list[Fix]:
        return _distinct(fix for found in self.by_target.values() for fix in found.fixes)


@dataclass
class Gap:
    """One reason why something was not checked."""

    reason: str
    blocking: bool
    rules: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)


def faults(report: Report) -> list[Fault]:
    """The worst first."""
    alike: dict[tuple[str, Location | str], list[Fault]] = {}
    for part in report.targets:
        name = part.target.name
        reworded = []
        for finding in part.findings:
            kin = alike.setdefault((finding.rule, finding.location or finding.message), [])
            same = (f for f in kin if name not in f.by_target and finding.message in f.messages)
            if fault := next(same, None):
                fault.by_target[name] = finding
            else:
                reworded.append((finding, kin))
        # A message can name its device, so one rule on one line is the same fault in any words.
        for finding, kin in reworded:
            if (free := next((f for f in kin if name not in f.by_target), None)) is None:
                kin.append(free := Fault())
            free.by_target[name] = finding
    merged = (fault for kin in alike.values() for fault in kin)
    return sorted(merged, key=lambda fault: SEVERITIES.index(fault.worst.severity))


def gaps(report: Report) -> list[Gap]:
    """Those that block a verdict come first. A rule that does not apply leaves no gap."""
    found: dict[tuple[str, bool], Gap] = {}
    for part in report.targets:
        for skip in (skip for skip in part.skipped if skip.applies or skip.blocking):
            gap = found.setdefault((skip.reason, skip.blocking), Gap(skip.reason, skip.blocking))
            gap.targets = _distinct([*gap.targets, part.target.name])
            if skip.rule != REHEARSAL:
                gap.rules = _distinct([*gap.rules, skip.rule])
    return sorted(found.values(), key=lambda gap: not gap.blocking)


def assumptions(report: Report) -> Iterator[str]:
    yield from report.environment.assumptions
    said = ((part.target.name, text) for part in report.targets for text in part.assumptions)
    for text, names in _targets_of(said).items():
        yield text if len(names) == len(report.targets) else f"On {', '.join(names)}: {text}"


def _targets_of(said: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for target, text in said:
        found[text] = _distinct([*found.get(text, ()), target])
    return found


def _distinct(items: Iterable[_Item]) -> list[_Item]:
    kept: list[_Item] = []  # a Fix can hold a dict, so no set will do
    for item in items:
        if item not in kept:
            kept.append(item)
    return kept
