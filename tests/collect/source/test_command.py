import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.cli import blockers, check, errors, make_venv, torchdoctor
from torchdoctor.collect.machine.surroundings import read_surroundings
from torchdoctor.collect.targets import parse_device
from torchdoctor.commands.check import check as command
from torchdoctor.commands.request import Request
from torchdoctor.engine.policy import Policy
from torchdoctor.knowledge import builds, table

POOLS = 'import torch\ntorch.nn.functional.max_pool3d(x.to("mps"), 2)\n'


def scan(paths, request, exclude=()):
    return command(replace(request, paths=paths, exclude=exclude), print)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """With an environment of its own, whose torch would leave a mark if it were imported."""
    _, site = make_venv(tmp_path / ".venv")
    (tmp_path / "pyproject.toml").touch()
    (site / "torch").mkdir()
    (site / "torch/__init__.py").write_text("open('imported', 'w')")
    (site / "torch/version.py").write_text("__version__ = '2.5.1+cpu'")
    (tmp_path / "pool.py").write_text(POOLS + "open('ran', 'w')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PRE_COMMIT", "1")
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    return tmp_path


def test_one_report_for_two_targets_from_the_project_s_torch(project):
    (project / "broken.py").write_text("def f(:")
    report = check(".", "--device", "mps", "--device", "a100", python=None)
    assert [(f["target"], f["rule"], f["location"]) for f in errors(report)] == [
        ("mps", "op-unsupported", {"file": "pool.py", "line": 2}),
        ("a100", "device-hardcoded", {"file": "pool.py", "line": 2}),
    ]
    assert report["targets"][0]["torch"] == "2.5.1+cpu"
    assert "broken.py" in blockers(report)
    assert report["scan"]["files_read"] == 1
    assert [failed["file"] for failed in report["scan"]["files_failed"]] == ["broken.py"]
    assert not {"imported", "ran"} & set(os.listdir())


def test_a_missing_path(project):
    done = torchdoctor("check", "nowhere.py")
    assert (done.returncode, done.stdout) == (2, "")
    assert "nowhere.py" in done.stderr


def test_no_files_pass_and_the_assumptions_are_told(project):
    next(project.glob(".venv/**/torch/version.py")).unlink()
    report = scan([], Request())
    assert (report.verdict, report.sections[0].data["files_read"]) == ("pass", 0)
    device, torch = report.environment.assumptions
    assert "--device" in device
    assert str(builds.releases()[-1]) in torch


def test_a_recorded_torch_outranks_the_installed_one(project):
    (project / "env.txt").write_text("torch==2.9.0\nnumpy==2.0.0\n")
    mps = [parse_device("mps")]
    assert scan(["pool.py"], Request(mps)).verdict == "fail"
    assert scan(["pool.py"], Request(mps, recorded="env.txt")).verdict == "pass"
    assert scan(["pool.py"], Request(mps), exclude=["p*.py"]).verdict == "pass"


def test_a_torch_on_a_path_file_is_found(project):
    torch = next(project.glob(".venv/**/torch"))
    (project / "elsewhere").mkdir()
    torch.rename(project / "elsewhere/torch")
    (torch.parent / "extra.pth").write_text(str(project / "elsewhere"))
    assert read_surroundings(None, with_gpus=False).torch.version == "2.5.1+cpu"


def test_a_clean_scan_imports_nothing_heavy(project):
    (project / "clean.py").write_text("import torch\nok = torch.cuda.is_available()")
    code = (
        "import sys, json; from torchdoctor.commands.request import Request;"
        "from torchdoctor.collect.targets import parse_device; before = set(sys.modules);"
        "from torchdoctor.commands.check import check;"
        "check(Request([parse_device('mps')], paths=['clean.py']), print);"
        "print(json.dumps([*set(sys.modules) - before]))"
    )
    loaded = set(json.loads(subprocess.check_output([sys.executable, "-c", code])))
    assert not loaded & {"torch", "libcst", "rich", "psutil", "yaml", "torchdoctor.rules.signs"}


@pytest.mark.slow
def test_the_listed_calls_are_refused_by_a_torch_without_the_device():
    import torch

    if torch.version.cuda or torch.backends.mps.is_built():
        pytest.skip("needs a build for the CPU alone")
    probe = os.path.join(os.path.dirname(__file__), "../../../tools/device_calls_probe.py")
    refuses = json.loads(subprocess.check_output([sys.executable, probe]))["refuses"]
    listed = {*table("device_calls")["needs"], *table("device_calls")["needs_the_build"]}
    assert all(refuses.get(name, True) for name in listed)
    assert "torch.cuda.synchronize" in listed


@pytest.mark.slow
@pytest.mark.parametrize("package", ["lightning", "accelerate"])
def test_a_portable_library_has_no_error_on_a_gpu(package):
    from importlib.util import find_spec

    folder = os.path.dirname(find_spec(package).origin)
    assert scan([folder], Request([parse_device("a100")])).verdict == "pass"


def test_a_check_that_checked_nothing_is_incomplete(project):
    (project / "empty").mkdir()
    (project / "clean.py").touch()
    mps = Request([parse_device("mps")])
    assert scan(["empty"], mps).verdict == "incomplete"
    assert scan(["."], mps, exclude=["*.py"]).verdict == "incomplete"
    assert scan(["empty", "clean.py"], mps).verdict == "pass"
    for rules, verdict in (("driver-too-old", "incomplete"), ("driver-too-old op-limit", "pass")):
        chosen = replace(mps, policy=Policy(frozenset(rules.split())))
        assert scan(["clean.py"], chosen).verdict == verdict
    both = replace(chosen, devices=[parse_device("a100"), *mps.devices])
    assert scan(["clean.py"], both).verdict == "pass"
