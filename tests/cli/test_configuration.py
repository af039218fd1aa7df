import json
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli import ROOT, check, errors, torchdoctor, write_model
from tests.support.machines import RULES, machine
from tests.support.rehearsal import target_for
from torchdoctor.base.errors import UsageError
from torchdoctor.cli.app import parse
from torchdoctor.engine.baseline import Baseline, read_baseline
from torchdoctor.engine.policy import Policy
from torchdoctor.facts import Finding, Fix, Location, Report, Skipped, TargetReport

BAD = "import torch\nx = torch.ones(2).cuda()\n"


@pytest.fixture
def settings(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "src").mkdir()

    def read(table, words="check", folder="."):
        (tmp_path / "pyproject.toml").write_text(f"[tool.torchdoctor]\n{table}")
        monkeypatch.chdir(tmp_path / folder)
        return parse(words.split())

    return read


def test_flags_win_and_the_rest_is_filled(settings):
    found = settings(
        'device = ["mps", "t4"]\nfail-on = "warning"\ntimeout = 9', "check --device cpu"
    )
    assert (found.device, found.fail_on, found.timeout, found.format) == (
        ["cpu"],
        "warning",
        9,
        "text",
    )


def test_a_key_reaches_only_the_commands_that_have_its_flag(settings):
    table = 'verbose = true\nsteps = 3\noutput = "r.json"\nmodels = ["a.py"]'
    run, snapshot = settings(table, "run -- true"), settings(table, "snapshot")
    assert (run.verbose, run.steps, run.output, run.models) == (True, 3, "r.json", [])
    assert (snapshot.verbose, snapshot.steps, snapshot.output) == (False, None, None)


def test_paths_start_at_the_configuration(settings):
    table = 'model = "net.py:Net"\ninit = ["@a.toml", "b=@b.yaml", "c=1"]\npython = "python3"\nbaseline = "b.json"'
    found = settings(table, folder="src")
    given = [
        path.replace("\\", "/") for path in (found.model, *found.init, found.python, found.baseline)
    ]
    assert given == ["../net.py:Net", "@../a.toml", "b=@../b.yaml", "c=1", "python3", "../b.json"]


@pytest.mark.parametrize(
    ("words", "model", "init", "others"),
    [
        ("check", "a.py", ["n=1"], 1),
        ("check --model a.py", "a.py", ["n=1"], 0),
        ("check --model c.py", "c.py", [], 0),
        ("check --static", None, [], 0),
        ("check x.py --device mps y.py", None, [], 0),
        ("check --no-config", None, [], 0),
    ],
)
def test_which_models_are_rehearsed(settings, words, model, init, others):
    found = settings('model = "a.py"\ninit = ["n=1"]\nmodels = ["b.py"]', words)
    assert (found.model, found.init, len(found.models)) == (model, init, others)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('devices = "mps"', "Did you mean 'device'"),
        ('fail_on = "never"', "Did you mean 'fail-on'"),
        ("torch = 2.5", "torch must be a string"),
        ('local = "yes"', "true or false"),
        ("timeout = true", "must be a number"),
        ('format = "xml"', "must be one of text"),
        ('severity = {op-limit = "fatal"}', "one of error"),
        ('[[tool.torchdoctor.models]]\nmodel = "a"\ninputs = []', "Did you mean 'input'"),
        ("[[tool.torchdoctor.models]]\ninit = []", "needs the key 'model'"),
        ("device = [1]", r"device must be a list of strings, and is \[1\]"),
        ("steps = 2.5", "steps must be an integer, and is 2.5"),
        ('guard = "on"', "guard must be one of kernel, python, off, and is 'on'"),
        ('models = {model = "a"}', "models must be a list"),
        ("models = [3]", "expected a table, and found 3"),
        ("write-baseline = true", "unknown key 'write-baseline'"),
        ("paths = []", "unknown key 'paths'"),
        ("device = [", "not valid TOML"),
    ],
)
def test_a_slip_is_named(settings, table, words):
    with pytest.raises(UsageError, match=words):
        settings(table)


def test_another_tools_broken_file_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text("[project\ndependencies = ['torchdoctor']")
    monkeypatch.chdir(tmp_path)
    assert parse(["check"]).device == []


def finding(code="x.cuda()", line=1, rule="device-hardcoded", **more):
    found = Finding(
        rule, "error", "observed", "", Location("a.py", line, code), fixes=(Fix("advice", ""),)
    )
    return replace(found, **more)


def report(*findings, skipped=(), device="mps"):
    part = TargetReport(target_for(device), None, findings, skipped, [rule.id for rule in RULES])
    return Report(machine(), (part,), rules=RULES)


def left(policy, *findings):
    return [(f.severity, f.rule) for f in policy.applied_to(report(*findings)).targets[0].findings]


@pytest.mark.parametrize(
    ("comment", "hides"),
    [
        ("# torchdoctor: ignore[device-hardcoded]", True),
        ("# noqa  #torchdoctor:ignore[op-limit, device-hardcoded] why", True),
        ("# torchdoctor: ignore[op-limit]", False),
        ("# torchdoctor: ignore[device]", False),
        ("# ignore[device-hardcoded]", False),
    ],
)
def test_a_line_opts_out_of_the_rules_that_it_names(comment, hides):
    assert (left(Policy(), finding(f"x.cuda()  {comment}")) == []) == hides


