"""Scans a snippet whose comments say what is expected: `# error`, `# warning` or `# note`."""

import re
import textwrap

from packaging.version import Version

from torchdoctor.collect.source import Reader
from torchdoctor.collect.targets import parse_device, resolve_target
from torchdoctor.engine.inputs import Facts
from torchdoctor.engine.judge import judge
from torchdoctor.engine.plugins import load_rules
from torchdoctor.engine.sources import watched
from torchdoctor.facts import Environment, Interpreter, Platform

HEADER = "import sys, os, torch, numpy as np, torch.nn.functional as F; from torch import nn; from torch.utils.data import DataLoader"


def judged(file, device="mps", torch="2.7.1", system="Linux", python="3.12"):
    environment = Environment(Interpreter("python", Version(python)), Platform(system, "x86_64"))
    target = resolve_target(parse_device(device), environment, Version(torch))
    rules = load_rules()[0]
    sources = [Reader(watched(rules, [target]), Version(torch)).read(str(file))]
    return judge(rules, Facts(environment, target, sources=sources))


def expect(folder, source, rule=None, name="script.py", **setting):
    text = f"{HEADER}\n{textwrap.dedent(source)}"
    (folder / name).write_text(text, encoding="utf-8")
    report = judged(folder / name, **setting)
    marks = (re.search(r"# (error|warning|note)$", line) for line in text.split("\n"))
    assert not [skip.reason for skip in report.skipped if skip.blocking]
    assert {(f.location.line, f.severity) for f in report.findings} == {
        (number, mark[1]) for number, mark in enumerate(marks, 1) if mark
    }, text
    assert {finding.rule for finding in report.findings} <= {rule}
    return report


def snippets(text):
    """They are parted by blank lines."""
    return textwrap.dedent(text).strip().split("\n\n")
