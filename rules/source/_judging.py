"""Turns sightings into findings: one for each line to change, and no error from a guess."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from torchdoctor.facts import Environment, Finding, Location, Related, Target
from torchdoctor.facts.source import Sighting, Source
from torchdoctor.knowledge.machines import Machine, machine_of

_MOST_RELATED = 8
_BEHIND_A_TEST = "A test on the way here may keep the target out, and source cannot tell."


class Case(NamedTuple):
    environment: Environment
    target: Target
    source: Source

    @property
    def machine(self) -> Machine:
        return machine_of(self.environment, self.target)

    @property
    def bit(self) -> int:
        return self.machine.bit

    def doubt(self, sighting: Sighting) -> str | None:
        return sighting.doubt or (None if sighting.reach.sure & self.bit else _BEHIND_A_TEST)

    def grouped(self, sightings: Iterable[Sighting]) -> Iterator[list[Sighting]]:
        """Those that the target reaches, by their origin. The surest comes first."""
        origins: dict[tuple[int, int], list[Sighting]] = {}
        for sighting in sorted(sightings, key=lambda sighting: bool(self.doubt(sighting))):
            if sighting.reach.plausible & self.bit:
                origins.setdefault((sighting.origin, sighting.column), []).append(sighting)
        # Origins on one line share a finding only where it would read the same for each.
        groups: dict[object, list[Sighting]] = {}
        for first, *rest in origins.values():
            alike = first.origin, first.subject, self.doubt(first), str(first.details)
            groups.setdefault(alike, []).extend((first, *rest))
        return iter(groups.values())

    def located(
        self, finding: Finding, group: list[Sighting], note: str, line: int | None = None
    ) -> Finding:
        """Placed at the origin, unless another line is given."""
        first, source = group[0], self.source
        line = line or first.origin
        others = list(dict.fromkeys(each.line for each in group if each.line != line))
        evidence = dict(finding.evidence)
        if source.cells:
            evidence |= {
                "cell": source.cells[line - 1].cell,
                "cell_line": source.cells[line - 1].line,
            }
        finding = replace(
            finding,
            location=Location(source.file, self.file_line(line), source.lines[line]),
            related=tuple(
                Related(source.file, self.file_line(n), note) for n in others[:_MOST_RELATED]
            ),
            evidence=evidence,
        )
        if doubt := self.doubt(first):
            severity = "warning" if finding.severity == "error" else finding.severity
            message = f"{finding.message} {doubt}"
            return replace(finding, severity=severity, confidence="suspected", message=message)
        return finding

    def file_line(self, line: int) -> int:
        return self.source.cells[line - 1].file_line if self.source.cells else line