def test_select_ignore_and_severity():
    both = finding(), finding(rule="op-limit")
    assert left(Policy(select=frozenset({"op-limit"})), *both) == [("error", "op-limit")]
    assert left(Policy(ignore=frozenset({"op-limit"})), *both) == [("error", "device-hardcoded")]
    assert left(Policy(severity={"device-hardcoded": "note"}), *both) == [
        ("error", "op-limit"),
        ("note", "device-hardcoded"),
    ]
    guess = finding(severity="note", confidence="suspected")
    assert left(Policy(severity={guess.rule: "error"}), guess) == [("warning", guess.rule)]


def test_a_rule_that_is_off_is_not_called_checked_and_hides_no_other_gap():
    gaps = tuple(
        Skipped(rule, "The model could not be built.", blocking=True)
        for rule in ("op-limit", "op-unsupported")
    )
    [part] = Policy(ignore=frozenset({"op-limit"})).applied_to(report(skipped=gaps)).targets
    assert (part.verdict, "op-limit" in part.checked) == ("incomplete", False)
    assert "Turned off" in {skip.rule: skip.reason for skip in part.skipped}["op-limit"]


@given(
    st.lists(st.sampled_from(["a.cuda()", "b.cuda()"])),
    st.sampled_from(["a.cuda()", "c.cuda()"]),
    st.integers(0, 99),
)
def test_a_baseline_hides_what_it_was_made_of_and_nothing_more(old, new, shift):
    baseline = Baseline(ROOT / "baseline.json", "scan").renewed(report(*map(finding, old)), ["."])
    moved = [finding(code, line + shift) for line, code in enumerate(old, 1)]
    assert left(Policy(baseline=baseline), *moved) == []
    assert len(left(Policy(baseline=baseline), *moved, finding(new))) == 1


def test_a_baseline_knows_an_accent_in_either_form(tmp_path):
    apart, joined = finding("cafe\u0301.cuda()"), finding("caf\u00e9.cuda()")
    text = Baseline(tmp_path / "b.json", "scan").renewed(report(joined), ["."]).text()
    (tmp_path / "b.json").write_text(text.replace("\\u00e9", "e\\u0301"))
    baseline = read_baseline(str(tmp_path / "b.json"), "scan", False)
    assert left(Policy(baseline=baseline), apart) == left(Policy(baseline=baseline), joined) == []


def test_writing_a_baseline_keeps_what_was_not_checked():
    first = Baseline(ROOT / "baseline.json", "scan").renewed(report(finding()), ["."])
    assert first.renewed(report(), ["."]).entries == ()
    assert first.renewed(report(), ["b.py"]).entries == first.entries
    assert first.renewed(report(device="t4"), ["."]).entries == first.entries
    assert replace(first, found_by="run").renewed(report(), []).entries == first.entries


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"torchdoctor_baseline": 2, "findings": 0}', "newer torchdoctor"),
        ('{"torchdoctor_baseline": true, "findings": []}', "torchdoctor_baseline"),
        ('{"torchdoctor_baseline": 1}', "missing required field `findings`"),
        ('{"torchdoctor_baseline": 1, "findings": [{"rule": 3}]}', r"`int`.*findings\[0\].rule"),
        ("[]", "is not a baseline"),
    ],
)
def test_a_slip_in_a_baseline_is_named(tmp_path, text, words):
    (tmp_path / "b.json").write_text(text)
    with pytest.raises(UsageError, match=words):
        read_baseline(str(tmp_path / "b.json"), "scan", False)


def test_an_old_project_fails_only_on_what_is_new(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        '[tool.torchdoctor]\ndevice = "mps"\nbaseline = "known.json"'
    )
    (old := tmp_path / "old.py").write_text(BAD)
    assert "--write-baseline" in torchdoctor("check", ".", cwd=tmp_path).stderr
    assert torchdoctor("check", ".", "--write-baseline", cwd=tmp_path).returncode == 0
    old.write_text(
        f"# moved\n{BAD}y = x.cuda()\nz = x.cuda()  # torchdoctor: ignore[device-hardcoded]"
    )
    found = check(".", "--also", "junit=report.xml", cwd=tmp_path)
    assert [error["location"]["line"] for error in errors(found)] == [4]
    assert sorted(hidden["by"] for hidden in found["suppressed"]) == ["baseline", "comment"]
    assert "device-hardcoded" in (tmp_path / "report.xml").read_text()


def test_a_file_that_is_no_baseline_is_not_overwritten(tmp_path):
    (other := tmp_path / "package.json").write_text('{"name": "mine"}')
    done = torchdoctor("check", "--static", "--baseline", other, "--write-baseline", cwd=tmp_path)
    assert (done.returncode, json.loads(other.read_text())) == (2, {"name": "mine"})


@pytest.mark.slow
def test_several_models_give_one_verdict_and_none_hides_another(tmp_path):
    write_model(tmp_path, "model = nn.Linear(2, 2)", "good.py")
    write_model(tmp_path, "model = nn.Linear(2, 2).double()", "bad.py")
    write_model(tmp_path, "import absent", "broken.py")

    def checked(*models):
        table = f"[tool.torchdoctor]\ndevice = 'mps'\npython = '{sys.executable}'\nmodels = {list(models)}"
        (tmp_path / "pyproject.toml").write_text(table)
        return check(python=None, cwd=tmp_path)

    found = checked("good.py", "bad.py")
    assert [error["location"]["file"] for error in errors(found)] == ["bad.py"]
    assert (len(found["targets"]), len(found["models"])) == (1, 2)
    assert checked("good.py", "broken.py")["verdict"] == "incomplete"
