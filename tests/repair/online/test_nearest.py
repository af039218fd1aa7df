import random
import subprocess
from dataclasses import replace

import pytest

from tests.repair.online.support import USES_TORCH
from tests.support.machines import report_on
from torchdoctor.collect.targets import parse_device, parse_version
from torchdoctor.commands.request import Request
from torchdoctor.repair.online import index as reading
from torchdoctor.repair.online.nearest import with_nearest_releases
from torchdoctor.reports.json_report import render

HAS = "def gone(): ..."
HEAVY = random.Random(0).randbytes(3 * 10**6)


@pytest.fixture
def broken(patient, index):
    patient.has("top", "1.0", "from base import gone", USES_TORCH, "base")
    patient.has("base", "5.0")
    index.add("base", "5.0")
    return patient


def search(patient, seconds=60):
    """The version found, and what the finding says of the search."""
    environment = patient.environment(deep=True)
    request = Request([parse_device("cpu")], torch=parse_version("", "2.8.0", ""))
    report, found = with_nearest_releases(report_on(environment, request), seconds)
    [finding] = [f for f in report.targets[0].findings if f.severity == "error"]
    return next((str(release.version) for release in found), None), finding.fixes[0].proof


@pytest.mark.slow
def test_the_release_found_is_planned_proved_and_cures(broken, index):
    index.add("base", "4.0")
    index.add("base", "3.0", "import helper\n" + HAS, "helper>=2")
    index.add("base", "2.0", HAS)
    index.add("helper", "2.0")
    broken.has("helper", "1.0")
    assert broken.report(online=False, deep=True).plan is None
    report = broken.report(deep=True)
    assert {move.package: move.after for move in report.plan.moves} == {
        "base": "3.0",
        "helper": ">=2",
    }
    fix = report.targets[0].findings[0].fixes[0]
    assert report.plan.verified
    assert (fix.verified, fix.proof) == (True, "the wheel of base 3.0 has base.gone")
    subprocess.run(report.plan.command, shell=True, check=True, capture_output=True)
    assert broken.imports("top")


def test_releases_that_cannot_be_installed_are_passed_over(broken, index):
    index.add("base", "5.1", HAS, marks='data-yanked=""')
    index.add("base", "5.2rc1", HAS)
    index.add("base", "5.3", HAS, marks='data-requires-python="&gt;=4"')
    index.add("base", "5.4", HAS, tag="cp27-cp27m-win32")
    index.files["base-5.5-py3-none-any.whl"] = b"not a zip file"
    index.add("base", "5.6", HAS)
    assert search(broken)[0] == "5.6"


@pytest.mark.slow
def test_declared_pins_and_the_other_names_of_the_import_count(patient, index):
    patient.has("top", "1.0", "from base import gone, other", USES_TORCH, "base!=3.0")
    patient.has("base", "5.0")
    index.add("base", "4.0", HAS)
    for version in ("3.0", "2.0", "1.0"):
        index.add("base", version, "gone = other = 1")
    assert search(patient)[0] == "2.0"


@pytest.mark.slow
def test_a_lazy_modules_own_words(patient, index):
    refusal = "def __getattr__(name): raise AttributeError('That went in 5.0.')"
    patient.has("top", "1.0", "import base; base.gone", USES_TORCH, "base")
    patient.has("base", "5.0", refusal)
    index.add("base", "4.0", HAS)
    assert search(patient)[0] == "4.0"


@pytest.mark.parametrize("ranges", [True, False])
def test_wheels_are_read_in_part_where_the_index_allows_and_never_run(
    broken, index, tmp_path, ranges
):
    index.ranges = ranges
    index.add("base", "4.0", f"open({str(tmp_path / 'ran')!r}, 'w')\n{HAS}", padding=HEAVY)
    assert search(broken)[0] == "4.0"
    assert (index.sent < len(HEAVY) / 10) == ranges
    assert index.sent < len(HEAVY) * 1.1
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_the_fallback_has_a_limit(broken, index, monkeypatch):
    monkeypatch.setattr(reading, "MOST_BYTES", 10**6)
    index.ranges = False
    index.add("base", "4.0", HAS, padding=HEAVY)
    assert search(broken) == (None, "no release with base.gone was found: reading its wheels would take over 1 MB")  # fmt: skip


@pytest.mark.slow
def test_where_no_release_has_it_the_guess_is_withdrawn(patient, index):
    patient.has("timm", "0.9.16", "from huggingface_hub import gone", USES_TORCH)
    patient.has("huggingface_hub", "0.26.5")
    index.add("huggingface_hub", "0.20.3")
    assert patient.report(online=False, deep=True).plan.command
    report = patient.report(deep=True)
    assert report.plan is None
    assert "none of 1 other release of huggingface-hub" in render(report)


@pytest.mark.slow
def test_a_guess_that_resolves_is_not_called_a_cure(patient, index):
    patient.has("timm", "0.9.16", "import huggingface_hub as h; h.f()", USES_TORCH)
    patient.has("huggingface_hub", "0.26.5", "def f(): raise ValueError")
    environment = patient.environment(deep=True)
    request = Request([parse_device("cpu")], torch=parse_version("", "2.8.0", ""))
    moves = report_on(environment, request).plan.moves
    for move in moves:
        index.add(move.package.replace("-", "_"), move.after if move.after[0].isdigit() else "9999")  # fmt: skip
    report = report_on(environment, replace(request, online=True))
    assert report.plan.verified, report.plan
    [guess] = [f.fixes[0] for f in report.targets[0].findings if f.symptom_of]
    assert (guess.verified, guess.proof) == (False, "a guess from the release dates")


def test_a_name_that_the_installed_files_seem_to_have(patient, index):
    patient.has("top", "1.0", "from base import gone", USES_TORCH, "base")
    patient.has("base", "5.0", "try:\n from absent import gone\nexcept ImportError: pass")
    index.add("base", "4.0", HAS)
    found, said = search(patient)
    assert found is None
    assert "seem to have it too" in said


@pytest.mark.parametrize(("password", "found"), [("hunter22", "4.0"), ("wrong-one", None)])
@pytest.mark.slow
def test_credentials_are_used_and_never_shown(broken, index, monkeypatch, capfd, password, found):
    index.login = "alice:hunter22"
    index.add("base", "4.0", HAS)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://alice:{password}@{index.host}/t0ken/simple")
    version, said = search(broken)
    assert version == found
    assert found or f"the index http://{index.host} answered with status 401" in said
    said += "".join(capfd.readouterr())
    assert not [word for word in ("alice", password, "t0ken") if word in said]


@pytest.mark.slow
def test_an_index_that_is_down(broken, index):
    index.close()
    assert "could not be read (ConnectError)" in search(broken)[1]


@pytest.mark.slow
def test_an_index_that_never_answers(broken, index):
    index.stalls = True
    assert search(broken, seconds=1)[0] is None


@pytest.mark.slow
def test_a_folder_of_wheels_with_no_index(broken, index, tmp_path, monkeypatch):
    (tmp_path / "base-4.0-py3-none-any.whl").write_bytes(index.add("base", "4.0", HAS))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert search(broken)[0] == "4.0"
    assert index.asked == []


@pytest.mark.slow
def test_an_index_that_falters_is_asked_again(broken, index):
    index.add("base", "4.0", HAS)
    index.falters = True
    assert search(broken)[0] == "4.0"
    index.status = 503
    assert "answered with status 503" in search(broken)[1]
