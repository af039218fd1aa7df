"""Real interpreters and real files. Only the GPU's own output is recorded."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.cli import check, errors, make_venv
from torchdoctor.collect.machine.installed import read_packages
from torchdoctor.collect.machine.interpreter import find_interpreter

posix_only = pytest.mark.skipif(os.name == "nt", reason="uses a shell script or a signal")


def broken_torch(site, code):
    (site / "torch/include/ATen/cuda").mkdir(parents=True)
    (site / "torch/__init__.py").write_text(code)
    (site / "torch/version.py").write_text("__version__ = '1.8.1'\ncuda: str = '10.2'\n")
    flags = ";".join(f"-gencode;arch=compute_{n},code=sm_{n}" for n in (37, 50, 60, 70))
    (site / "torch/include/ATen/cuda/CUDAConfig.h").write_text(
        f'#define NVCC_FLAGS_EXTRA "{flags}"'
    )


def test_an_environment_without_torch(tmp_path):
    python, _ = make_venv(tmp_path / "env")
    report = check("--device", "cpu", python=python)
    [finding] = errors(report)
    assert finding["rule"] == "torch-missing"
    assert re.search(
        r"(ensurepip.*|uv pip) install .*torch==", finding["fixes"][1]["command"], re.S
    )
    assert report["environment"]["python"] == str(python)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("raise ImportError('libcudnn.so.8: cannot open')", "libcudnn.so.8"),
        pytest.param("import ctypes; ctypes.string_at(0)", "SIGSEGV", marks=posix_only),
    ],
)
def test_a_torch_that_cannot_be_imported_is_still_read(tmp_path, code, words):
    python, site = make_venv(tmp_path / "env")
    broken_torch(site, code)
    failed, arch = errors(check("--device", "a100", python=python))
    assert (failed["rule"], arch["rule"]) == ("torch-import-fails", "cuda-arch-missing")
    assert words in failed["message"]
    assert arch["evidence"]["compiled_for"] == ["sm_37", "sm_50", "sm_60", "sm_70"]


def test_static_imports_nothing(tmp_path):
    python, site = make_venv(tmp_path / "env")
    broken_torch(site, f"open({str(tmp_path / 'imported')!r}, 'w')")
    assert check("--static", "--device", "t4", python=python)["verdict"] == "pass"
    assert not (tmp_path / "imported").exists()


def test_of_two_copies_the_first_counts_and_broken_metadata_is_passed_over(tmp_path):
    for folder, text in [
        ("a", "Name: My_Pkg\nVersion: 1.0"),
        ("b", "Name: my-pkg\nVersion: 2.0"),
        ("c", "?"),
    ]:
        (tmp_path / folder / "x.dist-info").mkdir(parents=True)
        (tmp_path / folder / "x.dist-info/METADATA").write_text(text)
    packages = read_packages([str(tmp_path / folder) for folder in "cab"])
    assert {name: str(found.version) for name, found in packages.items()} == {"my-pkg": "1.0"}


def test_the_order_of_interpreters(tmp_path, monkeypatch):
    active, project, conda, bare = (
        make_venv(tmp_path / n)[0] for n in ("on", ".venv", "conda", "bare")
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VIRTUAL_ENV", str(active.parents[1]))
    monkeypatch.setenv("CONDA_PREFIX", str(conda.parents[1]))
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(bare.parent), str(Path(sys.executable).parent)])
    )

    def chosen():
        return Path(find_interpreter(None).executable)

    assert chosen() == active
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PRE_COMMIT", "1")
    assert chosen() == project
    (tmp_path / ".venv").rename(tmp_path / "gone")
    assert chosen() == conda
    monkeypatch.delenv("CONDA_PREFIX")
    assert chosen().parent == Path(sys.executable).parent
