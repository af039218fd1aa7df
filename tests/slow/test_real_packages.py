"""The reports that the project starts from, on the packages that they name."""

import os
import shutil

import pytest
from unearth import PackageFinder

from tests.support.cli import ROOT, blockers, check, errors, make_venv, run
from tests.support.installs import install, scratch_environment

pytestmark = pytest.mark.slow
WEAVER = (
    *("--model", "weaver.nn.model.ParticleTransformer", "--device", "mps"),
    *("--init", "input_dim=5", "--init", "num_classes=2"),
    *("--input", "x=4x5x8", "--input", "mask=4x1x8"),
)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    pins = """numpy<2 transformers==4.42.3 accelerate==0.32.1 ont-remora==3.2.0 thop gliner==0.2.7
    pod5<0.3.20 setuptools<80 uproot<5.2 awkward awkward0 vector lz4 xxhash scikit-learn mappy
    ont-fast5-api fast-ctc-decode optuna"""
    python = scratch_environment(tmp_path_factory.mktemp("env"), "--prefer-binary", *pins.split())
    install(python, "--no-deps", "weaver-core==0.4.5", "seqdist==0.0.3")
    return python


def test_weaver_needs_tril_indices_until_torch_2_6(python):
    [finding] = errors(check(*WEAVER, "--input", "v=4x4x8", "--torch", "2.0.1", python=python))
    assert (finding["rule"], finding["evidence"]["op"]) == ("op-unsupported", "aten::tril_indices")
    assert finding["location"]["line"] == 329
    upgrade, fallback, _ = finding["fixes"]
    assert "torch>=2.6" in upgrade["command"]
    assert fallback["env"] == {"PYTORCH_ENABLE_MPS_FALLBACK": "1"}
    assert "Only this op leaves the GPU" in fallback["title"]
    report = check(*WEAVER, "--input", "v=4x4x8", "--torch", "2.6.0", python=python)
    assert report["verdict"] == "pass"


def test_weaver_without_its_optional_input_is_incomplete(python):
    report = check(*WEAVER, "--torch", "2.6.0", python=python)
    assert report["verdict"] == "incomplete"
    assert "--input v=SHAPE" in blockers(report)


def test_transformers_4_42_fails_on_mps_alone(python):
    report = check("--device", "mps", "--device", "cpu", python=python)
    assert [target["verdict"] for target in report["targets"]] == ["fail", "pass"]
    assert [finding["rule"] for finding in errors(report)] == ["known-bad-version"]


def rehearsed(folder, python, flags, program, *args, **options):
    shutil.copy(ROOT / "tests/programs" / program, folder)
    report = run(*flags.split(), "--", python, program, *args, cwd=folder, **options)
    assert blockers(report) == ""
    assert [entry.name for entry in folder.iterdir()] == [program]
    return errors(report)


def said(finding):
    return " ".join(fix.get("command", "") + " " + fix["title"] for fix in finding["fixes"])


def test_remoras_float64_comes_from_thop(tmp_path, python):
    [finding] = rehearsed(tmp_path, python, "--device mps", "remora_train.py")
    assert "thop" in finding["message"]
    assert "total_ops" in finding["message"]
    lines = [line["line"] for line in finding["related"] if line["file"].endswith("train_model.py")]
    assert sorted(lines) == [340, 349]
    assert "ultralytics-thop>=2.0.21" in said(finding)
    assert "deepcopy" in said(finding)
    assert rehearsed(tmp_path, python, "--device mps", "remora_train.py", "--fix") == []


def test_weavers_three_faults_in_one_report(tmp_path, python):
    found = rehearsed(
        tmp_path, python, "--device mps --torch 2.0.1", "weaver_cli.py", "--gpus", "0"
    )
    by_rule = {f["evidence"].get("op", f["rule"]): f for f in found}
    assert "--gpus 0 means cuda" in said(by_rule["device-hardcoded"])
    assert "_data_config (a DataConfig)" in by_rule["worker-unpicklable"]["message"]
    assert "num_workers=0" in said(by_rule["worker-unpicklable"])
    assert "torch>=2.6" in said(by_rule["aten::tril_indices"])
    assert not any("download.pytorch.org" in said(finding) for finding in found)


def test_gliners_trainer_on_transformers_4_42(tmp_path, python):
    shutil.copy(ROOT / "tests/programs/gliner_finetune.py", tmp_path)
    report = run("--device", "mps", "--", python, "gliner_finetune.py", cwd=tmp_path)
    first = errors(report)[0]
    assert first["evidence"]["packages"] == {"transformers": "4.42.3"}
    assert "transformers>=4.43" in said(first)
    # Its Trainer swallows the mismatch, and then fails as it did in the report.
    assert "Calculated loss must be on the original device" in errors(report)[1]["message"]


def test_bonitos_two_data_parallel_faults_in_one_report(tmp_path, tmp_path_factory, python):
    # Unpacked and not installed, since its setup downloads models.
    finder = PackageFinder(index_urls=os.environ.get("PIP_INDEX_URL", "").split())
    release = finder.find_best_match("ont-bonito==0.3.2").best
    source = finder.download_and_unpack(release.link, tmp_path_factory.mktemp("bonito"))
    variables = {"PYTHONPATH": str(source)}
    found = rehearsed(
        tmp_path, python, "--device 2xa100", "bonito_train.py", "--multi-gpu", env=variables
    )
    assert "'seqdist'" in found[0]["message"]
    assert "40x2x80, and not 20x4x80" in found[-1]["message"]
    assert "batch-first" in said(found[-1])


def test_a_real_build_for_sm_37_to_70_and_its_cupy_fail_on_an_a100(tmp_path):
    python, site = make_venv(tmp_path, with_pip=True)
    wheels = (
        "--python-version",
        "3.10",
        "--platform",
        "manylinux1_x86_64",
        "--platform",
        "manylinux2014_x86_64",
    )
    pins = ("torch==1.12.1", "cupy-cuda102", "seqdist==0.0.3")
    install(python, "--no-deps", "--no-compile", "--target", site, *wheels, *pins)
    report = check("--static", "--device", "a100", python=python)
    [finding] = errors(report)
    assert finding["evidence"]["compiled_for"] == ["sm_37", "sm_50", "sm_60", "sm_70"]
    moves = {move["package"]: move["after"] for move in report["plan"]["moves"]}
    assert "+cu11" in moves["torch"]
    assert (moves["cupy-cuda102"], "cupy-cuda11x" in moves) == (None, True)
