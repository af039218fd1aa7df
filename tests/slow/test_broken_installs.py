"""Real broken installs, cured by the printed command as a shell runs it."""

import json
import subprocess

import pytest

from tests.support.cli import check, errors, torchdoctor
from tests.support.installs import install, pip, scratch_environment

pytestmark = pytest.mark.slow
LAZY = "--no-compile"  # compiling all of a package takes longer than the test


def imports(python, statement):
    return subprocess.run([python, "-c", statement], capture_output=True).returncode == 0


def assert_cured(python, statement, rule, *flags):
    assert not imports(python, statement)
    report = check("--device", "cpu", *flags, python=python)
    [finding] = errors(report)
    assert finding["rule"] == rule
    assert "://" not in report["plan"]["command"]  # pip's own index is enough
    subprocess.run(report["plan"]["command"], shell=True, check=True, capture_output=True)
    assert imports(python, statement)
    assert check("--device", "cpu", *flags, python=python)["verdict"] == "pass"
    return finding


@pytest.mark.parametrize(
    ("pins", "statement"),
    [
        ("peft==0.14.0 transformers==4.37.2 accelerate==0.34.2", "import peft"),
        ("diffusers==0.27.2 huggingface-hub==0.26.5", "import diffusers"),
    ],
)
def test_a_known_pair(tmp_path, pins, statement):
    assert_cured(scratch_environment(tmp_path, LAZY, *pins.split()), statement, "known-bad-version")


def test_a_pin_that_transformers_enforces(tmp_path):
    python = scratch_environment(tmp_path, LAZY, "transformers==4.47.1")
    install(python, "--no-deps", "tokenizers==0.20.3")
    assert_cured(python, "import transformers", "requirement-conflict", "--deep")


def test_a_conflict_that_pip_check_passes_and_the_table_lacks(tmp_path):
    python = scratch_environment(tmp_path, LAZY, "torchmetrics==0.7.3", "setuptools>=82")
    assert pip(python, "check").returncode == 0
    assert check("--device", "cpu", python=python)["verdict"] == "pass"
    [finding] = errors(check("--device", "cpu", "--deep", python=python))
    assert list(finding["evidence"]["packages"]) == ["torchmetrics", "setuptools"]


@pytest.fixture(scope="module")
def cuda_python(tmp_path_factory):
    return scratch_environment(
        tmp_path_factory.mktemp("cuda"), LAZY, "torch==2.14.1", "numpy", torch=False
    )


def test_arches_from_files_equal_torchs_own(cuda_python):
    def arches(*flags):
        report = check("--device", "v100", *flags, python=cuda_python)
        return errors(report)[0]["evidence"]["compiled_for"]

    ask = "import torch; print(torch._C._cuda_getArchFlags())"
    own = subprocess.check_output([cuda_python, "-c", ask], text=True).split()
    assert arches("--static") == arches() == own
    assert not json.loads(torchdoctor("snapshot", "--python", cuda_python).stdout)["environment"][
        "torch"
    ]["catalogued"]


def test_a_torchvision_built_for_another_torch(cuda_python):
    install(cuda_python, "--no-deps", "torchvision==0.24.1", "pillow")
    finding = assert_cured(cuda_python, "import torchvision", "companion-mismatch", "--deep")
    assert finding["confidence"] == "observed"
