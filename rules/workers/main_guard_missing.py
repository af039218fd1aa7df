from collections.abc import Iterator

from torchdoctor.facts import Finding, Frame, Rule, Site, Trace, seen
from torchdoctor.rules.shared.findings import located, observed_error

from .worker_unpicklable import NO_WORKERS

ID = "main-guard-missing"


def check(trace: Trace) -> Iterator[Finding]:
    for incident in trace.saw(seen.MainGuard)[:1]:  # one guard cures every such line
        file, line = incident.line
        finding = observed_error(
            ID,
            "This line starts processes from the top level of the script. A spawned process "
            "imports the script again, and so would start them too.",
            incident,
            'Move the work under if __name__ == "__main__":',
            NO_WORKERS,
        )
        top = Site((Frame(file, line, user=True),))
        steps = (
            (top, "runs on import"),
            (incident.made, "the loader is made here"),
            (incident.site, "they start here"),
        )
        yield located(finding, *steps)


RULE = Rule(
    ID,
    "A script starts workers without a main guard, and the target spawns them.",
    why='On macOS and Windows it stops with "An attempt has been made to start a new process '
    'before the current process has finished its bootstrapping phase".',
    before="for batch in DataLoader(data, num_workers=2):\n    ...",
    after='if __name__ == "__main__":\n    for batch in DataLoader(data, '
    "num_workers=2):\n        ...",
    check=check,
    needs_command=True,
)
