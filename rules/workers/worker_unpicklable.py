from collections.abc import Iterator

from torchdoctor.facts import Finding, Rule, Trace, seen
from torchdoctor.rules.shared.findings import distinct, located, observed_error

ID = "worker-unpicklable"
NO_WORKERS = "Load data in the main process: num_workers=0, or the program's flag for it"


def check(trace: Trace) -> Iterator[Finding]:
    for incident in distinct(trace.saw(seen.Unpicklable), by_cause=True):
        verb = "pickled" if incident.way == "dumps" else "unpickled"
        message = (
            f"Workers are spawned, so they get their data by pickle, and {incident.path} "
            f"({incident.what}) cannot be {verb}: {incident.error}"
        )
        finding = observed_error(ID, message, incident, _cure(incident), NO_WORKERS)
        yield located(
            finding,
            (incident.made, "the cause is here"),
            (incident.site, "sent to workers from here"),
        )


def _cure(incident: "seen.Unpicklable") -> str:
    what, error = incident.what, incident.error
    if "main guard" in error:
        return "Define it at the top level, outside the main guard"
    if "<locals>" in what or "lambda" in what:
        return (
            "Define it at the top level of a module, and bind its arguments with functools.partial"
        )
    if error.startswith(("KeyError", "RecursionError")):
        return (
            "Have its __getattr__ read self.__dict__, and raise AttributeError for a name that it "
            "lacks. pickle asks for names such as __getstate__, even before __init__ has run"
        )
    return (
        "Open it in the worker, at first use or in worker_init_fn, or leave it out in __getstate__"
    )


RULE = Rule(
    ID,
    "Something that a spawned worker needs cannot be pickled.",
    why="Linux forks its workers, which inherit everything. macOS and Windows spawn them, and send "
    "the data set, collate_fn and worker_init_fn by pickle. Both directions are tried, and the "
    "attribute that fails is named.",
    before="DataLoader(data, num_workers=2, collate_fn=lambda batch: pad(batch, 64))",
    after="DataLoader(data, num_workers=2, collate_fn=partial(pad, length=64))",
    check=check,
    needs_command=True,
)
