import pytest

from tests.support.cli import check, errors
from tests.support.machines import WINDOWS, diagnosis, loud, mac, machine, report_for
from torchdoctor.base.errors import UsageError
from torchdoctor.collect.recorded.requirements import with_requirements
from torchdoctor.collect.targets import parse_device
from torchdoctor.commands.check import check as command
from torchdoctor.commands.request import Request

UV_LOCK = """
version = 1
requires-python = ">=3.10"
[[package]]
name = "torch"
version = "2.5.1"
resolution-markers = ["sys_platform == 'darwin'"]
[[package]]
name = "torch"
version = "2.5.1+cu118"
resolution-markers = ["sys_platform != 'darwin'"]
[[package]]
name = "peft"
version = "0.14.0"
"""
POETRY_LOCK = """
[[package]]
name = "torch"
version = "2.5.1+cu118"
[[package]]
name = "peft"
version = "0.14.0"
[metadata]
python-versions = "^3.10"
"""
UV_PROJECT = """
[project]
dependencies = ["torch==2.5.1", "peft>=0.14,<0.15", "pywin32; sys_platform == 'win32'"]
[tool.uv.sources]
torch = [{ index = "cuda", marker = "sys_platform == 'linux'" }]
[[tool.uv.index]]
name = "cuda"
url = "https://download.pytorch.org/whl/cu118"
explicit = true
"""
POETRY_PROJECT = """
[tool.poetry.dependencies]
python = "^3.10"
torch = { version = "~2.5", source = "cuda" }
peft = "^0.14.0"
[[tool.poetry.source]]
name = "cuda"
url = "https://download.pytorch.org/whl/cu118"
"""
CONDA = """
channels: [pytorch, nvidia]
dependencies:
  - python=3.10
  - pytorch::pytorch=2.5.1=py3.10_cuda11.8_cudnn9.1.0_0
  - pytorch-cuda=11.8
  - ca-certificates=2024.11.26=h06a4308_0
  - tzdata=2024b
  - pip:
      - peft==0.14.0
"""
PIP = """--extra-index-url https://download.pytorch.org/whl/cu118
torch==2.5.1 \\
    --hash=sha256:00  # why
Peft[dev] == 0.14.0
"""


def planned(folder, text, name="requirements.txt", encoding="utf-8", **facts):
    (folder / name).write_text(text, encoding=encoding)
    return with_requirements(machine(torch=None, **facts), str(folder / name))


@pytest.mark.parametrize(
    ("name", "text", "installer"),
    [
        ("requirements.txt", PIP, "pip"),
        ("uv.lock", UV_LOCK, "uv-project"),
        ("poetry.lock", POETRY_LOCK, "poetry"),
        ("pyproject.toml", UV_PROJECT, "uv-project"),
        ("pyproject.toml", POETRY_PROJECT, "poetry"),
        ("environment.yml", CONDA, "pip"),
    ],
)
@pytest.mark.parametrize("saved", ["clean", "utf-16", "quoted", "fenced"])
def test_every_format_as_people_save_it(tmp_path, name, text, installer, saved):
    text = {"quoted": "> " + text.replace("\n", "\n> "), "fenced": f"```\n{text}```\n"}.get(
        saved, text
    )
    found = planned(
        tmp_path, text.replace("\n", "\r\n"), name, "utf-16" if saved == "utf-16" else "utf-8"
    )
    assert (str(found.torch.release), found.torch.cuda) == ("2.5.1", "11.8")
    assert str(found.packages["peft"].version) == "0.14.0"
    assert found.interpreter.installer == installer


def test_what_is_not_pinned_is_taken_as_an_installer_would(tmp_path):
    found = planned(tmp_path, "torch==2.5.1\ndiffusers==0.24.0\ntransformers==4.44.2")
    assert str(found.packages["tokenizers"].version) == "0.19.1"
    assert "huggingface-hub 0.36" in found.assumptions[0]
    assert "diffusers==0.29.2" in report_for(found, "a100").plan.command


