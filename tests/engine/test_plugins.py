"""Third-party rules, found by entry point in a real process."""

import json
import socket
import sys

import pytest

from tests.support.cli import ROOT, blockers, check, torchdoctor

HEADER = """\
from torchdoctor.plugin import Finding, Rule
def rule(**fields):
    return Rule("house", "Summary.", "Why.", "before", "after", **fields)
"""
SOURCE_RULE = """
def check_source(source):
    finding = Finding("house", "warning", "derived", "No GELU here, please.")
    return source.findings(source.calls("torch.nn.functional.gelu"), finding)
RULES = rule(check_source=check_source, watches=lambda target: ["torch.nn.GELU"])
"""
SCRIPT = """\
import torch, torch.nn.functional as F
device = "mps" if torch.backends.mps.is_available() else "cpu"
F.gelu(torch.ones(3, device=device))
F.gelu(torch.ones(3))
F.relu(torch.ones(3, device=device))
if torch.cuda.is_available():
    F.gelu(torch.ones(3).cuda())
layer = torch.nn.GELU()
layer(torch.ones(3, device=device))
"""


@pytest.fixture
def install(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)

    def with_plugin(source):
        info = tmp_path / "site/house-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Name: house\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text("[torchdoctor.rules]\nhouse = house_rules:RULES\n")
        (info.parent / "house_rules.py").write_text(HEADER + source)
        return dict(cwd=tmp_path, env={"PYTHONPATH": str(info.parent)})

    return with_plugin


def test_a_source_check_fires_only_where_the_target_runs_the_call(install):
    where = install(SOURCE_RULE)
    report = check("script.py", "--device", "mps", "--device", "a100", **where)
    found = [(f["target"], f["rule"], f["location"]["line"]) for f in report["findings"]]
    assert found == [("mps", "house", 3), ("mps", "house", 8), ("a100", "house", 7)]
    assert "house" in report["targets"][0]["checked"]
    assert check("script.py", "--device", "mps", "--ignore", "house", **where)["findings"] == []
    assert "house" not in check("--static", **where)["targets"][0]["checked"]


@pytest.mark.parametrize(
    "fields",
    [
        "check_source=lambda source: 1 / 0",
        "check_source=lambda source: ['a text']",
        "check_source=lambda tree: []",
        "check_source=lambda source: [], watches=lambda target: 1 / 0",
    ],
)
def test_a_source_check_that_crashes_is_no_pass_and_the_others_run(install, fields):
    report = check("script.py", "--device", "mps", **install(f"RULES = rule({fields})"))
    assert report["verdict"] == "incomplete"
    assert [skip["rule"] for skip in report["skipped"] if skip["blocking"]] == ["house"]
    assert "device-hardcoded" in report["targets"][0]["checked"]


@pytest.mark.parametrize(
    "source", ["import nowhere", "RULES = ['text']", "raise SystemExit(0)", ""]
)
def test_each_way_of_not_loading_is_reported(install, source):
    report = check("script.py", "--device", "mps", **install(source))
    assert report["verdict"] == "incomplete"
    assert "house_rules:RULES did not load" in blockers(report)


@pytest.mark.parametrize(
    "words",
    [
        ["check", "--static"],
        ["check", "--env", ROOT / "examples/machine.txt"],
        ["check", "--model", ROOT / "examples/model.py", "--device", "mps"],
        ["run", "--device", "mps", "--", sys.executable, "-c", "pass"],
        ["explain", ROOT / "examples/crash.txt"],
        ["cluster", "--device", "cpu"],
    ],
    ids=lambda words: " ".join(map(str, words[:2])),
)
def test_every_report_names_a_broken_plugin_once(install, words, unused_port):
    where = install("import nowhere")
    job = dict(RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(unused_port))
    where["env"] |= job if words[0] == "cluster" else {}
    flags = ["--format", "json", "--python", sys.executable, "--fail-on", "never"]
    done = torchdoctor(words[0], *flags, *words[1:], **where)
    assert done.returncode == 3, done.stderr
    assert blockers(json.loads(done.stdout)).count("No module named 'nowhere'") == 1


@pytest.fixture
def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_an_id_of_a_broken_plugin_is_refused_with_the_reason(install):
    done = torchdoctor("check", "script.py", "--select", "house", **install("import nowhere"))
    assert done.returncode == 2
    assert "No module named 'nowhere'" in done.stderr
