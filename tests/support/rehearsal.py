"""Rehearses a model in a real subprocess and judges it, without the cost of the command line."""

import os
import re
import sys
from dataclasses import replace
from functools import cache

import pytest
from packaging.version import Version

from torchdoctor.collect.machine.environment import read_environment
from torchdoctor.collect.rehearsal.model import rehearse
from torchdoctor.collect.rehearsal.model_request import parse_model_request
from torchdoctor.collect.targets import parse_device, resolve_target
from torchdoctor.engine.inputs import Facts
from torchdoctor.engine.judge import judge
from torchdoctor.engine.plugins import load_rules
from torchdoctor.facts import Platform

RULES = load_rules()[0]
# The slow suite points this at other releases of torch.
PYTHON = os.environ.get("TORCHDOCTOR_TEST_PYTHON", sys.executable)


@cache
def environment():
    """The real interpreter, on a machine that has no accelerator, so that all are virtual."""
    found = read_environment(PYTHON)
    return replace(found, platform=Platform("Linux", "x86_64"), gpus=(), packages={})


def needs_torch(release):
    too_old = environment().torch.minor < Version(release)
    return pytest.mark.skipif(too_old, reason=f"the model's own code needs torch {release}")


def target_for(device, torch=None, macos=None):
    versions = (text and Version(text) for text in (torch, macos))
    return resolve_target(parse_device(device), environment(), *versions)


def trace_of(model, device="mps", init=(), inputs=()):
    request = parse_model_request(str(model), init, inputs)
    return rehearse(environment(), target_for(device), request, 240, lambda _: None)


def judged(trace, device="mps", torch=None, macos=None):
    report = judge(RULES, Facts(environment(), target_for(device, torch, macos), trace))
    assert not [skip for skip in report.skipped if "rule crashed" in skip.reason]
    return report


def located(report, severity="error"):
    return sorted(
        (finding.location.line if finding.location else 0, finding.rule)
        for finding in report.findings
        if finding.severity == severity
    )


def marked(path):
    """The findings that a model file expects: `# -> rule-id` at the end of a line."""
    lines = enumerate(path.read_text().splitlines(), 1)
    return [
        (number, match[1]) for number, line in lines if (match := re.search(r"# -> (\S+)", line))
    ]
