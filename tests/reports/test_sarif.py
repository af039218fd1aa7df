import json
import linecache
from dataclasses import replace

import pytest

from tests.reports.readers import sarif_message, sarif_place, sarif_run
from tests.reports.samples import finding, part, report
from tests.support.machines import RULES, machine
from torchdoctor.facts import Related, Skipped
from torchdoctor.reports import sarif_report

pytestmark = pytest.mark.usefixtures("project")


def run_of(*findings, environment=None, **more):
    return sarif_run(sarif_report.render(report(part(*findings, **more), environment=environment)))


def places(run):
    return [sarif_place(result["locations"][0]) for result in run["results"]]


def test_every_rule_has_what_code_scanning_requires():
    run = run_of(finding(), finding(rule="no-such-rule", severity="note"))
    described = run["tool"]["driver"]["rules"]
    assert [rule["id"] for rule in described] == [*(rule.id for rule in RULES), "no-such-rule"]
    assert described[0]["shortDescription"]["text"] == RULES[0].summary
    for rule in described:
        assert rule["help"]["text"]
        for key in ("shortDescription", "fullDescription"):
            assert 0 < len(rule[key]["text"]) <= 1024
    assert [(described[r["ruleIndex"]]["id"], r["ruleId"], r["level"]) for r in run["results"]] == [
        ("device-mismatch", "device-mismatch", "error"),
        ("no-such-rule", "no-such-rule", "note"),
    ]


def test_paths_start_at_the_root_of_the_repository(project, monkeypatch):
    (project / "src").mkdir()
    (project / "link").symlink_to("src")
    monkeypatch.chdir(project / "src")
    files = {
        "a b#é%.py": "src/a%20b%23%C3%A9%25.py",
        str(project / "top.py"): "top.py",
        "../link/net.py": "src/net.py",
        "latin\udce9.py": "src/latin%E9.py",
        "/opt/else where.py": "file:///opt/else%20where.py",
        "D:\\src\\net.py": "file:///D:/src/net.py",
        "/home/someone/net.py": "~/net.py",
    }
    run = run_of(*(finding(at=(file, 0)) for file in files))
    assert places(run) == [(uri, 1) for uri in files.values()]


def test_the_root_is_the_workspace_and_not_a_submodule(project, monkeypatch):
    (project / "vendor").mkdir()
    (project / "vendor/.git").write_text("gitdir: ../.git/modules/vendor")
    monkeypatch.chdir(project / "vendor")
    for workspace, uri in ((project, "vendor/net.py"), (project.parent, "net.py")):
        monkeypatch.setenv("GITHUB_WORKSPACE", str(workspace))
        assert places(run_of(finding(at=("net.py", 3)))) == [(uri, 3)]


def test_a_fault_in_a_library_is_shown_on_the_project_s_line():
    library = ".venv/lib/site-packages/thop/profile.py"
    run = run_of(finding(at=(library, 9), related=(Related("train.py", 40, "called here"),)))
    [result] = run["results"]
    assert places(run) == [("train.py", 40)]
    assert [sarif_place(line) for line in result["relatedLocations"]] == [
        (library, 9),
        ("train.py", 40),
    ]
    assert sarif_message(result["message"])[1] == [
        str(line["id"]) for line in result["relatedLocations"]
    ]


def test_a_finding_with_no_line_goes_where_its_package_is_named(project):
    found = [finding(name, packages=(name,)) for name in ("flash-attn", "numpy", "peft")]
    assert places(run_of(*found)) == [("pyproject.toml", 1)] * 3
    (project / "requirements.txt").write_text("# numpy\nnumpydoc\ntorch==2.1\nFlash_Attn>=2\n")
    (project / "pyproject.toml").write_text('[project]\ndependencies = ["numpy<2"]\n')
    assert places(run_of(*found)) == [
        ("requirements.txt", 4),
        ("pyproject.toml", 2),
        ("requirements.txt", 3),
    ]
    (project / "gpu.txt").write_text("\nflash-attn\n")
    assert places(run_of(found[0], environment=machine(source="gpu.txt"))) == [("gpu.txt", 2)]


def test_fingerprints_outlast_moves_and_upgrades_and_tell_findings_apart(project):
    def fingerprints(padding, version):
        (project / "net.py").write_text(padding + "x.cuda()\nx.cuda()\ny.cuda()\n")
        linecache.clearcache()
        first = padding.count("\n") + 1
        found = [finding(f"In {version}.", at=("net.py", first + n)) for n in range(3)]
        found += [finding(f"{name} {version} is too old.") for name in ("The driver", "macOS")]
        return [
            result["partialFingerprints"]["torchdoctor/v1"] for result in run_of(*found)["results"]
        ]

    before = fingerprints("", "2.1")
    assert fingerprints("import os\n\n    ", "2.13") == before
    assert len(set(before)) == 5


@pytest.mark.parametrize("blocking", [True, False])
def test_what_was_not_checked_is_a_notification(blocking):
    skipped = [
        Skipped("op-limit", "It crashed.", blocking),
        Skipped("x", "Not here.", applies=False),
    ]
    [invocation] = run_of(finding(), skipped=skipped)["invocations"]
    gap, _ = invocation["toolExecutionNotifications"]
    assert invocation["executionSuccessful"] is not blocking
    assert gap["level"] == ("error" if blocking else "note")
    assert gap["message"]["text"] == "Not checked: It crashed. \\[op-limit\\]"


def test_past_github_s_limit_the_mildest_results_go_and_are_counted(monkeypatch):
    monkeypatch.setattr(sarif_report, "_MOST_RESULTS", 2)
    note = finding(severity="note")
    run = run_of(note, replace(note, message="Another."), finding("Worst."))
    assert [result["level"] for result in run["results"]] == ["error", "note"]
    assert "1 more findings are left out" in json.dumps(run["invocations"])