def test_the_platform_decides_the_build(tmp_path):
    def judged(**facts):
        return loud(diagnosis(planned(tmp_path, "torch==2.5.1", gpus=["t4"], **facts), "cuda"))

    assert judged() == []
    assert judged(platform=WINDOWS) == [("error", "cuda-not-built")]
    assert planned(tmp_path, UV_LOCK, "uv.lock", platform=mac("14.0")).torch.mps


def test_pins_that_no_installer_would_accept(tmp_path):
    found = planned(tmp_path, "torch==2.5.1\ndatasets==3.1.0\nfsspec==2025.2.0")
    assert loud(diagnosis(found, "cpu")) == [("error", "requirement-conflict")]


def test_includes_constraints_and_urls(tmp_path):
    (tmp_path / "base.txt").write_text("torch\ngit+https://user:secret@example.org/tool.git@main")
    (tmp_path / "limits.txt").write_text("torch<2.4\nnumpy<2")
    found = planned(tmp_path, "-r base.txt\n-c limits.txt")
    assert (found.torch.version, "numpy" in found.packages) == ("2.3.1", False)
    assert "'tool.git' comes from a URL" in found.assumptions[0]
    assert "secret" not in str(found)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("r.txt", "torch=2.5.1", "'torch=2.5.1' is not a requirement"),
        ("r.txt", "-r r.txt", "includes itself"),
        ("r.txt", "-r gone.txt", "cannot read"),
        ("r.txt", "# nothing", "names no package"),
        ("r.txt", "torch>9", "no known release meets torch>9"),
        ("pyproject.toml", "[project", "cannot read"),
        ("pyproject.toml", "project = 3", "not laid out"),
        ("environment.yml", "name: x", "no list of dependencies"),
        (
            "uv.lock",
            UV_LOCK.replace("resolution-markers", "other"),
            "at both 2.5.1 and 2.5.1\\+cu118",
        ),
    ],
)
def test_what_cannot_be_judged_is_refused(tmp_path, name, text, words):
    with pytest.raises(UsageError, match=words):
        planned(tmp_path, text, name)


def test_the_command(tmp_path):
    (tmp_path / "uv.lock").write_text(UV_LOCK)
    report = check("--requirements", "uv.lock", "--device", "rtx5090", cwd=tmp_path)
    assert [finding["rule"] for finding in errors(report)] == ["cuda-arch-missing"]
    assert report["environment"]["origin"] == "planned"
    assert "torch==2.7.1+cu128" in errors(report)[0]["fixes"][0]["command"]


CU124 = "https://download.pytorch.org/whl/cu124"
BY_SYSTEM = "torch==2.5.1+cu124; sys_platform == 'linux'\ntorch==2.5.1; sys_platform == 'darwin'"


@pytest.mark.parametrize(
    ("text", "device", "why"),
    [
        ("torch==2.5.2", "a100", "never released"),
        ("torch==2.5", "a100", None),
        ("torch==2.5.1+cu124", "mps", "no +cu124 build exists for macOS"),
        ("torch==2.5.1+cpu", "mps", "no +cpu build exists for macOS"),
        ("torch==2.5.1+cu124", "a100", None),
        ("torch==2.5.1+cu128", "a100", "only for cu118"),
        ("torch==1.13.1", "a100", "no wheel for Python 3.12"),
        (BY_SYSTEM, "mps", None),
        (f"--index-url {CU124}\ntorch==2.5.1", "mps", "for macOS"),
        (f"--extra-index-url {CU124}\ntorch==2.5.1", "mps", None),
        ("torch==2.6.0.dev20241112", "a100", None),
        ("torch==9.0.0", "a100", None),
    ],
)
def test_a_torch_that_cannot_be_installed(tmp_path, text, device, why):
    (tmp_path / "r.txt").write_text(text)
    (tmp_path / "machine.txt").write_text(
        "PyTorch version: N/A\nOS: Ubuntu 22.04 (x86_64)\nPython version: 3.12.1 (64-bit runtime)"
    )
    files = {"requirements": str(tmp_path / "r.txt"), "recorded": str(tmp_path / "machine.txt")}
    (part,) = command(Request([parse_device(device)], **files), print).targets
    found = [finding.message for finding in part.findings if finding.rule == "torch-missing"]
    assert [why in message for message in found] == ([True] if why else [])
