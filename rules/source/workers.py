"""What breaks where worker processes are spawned and not forked."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from torchdoctor.facts import Finding, Fix
from torchdoctor.facts.source import Kind, Sighting

from ._judging import Case

_NO_MORE_FORKING = Version("3.14")  # from here on Linux uses a fork server, which pickles too
_NO_WORKERS = Fix("advice", "Load data in the main process: num_workers=0")


def _spawned(case: Case, kind: Kind) -> Iterator[Sighting]:
    python = case.environment.interpreter.version
    forks = case.machine.system == "Linux" and not (python and python >= _NO_MORE_FORKING)
    usual = "fork" if forks else "spawn"
    for sighting in case.source.saw(kind):
        chosen = (sighting.details["method"], case.source.start_method, usual)
        method = next(each for each in chosen if each is not None)
        if method == "" and not forks:
            yield replace(sighting, doubt="That holds unless they are told to fork.")
        elif method not in ("", "fork"):
            yield sighting


def unpicklable(case: Case) -> Iterator[Finding]:
    for group in case.grouped(_spawned(case, "unpicklable")):
        what, sent = group[0].subject, group[0].details
        cure = (
            "Define it at the top level of a module, and bind its arguments with functools.partial"
        )
        if "main guard" in what:
            cure = "Define it at the top level, outside the main guard"
        elif "notebook" in what:
            cure = "Move it into a .py file, and import it"
        finding = Finding(
            "worker-unpicklable",
            "error",
            "derived",
            f"Workers are spawned, so they get {sent['to']}'s {sent['argument']} by pickle, and "
            f"cannot be sent {what}.",
            evidence={"path": sent["argument"], "what": what},
            fixes=(Fix("advice", cure), *[_NO_WORKERS] * (sent["to"] == "DataLoader")),
            raises=True,
        )
        yield case.located(finding, group, "sent to workers from here")


def main_guard(case: Case) -> Iterator[Finding]:
    groups = sorted(case.grouped(_spawned(case, "start")), key=lambda g: bool(case.doubt(g[0])))
    for group in groups[:1]:  # one guard cures every such line
        first = group[0]
        finding = Finding(
            "main-guard-missing",
            "error",
            "derived",
            "This line starts processes from the top level of the script. A spawned process "
            "imports the script again, and so would start them too.",
            evidence={"starts": first.subject},
            fixes=(
                Fix("advice", 'Move the work under if __name__ == "__main__":'),
                *[_NO_WORKERS] * (first.subject == "DataLoader"),
            ),
            raises=True,
        )
        yield case.located(finding, group, "they start here", first.details["top"])
