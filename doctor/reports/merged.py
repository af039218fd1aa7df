"""Says once what several targets have in common."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from ..facts import Finding, Fix, Location, Related, Report, TargetReport
from ..facts.finding import REHEARSAL, SEVERITIES, worst_first
from ..facts.lines import grouped
from ..facts.wording import listed

_FEW_RULES = 3
_Item = TypeVar("_Item")


class Fault(NamedTuple):
    """One finding, as each target gave it."""

    by_target: dict[str, Finding]

    @property
    def worst(self) -> Finding:
        return worst_first(self.by_target.values())[0]

    @property
    def messages(self) -> list[str]:
        return [found.message for found in self.by_target.values()]

    @property
    def related(self) -> list[Related]:
        return _distinct(line for found in self.by_target.values() for line in found.related)

    @property
    def fixes(self) -> list[Fix]:
        return _distinct(fix for found in self.by_target.values() for fix in found.fixes)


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
                kin.append(free := Fault({}))
            free.by_target[name] = finding
    merged = (fault for kin in alike.values() for fault in kin)
    return sorted(merged, key=lambda fault: SEVERITIES.index(fault.worst.severity))


def messages(fault: Fault, report: Report) -> Iterator[str]:
    """Each wording, the worst first, with its targets where the report has several."""
    for message in dict.fromkeys([fault.worst.message, *fault.messages]):
        names = [name for name, found in fault.by_target.items() if found.message == message]
        yield f"On {', '.join(names)}: {message}" if len(report.targets) > 1 else message


def gaps(report: Report, blocking: bool, in_full: bool = True) -> Iterator[str]:
    """Why something was not checked. A rule that is off or does not apply leaves no gap."""
    skips = [(s, part) for part in report.targets for s in part.skipped if s.blocking == blocking]
    kept = ((s, part) for s, part in skips if blocking or (s.applies and s.cause != "turned-off"))
    for alike in grouped(kept, lambda pair: pair[0].reason):
        first, rules = alike[0][0], _distinct(s.rule for s, _ in alike if s.rule != REHEARSAL)
        said = _on((part for _, part in alike), report) + first.reason
        if rules and (in_full or first.cause != "no-model"):
            said += f" [{listed(rules, len(rules) if in_full else _FEW_RULES)}]"
        yield said


def assumptions(report: Report) -> Iterator[str]:
    """Each once, with its targets unless it holds for all."""
    yield from report.environment.assumptions
    for text in dict.fromkeys(text for part in report.targets for text in part.assumptions):
        yield _on([part for part in report.targets if text in part.assumptions], report) + text


def _on(parts: Iterable[TargetReport], report: Report) -> str:
    names = _distinct(part.target.name for part in parts)
    return f"On {', '.join(names)}: " if len(names) < len(report.targets) else ""


def _distinct(items: Iterable[_Item]) -> list[_Item]:
    return list({repr(item): item for item in items}.values())  # a Fix can hold a dict
