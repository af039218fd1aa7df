"""A file as one target would run it: one finding for each line to change, and no sure guess."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from .finding import Finding, Location, Related
from .lines import MOST_RELATED, grouped
from .source import Kind, Sighting, Source

_BEHIND_A_TEST = "A test on the way here may keep the target out, and source cannot tell."


class Scanned(NamedTuple):
    """What a rule's `check_source` gets as `source`."""

    whole: Source
    system: str  # that the target runs
    machine: int  # its bits in a sighting's reach
    spelling: Callable[[str], str]  # one for a layer and its function

    def saw(self, kind: Kind) -> list[Sighting]:
        """Those that the target reaches, each with its doubt."""
        reached = [seen for seen in self.whole.saw(kind) if seen.reach.plausible & self.machine]
        return [
            s if s.reach.sure & self.machine else replace(s, doubt=s.doubt or _BEHIND_A_TEST)
            for s in reached
        ]

    def calls(self, name: str) -> list[Sighting]:
        """Of a watched function or layer, on a tensor that may be on the accelerator."""
        wanted = self.spelling(name)
        return [seen for seen in self.saw("call") if self.spelling(seen.subject) == wanted]

    def findings(
        self,
        sightings: Iterable[Sighting],
        build: Finding | Callable[[Sighting], Finding],
        note: str = "used here",
    ) -> Iterator[Finding]:
        """One for each line that these stem from, built from the surest. A doubt makes a guess."""
        surest_first = sorted(sightings, key=lambda seen: bool(seen.doubt))
        origins = grouped(surest_first, lambda seen: (seen.origin, seen.column))
        # Origins on one line share a finding only where it would read the same for each.
        for alike in grouped(
            origins, lambda g: (g[0].origin, g[0].subject, g[0].doubt, str(g[0].details))
        ):
            first, *_ = group = [seen for origin in alike for seen in origin]
            finding = self._placed(build(first) if callable(build) else build, group, note)
            if finding.confidence == "observed":  # nothing was run
                finding = replace(finding, confidence="derived")
            yield finding.adding(first.doubt).doubted() if first.doubt else finding

    def _placed(self, finding: Finding, group: list[Sighting], note: str) -> Finding:
        source, line = self.whole, group[0].origin
        others = dict.fromkeys(source.place_of(s) for s in group if s.file or s.line != line)
        callers = dict.fromkeys(s.caller for s in group if s.caller and s.caller not in others)
        related = (
            *(Related(*other, note, "used") for other in others),
            *(Related(*caller, "called from here", "caller") for caller in callers),
        )
        if source.cells:
            finding = finding.adding(
                cell=source.cells[line - 1].cell, cell_line=source.cells[line - 1].line
            )
        location = Location(source.file, source.file_line(line), source.lines[line])
        return replace(finding, location=location, related=related[:MOST_RELATED])
