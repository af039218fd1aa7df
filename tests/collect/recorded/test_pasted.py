import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from tests.support.cli import blockers, check, errors, torchdoctor
from tests.support.machines import diagnosis, loud, pasted
from torchdoctor.base.errors import UsageError
from torchdoctor.base.text_file import read_text
from torchdoctor.collect.recorded.pasted import read_pasted
from torchdoctor.collect.recorded.pasted.paste import Contradiction

CLEAN = pasted(
    "torch==2.5.1 huggingface_hub==0.26.0 diffusers==0.24.0", gpu="NVIDIA GeForce RTX 5090"
)
WARNING = (
    "/env/torch/cuda/__init__.py:235: UserWarning: RTX 5090 is not compatible\n  warnings.warn(\n"
)


def read(text):
    return read_pasted(text, "machine.txt")


def versions(text):
    return {name: str(package.version) for name, package in read(text).packages.items()}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        ("> " + CLEAN.replace("\n", "\n> > ")).encode(),
        f"Voilà:\n<details>\n\n```text\n{CLEAN}\n```\n</details>".encode("cp1252"),
        CLEAN.replace("\n\n", f"\n{WARNING}").encode(),
        CLEAN.replace("_", r"\_").replace("[pip3]", r"\[pip3\]").replace(": ", ":\u00a0").encode(),
        f"{CLEAN}\n{CLEAN}".encode(),
    ],
    ids=["utf16", "utf16-bare", "bom", "crlf", "quoted", "fenced", "warnings", "markdown", "twice"],
)
def test_files_as_people_save_them(tmp_path, saved):
    (tmp_path / "machine.txt").write_bytes(saved)
    assert read(read_text("--env", tmp_path / "machine.txt")) == read(CLEAN)


@pytest.mark.parametrize(
    "text",
    [
        "Package Version Editable project location\n------- -----\ntorch   2.5.1\npeft  0.14.0  /src/peft\n\n[notice] A new release of pip: 24.0 -> 25.0",
        "# made by pip\ntorch==2.5.1\npeft @ file:///tmp/peft-0.14.0-py3-none-any.whl#sha256=00\n-e git+https://x/y.git#egg=y",
        "# Name  Version  Build  Channel\npytorch  2.5.1  py3.11_cuda12.4_cudnn9.1.0_0  pytorch\npeft  0.14.0  pypi_0  pypi",
        "pytorch=2.5.1=py3.11_cuda12.4_cudnn9.1.0_0\npeft=0.14.0=pyhd8ed1ab_0",
        '[{"name": "peft", "version": "0.14.0"}, {"name": "torch", "version": "2.5.1"}]',
        "Name: torch\nVersion: 2.5.1\nSummary: Tensors\n---\nName: peft\nVersion: 0.14.0",
        "- `peft` version: 0.14.0\n- PyTorch version (GPU?): 2.5.1 (False)\n- Tensorflow version (GPU?): not installed (NA)",
        "[pip] peft (0.14.0)\n[pip] torch (2.5.1)",
    ],
    ids=["list", "freeze", "conda", "export", "json", "show", "bullets", "old"],
)
def test_every_kind_of_list(text):
    assert versions(text) == {"torch": "2.5.1", "peft": "0.14.0"}


def test_transformers_env_gives_the_machine_too():
    machine = read(
        "- `transformers` version: 4.42.3\n- Platform: macOS-14.5-arm64-arm-64bit\n"
        "- Python version: 3.11.9\n- Huggingface_hub version: 0.23.4\n- PyTorch version (GPU?): 2.3.1 (False)"
    )
    assert (machine.platform.macos, machine.interpreter.version) == (
        Version("14.5"),
        Version("3.11.9"),
    )
    assert loud(diagnosis(machine, "mps"))[0] == ("error", "known-bad-version")


