"""Sweeps torch's OpInfo entries over the virtual device, and scores the MPS tables.

    python -m tools.opinfo_sweep [--python PATH] [--against OLDER_PYTHON]

The score compares the rules' errors for each entry's forward pass with UNIMPLEMENTED_XFAILLIST
in torch/testing/_internal/common_mps.py, for each release that ships that file.
With --against, it compares the errors foreseen for that interpreter's torch with those that its
own trace gives.
"""

import argparse
import ast
import itertools
import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from tools.wheels import mac_wheels
from torchdoctor.agent.protocol.rehearsal import Rehearse
from torchdoctor.agent.protocol.tasks import Stage
from torchdoctor.collect.processes.agent_run import AgentRun
from torchdoctor.collect.processes.events import EventReader
from torchdoctor.collect.processes.watch import Ending
from torchdoctor.collect.rehearsal.traces import read_trace
from torchdoctor.engine.inputs import Facts
from torchdoctor.engine.judge import judge
from torchdoctor.engine.plugins import load_rules
from torchdoctor.facts import Environment, Interpreter, Platform, Target, TorchBuild, Trace
from torchdoctor.knowledge.backends import ACCELERATORS, backend_of

COMMON_MPS = "torch/testing/_internal/common_mps.py"
SAMPLES = 150


@dataclass(frozen=True)
class Entry:
    name: str
    trace: Trace
    dtype: str | None
    error: str | None
    lost_tags: int


def sweep(kind: str, python: str = sys.executable, samples: int = SAMPLES) -> list[Entry]:
    script = Path(__file__).with_name("opinfo_trace.py")
    ask = [python, "-c", "import torch; print(torch.__version__)"]
    version = subprocess.check_output(ask, text=True).strip()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "events").mkdir()
        Path(folder, "request").write_bytes(pickle.dumps(request_on(kind), protocol=4))
        subprocess.run([python, str(script), folder, str(samples)], check=True, cwd=folder)
        results = json.loads(Path(folder, "results").read_text())
        return [
            Entry(
                result["name"],
                trace_in(Path(folder, str(number)), version),
                result.get("dtype"),
                result.get("error"),
                result.get("lost", 0),
            )
            for number, result in enumerate(results)
        ]


def request_on(kind: str) -> Rehearse:
    """For a virtual device of this kind, with no release of torch in mind."""
    spec = backend_of(kind).spec(Target(kind, kind, True, None))
    return Rehearse(replace(spec, accelerators=ACCELERATORS), timeout=0)


def trace_in(folder: Path, version: str) -> Trace:
    """From the first forward pass on: what comes before only makes the samples."""
    events = EventReader(folder / "events", {}).read()
    started = list(itertools.dropwhile(lambda seen: seen.event != Stage("forward"), events))
    return read_trace(AgentRun(started, Ending(0, ""), finished=True), version)


def errors_on_mps(trace: Trace, release: str, backward: bool = False) -> list[str]:
    environment = Environment(Interpreter("python", Version("3.12")), Platform("Linux", "x86_64"))
    target = Target("mps", "mps", True, TorchBuild(release, installed=False))
    ops = tuple(op for op in trace.ops if backward or op.phase == "forward")
    report = judge(RULES, Facts(environment, target, replace(trace, ops=ops)))
    crashed = [skip.reason for skip in report.skipped if skip.blocking]
    assert not crashed, crashed
    errors = [
        finding for finding in report.findings if finding.severity == "error" and finding.raises
    ]
    return [finding.evidence.get("limit") or finding.evidence["op"] for finding in errors]


RULES = [rule for rule in load_rules()[0] if rule.id.startswith(("op-", "dtype-"))]


def unimplemented(common_mps: str) -> dict[str, str]:
    """torch's list: each entry's name, and the source text of its dtypes ("None" for all)."""
    for node in ast.walk(ast.parse(common_mps)):
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Dict):
            name = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if getattr(name, "id", "") == "UNIMPLEMENTED_XFAILLIST":
                pairs = zip(node.value.keys, node.value.values, strict=True)
                # The `else` of a macOS test is the newest macOS, which the virtual Mac has.
                return {
                    ast.literal_eval(key): ast.unparse(getattr(value, "orelse", value))
                    for key, value in pairs
                    if key
                }
    raise LookupError("UNIMPLEMENTED_XFAILLIST is not in common_mps.py")


def compare(
    entries: list[Entry], release: str, common_mps: str
) -> tuple[set[str], dict[str, list[str]]]:
    """The entries on torch's list, and those that the rules flag, with their reasons."""
    listed = unimplemented(common_mps)
    traced = [entry for entry in entries if entry.trace.ops or entry.trace.dtypes]
    theirs = {
        entry.name
        for entry in traced
        if entry.name in listed
        and (listed[entry.name] == "None" or (entry.dtype or "torch.float32") in listed[entry.name])
    }
    ours = {entry.name: found for entry in traced if (found := errors_on_mps(entry.trace, release))}
    return theirs, ours


def foresight(entries: list[Entry], older: list[Entry]) -> tuple[list[str], list[str]]:
    """Missing ops of an older release, judged from a newer one's trace: false alarms, misses."""
    release, own = older[0].trace.torch, {entry.name: entry for entry in older if not entry.error}

    def missing(found: Iterable[Entry]) -> set[str]:
        return {
            f"{entry.name}: {error.partition('.')[0]}{' with backward' * backward}"
            for entry in found
            for backward in (False, True)
            for error in errors_on_mps(entry.trace, release, backward)
            if error.startswith("aten::")
        }

    shared = [entry for entry in entries if entry.name in own]
    foreseen, real = missing(shared), missing(own[entry.name] for entry in shared)
    return sorted(foreseen - real), sorted(real - foreseen)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--python", default=sys.executable)
    cli.add_argument("--against", metavar="OLDER_PYTHON")
    options = cli.parse_args()
    if options.against:
        older = sweep("mps", options.against)
        false_alarms, missed = foresight(sweep("mps", options.python), older)
        print(f"{len(older)} entries\nfalse alarms: {false_alarms}\nmissed: {missed}")
        return
    for kind in ("cuda", "mps"):
        entries = sweep(kind, options.python)
        print(f"{kind}: {len(entries)} entries")
        print("  mismatches:", [e.name for e in entries if e.trace.mismatches])
        print("  results on the CPU:", [e.name for e in entries if e.lost_tags])
        print("  stopped:", *(f"\n    {e.name}: {e.error}" for e in entries if e.error))
    agreed = flagged = listed = 0
    for wheel in mac_wheels().values():
        with wheel.open_remote() as archive:
            if COMMON_MPS not in archive.namelist():
                continue
            theirs, ours = compare(entries, str(wheel.version), archive.read(COMMON_MPS).decode())
        both = theirs & set(ours)
        agreed, flagged, listed = agreed + len(both), flagged + len(ours), listed + len(theirs)
        print(f"{wheel.version}: {len(both)} agreed")
        print("  only ours:", {name: ours[name][0] for name in sorted(set(ours) - theirs)})
        print("  only torch's:", sorted(theirs - both))
    print(f"precision {agreed}/{flagged} = {agreed / flagged:.1%}")
    print(f"recall {agreed}/{listed} = {agreed / listed:.1%}")


if __name__ == "__main__":
    main()
