"""Runs what a real device was given on a virtual one, and says where the two differ."""

from collections import defaultdict
from dataclasses import replace

from tests.hardware.script import Script
from tests.support.commands import inside
from tests.support.rehearsal import PYTHON
from torchdoctor.collect.rehearsal.command import parse_command, rehearse_command
from torchdoctor.collect.rehearsal.options import RehearsalOptions

RECORDS = ("ops", "dtypes", "mismatches", "device_requests", "numpy_uses", "autocasts", "incidents")


def rehearsed(bench, path, *args, whole=False):
    command = parse_command([PYTHON, str(path), bench.kind, *args], None, whole)
    here = bench.environment
    (log := path.with_name("log")).mkdir(exist_ok=True)
    options = RehearsalOptions("python", allow_write=(str(log),))
    with inside(path.parent):
        return rehearse_command(here, bench.target, command, 1800, lambda _: None, options, here)


def _replayed(bench, script, handling):
    """The outcomes, and the traces of the processes that gave them."""
    traces = []

    def start(first):
        traces.append(rehearsed(bench, script.path, str(first), handling, whole=True))
        return str(traces[-1].failure)

    return script.outcomes(start), traces


def differences(bench, folder, recorded):
    """By expression, where the findings or the results are not what the device did."""
    ours = foreseen(bench, Script(folder, recorded["prelude"], recorded["outcomes"]))
    found = {code: difference(ours[code], real) for code, real in recorded["outcomes"].items()}
    return {code: said for code, said in found.items() if said}


def foreseen(bench, script):
    """By expression, what the rehearsal and the rules say that the device will do."""
    outcomes, traces = _replayed(bench, script, "escape")
    by_line = defaultdict(lambda: defaultdict(list))
    for name, record in ((n, r) for trace in traces for n in RECORDS for r in getattr(trace, n)):
        for line in {f.line for f in record.site.frames if f.file == str(script.path)}:
            by_line[line][name].append(record)
    found = {}
    for line, code in enumerate(script.expressions, script.first_line):
        own = {name: tuple(by_line[line][name]) for name in RECORDS}
        findings = bench.findings(replace(traces[0], failure=None, **own))
        found[code] = _foreseen(findings, outcomes[code])
    return found


def other_exceptions(bench, folder, recorded):
    """By expression, where a handler would catch another kind of error than on the device."""
    raised = {code: real["error"] for code, real in recorded["outcomes"].items() if "error" in real}
    outcomes, _ = _replayed(bench, Script(folder, recorded["prelude"], raised), "catch")
    return {
        code: f"the rehearsal raised {ours}, and the device {real}"
        for code, real in raised.items()
        if (ours := outcomes[code].get("error")) and ours.split(":")[0] != real.split(":")[0]
    }


def _foreseen(findings, outcome):
    """A warning, or a claim of wrong values, allows the device to raise or not."""
    found = [f for f in findings if f.location and f.severity != "note"]
    sure = [f for f in found if f.severity == "error" and f.raises]
    if sure:
        return {"error": f"{sure[0].rule}: {sure[0].message}"}
    return {**outcome, "unsure": bool(found)}


def difference(virtual, real):
    if "error" in virtual:
        return None if "error" in real else f"false alarm: {virtual['error']}"
    if "error" in real:
        return None if virtual.get("unsure") else f"missed: {real['error']}"
    if virtual["results"] != real["results"]:
        return f"the rehearsal gave {virtual['results']}, and the device {real['results']}"
    return None
