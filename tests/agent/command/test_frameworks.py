"""Healthy programs on the real frameworks."""

import shutil
import sys

import pytest

from tests.support.cli import ROOT
from tests.support.commands import command_trace
from tests.support.rehearsal import judged, needs_torch

PROGRAMS = (
    "hf_trainer",
    "hf_trainer --precision fp16 --workers 2",
    "lightning_fit",
    "lightning_fit --precision bf16-mixed --workers 2",
    "accelerate_loop --precision fp16",
    "peft_lora",
    "diffusers_ddpm",
)
QUICK = [
    ("hf_trainer", "mps"),
    ("lightning_fit", "2xa100"),
]
LAUNCHERS = {
    "torchrun": ("torch.distributed.run", "--standalone", "--nproc_per_node=2"),
    "accelerate": (
        "accelerate.commands.launch",
        "--multi_gpu",
        "--num_processes=2",
        "--main_process_ip=127.0.0.1",
    ),
}
pytestmark = needs_torch("2.6")


def assert_healthy(folder, program, device, **options):
    name, *args = program.split()
    path = folder / f"{name}.py"
    shutil.copy(ROOT / "tests/programs" / path.name, path)
    report = judged(command_trace(path, device, *args, **options), device)
    assert [finding.message for finding in report.findings if finding.severity != "note"] == []
    assert (report.trace.failure, report.verdict) == (None, "pass")
    assert {"optimizer", "save"} <= set(report.trace.phases)
    assert 0 < report.trace.steps < 16
    assert list(folder.iterdir()) == [path]


@pytest.mark.parametrize(
    ("program", "device"),
    [
        pytest.param(program, device, marks=[pytest.mark.slow] * ((program, device) not in QUICK))
        for program in PROGRAMS
        for device in ("mps", "a100", "2xa100")
    ],
)
def test_a_healthy_program_passes(tmp_path, program, device):
    assert_healthy(tmp_path, program, device)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "launcher"), [("hf_trainer", "torchrun"), ("diffusers_ddpm", "accelerate")]
)
def test_under_a_launcher(tmp_path, program, launcher):
    assert_healthy(
        tmp_path, program, "2xa100", launcher=(sys.executable, "-m", *LAUNCHERS[launcher])
    )
