"""A real device, and its virtual twin."""

import os
import platform
import shutil
import subprocess
from dataclasses import dataclass, replace
from functools import cache

import pytest

from tests.support import rehearsal
from tests.support.rehearsal import PYTHON, RULES
from torchdoctor.collect.machine.environment import read_environment
from torchdoctor.collect.machine.probe import probe_torch
from torchdoctor.collect.targets import parse_device, resolve_target
from torchdoctor.engine.inputs import Facts
from torchdoctor.engine.judge import judge
from torchdoctor.facts import Environment, Target


@dataclass(frozen=True)
class Bench:
    environment: Environment
    target: Target  # never `present`, or a real step would correct what is being tested

    @property
    def kind(self):
        return self.target.kind

    def findings(self, trace):
        report = judge(RULES, Facts(self.environment, self.target, trace))
        assert not [skip.reason for skip in report.skipped if "rule crashed" in skip.reason]
        return report.findings


def on(*kinds):
    """The CPU proves the tests' own machinery, in the slow suite."""
    cases = [pytest.param(kind, marks=[pytest.mark.slow] * (kind == "cpu")) for kind in kinds]
    return pytest.mark.parametrize("bench", cases, indirect=True)


def plain(*args, cwd=None):
    """Python with nothing of torchdoctor's in it."""
    command = [PYTHON, *map(str, args)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=1200)


def printed(code, *args):
    done = plain("-c", code, *args)
    assert done.returncode == 0, done.stderr
    return done.stdout


def last_words(done):
    return done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"


@cache
def why_absent(kind):
    if kind == "mps" and (platform.system(), platform.machine()) != ("Darwin", "arm64"):
        return "this is not an Apple-silicon Mac"
    if kind == "cuda" and not (shutil.which("nvidia-smi") or os.path.exists("/dev/nvidiactl")):
        return "this machine has no NVIDIA driver"
    # On a virtual Mac, is_available() can be true while every allocation fails.
    done = plain("-c", f"import torch; x = torch.ones(8, 8, device='{kind}'); (x @ x).cpu()")
    return f"torch cannot compute on {kind}: {last_words(done)}" if done.returncode else None


@cache
def real_bench(kind):
    environment = probe_torch(read_environment(PYTHON), 300, [0] * (kind == "cuda"))
    target = resolve_target(parse_device(kind), environment, local=True)
    assert target.present, f"torch computes on {kind}, but torchdoctor does not find it"
    return Bench(environment, replace(target, present=False))


def imagined_bench(device):
    return Bench(rehearsal.environment(), rehearsal.target_for(device))
