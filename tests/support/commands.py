"""Rehearses a real command and judges it, without the cost of the command line."""

import contextlib
import os
import textwrap

from tests.support.rehearsal import PYTHON, environment, target_for
from torchdoctor.collect.rehearsal.command import parse_command, rehearse_command
from torchdoctor.collect.rehearsal.options import RehearsalOptions

TORCHRUN = PYTHON, "-m", "torch.distributed.run"
ON_A_FREE_PORT = "--rdzv_backend=c10d", "--rdzv_endpoint=127.0.0.1:0"
HEADER = """\
import copy, os, sys, torch, torch.nn.functional as F, torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset
device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
def step(model, loss):
    optimizer, = vars(model)["_optimizer"] = vars(model).get("_optimizer") or [torch.optim.SGD(model.parameters(), 0.01)]
    optimizer.zero_grad(), loss.backward(), optimizer.step()
def train():
    model = nn.Linear(2, 2).to(device)
    step(model, model(torch.ones(2, device=device)).sum())
"""


def write_program(folder, source, name="train.py"):
    (folder / name).write_text(HEADER + textwrap.dedent(source))
    return folder / name


@contextlib.contextmanager
def inside(folder):
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def command_trace(
    path, device, *args, torch=None, steps=None, launcher=(PYTHON,), timeout=240, **options
):
    command = parse_command([*launcher, str(path), *args], steps)
    target, guard = target_for(device, torch), RehearsalOptions("python", **options)
    with inside(path.parent):
        return rehearse_command(
            environment(), target, command, timeout, lambda _: None, guard, environment()
        )
