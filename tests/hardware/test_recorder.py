"""The recorder and the comparison, with the CPU in a device's place."""

import subprocess
import sys

import pytest

from tests.hardware import replay
from tests.hardware.bench import imagined_bench, why_absent
from tests.hardware.expressions import DTYPES, GROUPS, MAY_NOT_MIX, PRELUDE, UNDER_AUTOCAST, Group
from tests.hardware.programs import PROGRAMS, START
from tests.hardware.record import Recorder
from tests.support.cli import ROOT
from tests.support.rehearsal import PYTHON

slow = pytest.mark.slow


def on_the_cpu(folder, *expressions):
    return Recorder(PYTHON, folder).group("cpu", "real", Group(PRELUDE, expressions))


def test_a_virtual_gpu_held_against_the_cpu_is_caught_out(tmp_path):
    recorded = on_the_cpu(tmp_path, "t(2) + cpu(2)", "t(2).cpu()", "t(2)", "1 / 0", "t(1).item()")
    recorded["outcomes"]["t(1).item()"] = {"error": "RuntimeError: no"}
    found = replay.differences(imagined_bench("a100"), tmp_path, recorded)
    assert {code: said.split(":")[0] for code, said in found.items()} == {
        "t(2) + cpu(2)": "false alarm",
        "t(2)": "the rehearsal gave ['torch.float32 on cuda'], and the device ['torch.float32 on cpu']",
        "t(1).item()": "missed",
    }


@slow
@pytest.mark.parametrize("device", ["a100", "mps"])
def test_each_group_holds_the_faults_that_it_is_listed_for(tmp_path, device):
    recorded = on_the_cpu(tmp_path, *GROUPS["mixing"].expressions, *DTYPES, *UNDER_AUTOCAST)
    found = replay.differences(imagined_bench(device), tmp_path, recorded)
    alarms = {code for code, said in found.items() if said.startswith("false alarm")}
    assert alarms & set(GROUPS["mixing"].expressions) == set(MAY_NOT_MIX)
    assert (DTYPES[0] in alarms) == (device == "mps")
    assert "'torch.float16 on" in found[UNDER_AUTOCAST[0]]


@slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_each_program_holds_the_fault_that_it_is_listed_for(tmp_path, name):
    rule, device, source = PROGRAMS[name]
    (path := tmp_path / "train.py").write_text(START + source)
    bench = imagined_bench(device)
    assert bench.errors(replay.rehearsed(bench, path, "faulty")) == {rule}


@slow
def test_another_kind_of_exception_is_a_difference(tmp_path):
    outcomes = {"1 / 0": {"error": "KeyError: 0"}, "{}[0]": {"error": "KeyError: other words"}}
    recorded = {"prelude": "", "outcomes": outcomes}
    assert list(replay.other_exceptions(imagined_bench("a100"), tmp_path, recorded)) == ["1 / 0"]


@slow
def test_a_case_that_kills_the_process_does_not_take_the_others(tmp_path):
    assert list(on_the_cpu(tmp_path, "os._exit(7)", "1 / 0", "t(2)")["outcomes"].values()) == [
        {"error": "died: exit code 7"},
        {"error": "ZeroDivisionError: division by zero"},
        {"results": ["torch.float32 on cpu"]},
    ]


@slow
def test_when_time_is_up_what_finished_is_kept(tmp_path):
    recorder = Recorder(PYTHON, tmp_path, seconds=60)
    group = Group("import time", ["1", "time.sleep(600)", "2"])
    assert recorder.group("cpu", "slow", group)["outcomes"] == {"1": {"results": [1]}}
    assert recorder.program("cpu", "late", "", ["a"])["outcomes"] == {}
    assert recorder.unfinished == ["slow", "late a"]


@slow
def test_a_group_that_cannot_start_is_named(tmp_path):
    recorder = Recorder(PYTHON, tmp_path)
    assert recorder.group("cpu", "broken", Group("1 / 0", ["1"])) == {}
    assert recorder.unfinished == ["broken (ZeroDivisionError: division by zero)"]


def test_the_recorder_needs_only_the_standard_library():
    subprocess.run(
        [sys.executable, "-S", "-c", "import tests.hardware.record"], cwd=ROOT, check=True
    )


@slow
@pytest.mark.skipif(not why_absent("cuda"), reason="this machine has a GPU")
@pytest.mark.parametrize(
    "before",
    [(), ("-m", "torchdoctor", "run", "--device", "a100", "--show-output", "--", sys.executable)],
    ids=["no GPU", "a virtual one"],
)
def test_nothing_is_written_without_a_real_device(tmp_path, before):
    words = [sys.executable, *before, "-m", "tests.hardware.record", "--folder", tmp_path]
    done = subprocess.run([*words, "--device", "cuda"], cwd=ROOT, capture_output=True, text=True)
    assert "torch cannot compute on cuda" in done.stderr
    assert ("a virtual device cannot be recorded" in done.stderr) == bool(before)
    assert not list(tmp_path.iterdir())


def test_only_a_warning_excuses_an_error_that_was_not_foreseen():
    fine, raised = {"results": ["a"]}, {"error": "no"}
    assert replay.difference(fine, raised) == "missed: no"
    assert replay.difference(raised, fine) == "false alarm: no"
    assert replay.difference(fine, {"results": ["b"]})
    pairs = ((fine, fine), (raised, raised), ({**fine, "unsure": True}, raised))
    assert not any(replay.difference(*pair) for pair in pairs)
