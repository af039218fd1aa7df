from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.advice.general import NO_WORKERS
from torchdoctor.facts import Environment, Finding, Frame, Rule, Site, Trace, seen
from torchdoctor.facts.finding import worst_first
from torchdoctor.facts.lines import located, made, used
from torchdoctor.facts.scanned import Scanned
from torchdoctor.facts.source import Sighting
from torchdoctor.rules.shared.findings import error
from torchdoctor.rules.shared.spawning import spawned

ID = "main-guard-missing"


def _check(trace: Trace) -> Iterator[Finding]:
    for incident in trace.saw(seen.MainGuard)[:1]:  # one guard cures every such line
        yield located(
            replace(unguarded(), evidence=incident.evidence),
            made(Site((Frame(*incident.line, user=True),)), "runs on import"),
            made(incident.made, "the loader is made here"),
            used(incident.site, "they start here"),
        )


def _check_source(environment: Environment, source: Scanned) -> list[Finding]:
    def finding(start: Sighting) -> Finding:
        return replace(unguarded(starts=start.subject), evidence={"starts": start.subject})

    starts = (replace(s, origin=s.details["top"]) for s in spawned(environment, source, "start"))
    return list(worst_first(source.findings(starts, finding, "they start here"))[:1])


def unguarded(subject: str = "This line", starts: str = "DataLoader") -> Finding:
    """`starts` is what makes the processes."""
    return error(
        ID,
        f"{subject} starts processes from the top level of the script. A spawned process "
        "imports the script again, and so would start them too.",
        'Move the work under if __name__ == "__main__":',
        NO_WORKERS if starts == "DataLoader" else None,
    )


RULE = Rule(
    ID,
    "A script starts workers without a main guard, and the target spawns them.",
    why='On macOS and Windows it stops with "An attempt has been made to start a new process '
    'before the current process has finished its bootstrapping phase".',
    before="for batch in DataLoader(data, num_workers=2):\n    ...",
    after='if __name__ == "__main__":\n    for batch in DataLoader(data, '
    "num_workers=2):\n        ...",
    check=_check,
    check_source=_check_source,
    patcher="torchdoctor.rules.patches.workers:add_main_guard",
    needs_command=True,
)