def test_a_banner_of_nvidia_smi_gives_the_gpu_and_the_driver():
    machine = read(
        "| NVIDIA-SMI 470.82.01    Driver Version: 470.82.01    CUDA Version: 11.4     |\n"
        "|   0  Tesla T4            Off  | 00000000:00:04.0 Off |                    0 |\n"
        "torch 2.5.1\nnvidia-nccl-cu12 2.21.5"
    )
    assert loud(diagnosis(machine, "cuda")) == [("error", "driver-too-old")]


@pytest.mark.parametrize(
    ("text", "cuda"),
    [
        ("torch 2.5.1\ntriton 3.1.0", "12.4"),
        ("torch 2.5.1\npywin32 308", None),
        ("torch 2.5.1+cu118", "11.8"),
        ("pytorch 1.12.1 py3.7_cuda11.6_cudnn8.3.2_0 pytorch", "11.6"),
        ("pytorch 2.5.1 cuda120_py311h5e7e484_303 conda-forge", "12.0"),
        ("pytorch 2.5.1 py3.11_cpu_0 pytorch", None),
    ],
)
def test_the_build_follows_from_the_list(text, cuda):
    assert read(text).torch.cuda == cuda


def test_what_a_list_cannot_tell_is_no_all_clear():
    for text in ("torch 2.5.1+cu124", "torch 2.5.1", "peft 0.14.0"):
        assert diagnosis(read(text), "cuda").verdict == "incomplete"
    assert diagnosis(read("torch 2.5.1"), "a100").verdict == "pass"


def test_a_torch_that_is_absent_or_does_not_import():
    assert loud(diagnosis(read(pasted("numpy==2.1.0", torch=None)), "cpu")) == [
        ("error", "torch-missing")
    ]
    assert loud(diagnosis(read(pasted("torch==2.5.1", torch=None)), "cpu")) == [
        ("error", "torch-import-fails")
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            CLEAN + "\n" + pasted("torch==2.6.0", torch="2.6.0+cu124"),
            "twice, as '2.5.1' and '2.6.0'",
        ),
        ("Dear all,\nmy training fails.", "names no package"),
        ("", "names no package"),
        ("x" * (20 * 2**20 + 1), "larger than the limit of 20 MiB"),
    ],
    ids=["two machines", "prose", "empty", "huge"],
)
def test_what_cannot_be_judged_is_refused(tmp_path, text, words):
    (tmp_path / "machine.txt").write_text(text)
    done = torchdoctor("check", "--env", tmp_path / "machine.txt")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


PINS = {"torch": "2.5.1", "huggingface_hub": "0.26.0", "diffusers": "0.24.0"}
PIN_LINES = {f"[pip3] {name}=={version}": name for name, version in PINS.items()}
LINES = st.sampled_from(sorted(PIN_LINES)) | st.sampled_from(CLEAN.splitlines())


@given(st.lists(LINES | st.text(max_size=30)), st.integers(0, 60))
def test_in_any_cut_or_mixed_text_the_whole_lines_are_judged(lines, width):
    kept = [line[: width or None] for line in lines]
    whole = {PIN_LINES[line] for line in kept if line in PIN_LINES}
    try:
        machine = read("\n".join(kept))
    except UsageError as error:
        assert "machine.txt" in str(error)
        assert isinstance(error, Contradiction) or not whole
        return
    read_as = {name: str(machine.packages[name.replace("_", "-")].version) for name in whole}
    assert read_as == {name: PINS[name] for name in whole}
    found = [finding.rule for finding in diagnosis(machine, "cuda").findings]
    assert "known-bad-version" in found or not whole >= {"huggingface_hub", "diffusers"}


def test_the_command_gives_one_plan(tmp_path):
    (tmp_path / "machine.txt").write_text(CLEAN)
    report = check("--env", "machine.txt", cwd=tmp_path, python=None)
    assert [finding["rule"] for finding in errors(report)] == [
        "cuda-arch-missing",
        "known-bad-version",
    ]
    assert report["plan"]["command"].startswith(
        "python -m pip install torch==2.7.1+cu128 huggingface-hub==0.25.2"
    )
    assert not blockers(report)
    text = torchdoctor("check", "--env", "machine.txt", cwd=tmp_path).stdout
    assert text.count("pip install") == 1
