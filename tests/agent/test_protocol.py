import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.machines import machine, package
from tests.support.rehearsal import PYTHON
from torchdoctor.agent.events import Events
from torchdoctor.agent.protocol.probing import TryImport
from torchdoctor.agent.protocol.rehearsal import DeviceSpec, Rehearse
from torchdoctor.agent.protocol.tasks import Stage
from torchdoctor.collect.processes.agent_run import run_agent
from torchdoctor.collect.processes.events import EventReader
from torchdoctor.collect.recorded.snapshot import read_snapshot, write_snapshot
from torchdoctor.facts import Failure, Frame, Import, OpUse, Probe, Site, Skipped, TensorInfo, seen
from torchdoctor.rules.shared.imports import import_findings

posix_only = pytest.mark.skipif(os.name == "nt", reason="uses fork or a signal")
COMMAND = Rehearse(DeviceSpec("cpu", "cpu", "cuda"), timeout=60)


def test_events_arrive_as_they_were_sent_and_each_once(tmp_path):
    (tmp_path / "events").mkdir()
    events, reader = Events(str(tmp_path)), EventReader(tmp_path / "events", {})
    site, tensor = Site([Frame("caf\udce9.py", 3, True)]), TensorInfo("int64", (2, 3))
    sent = [
        OpUse("cat", "cat", site, {"tensors": (tensor, None), "dim": 0}, tensor),
        seen.WrongGather(site, got="4x2", used=site),
    ]
    assert [stamped.event for stamped in reader.read()] == [Stage("start")]
    for event in sent:
        events.emit(event)
    events.close()
    assert [stamped.event for stamped in reader.read()] == sent
    assert sent[1].evidence == {"got": "4x2", "expected": "", "dim": 0, "batch_dim": 1}
    assert reader.read() == []


def test_half_a_line_waits_and_a_damaged_one_is_the_tools_failure(tmp_path):
    reader = EventReader(tmp_path, {})
    with open(tmp_path / "one", "wb", buffering=0) as file:
        file.write(b'["tasks", "Stage", {"name"')
        assert reader.read() == []
        file.write(b': "build"}, 7, null]\n["tasks", "Stage", {"name": 1}, 7, null]\n')
    whole, damaged = reader.read()
    assert (whole, damaged.event.stopped) == ((Stage("build"), 7, None), "tool")


def test_events_are_stamped_with_process_and_rank(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    child = "import os, subprocess, sys; print(os.getpid()); subprocess.run([sys.executable, '-c', ''], env={**os.environ, 'RANK': '3'})"
    run = run_agent([PYTHON, "-c", child], COMMAND, 60)
    parent, ranked = run.events
    assert (parent.process, parent.rank, ranked.rank) == (int(run.last_words), None, 3)
    assert ranked.process != parent.process


@posix_only
@pytest.mark.parametrize(
    ("source", "timeout", "stopped", "ended"),
    [
        ("import os; os._exit(0)", 60, "program", "exit"),
        ("import os; os.abort()", 60, "program", "crash"),
        ("import os; os.kill(os.getpid(), 9)", 60, "tool", "killed"),
        ("import time; time.sleep(60)", 1, "timeout", "timeout"),
    ],
)
def test_a_failure_says_how_its_process_ended(tmp_path, source, timeout, stopped, ended):
    (tmp_path / "library.py").write_text(source)
    run = run_agent(PYTHON, TryImport(["library"]), timeout, {"PYTHONPATH": str(tmp_path)})
    assert (run.failure.stopped, run.failure.ended) == (stopped, ended)


def test_a_snapshot_from_before_ended_gives_the_same_findings():
    imports = (
        Import("slow", "the process timed out after 60 seconds", "slow", ended="timeout"),
        Import("native", "the process crashed with SIGSEGV", "native", ended="crash"),
    )
    made = machine(packages=(package("slow", "1"), package("native", "1")))
    made = replace(made, imports=imports, deep=True, probe=Probe(Failure("import torch", "no")))
    document = json.loads(write_snapshot(made))
    assert document["environment"]["probe"]["failure"]["site"] == {"frames": []}
    for tried in document["environment"]["imports"]:
        del tried["ended"]
    read = read_snapshot(json.dumps(document), "old.json")
    assert (read.imports, read.probe) == (imports, made.probe)
    [unfinished] = import_findings("known-bad-version", read, None)
    [crashed] = import_findings("extension-mismatch", read, None)
    assert isinstance(unfinished, Skipped) and crashed.evidence["failing"] == ["native"]


def in_a_new_python(source, folder):
    done = subprocess.run(
        [sys.executable, "-c", source], cwd=folder, capture_output=True, text=True
    )
    return done.stdout.splitlines()[-1] if done.stdout else done.stderr


def test_a_static_check_loads_no_more_of_the_protocol_than_its_facts(tmp_path):
    (tmp_path / "train.py").write_text("import torch\nx = torch.ones(3)\n")
    source = """
import atexit, runpy, sys
atexit.register(lambda: print(*sorted(n for n in sys.modules if "agent.protocol." in n)))
sys.argv = ["torchdoctor", "check", "--static", "--device", "mps", "--python", sys.executable, "train.py"]
runpy.run_module("torchdoctor", run_name="__main__")
"""
    loaded = in_a_new_python(source, tmp_path).replace("torchdoctor.agent.protocol.", "")
    assert loaded == "base observed"


def test_a_factory_is_handed_over_without_importing_torch(tmp_path):
    source = """
import sys, torchdoctor
def make():
    import torch
    return torch.nn.Linear(2, 2).double()
result = torchdoctor.check(make, device="mps")
print("torch" in sys.modules, *{finding.rule for finding in result.findings if finding.severity == "error"})
"""
    assert in_a_new_python(source, tmp_path) == "False dtype-unsupported"
