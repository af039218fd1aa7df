"""The walk learns a kind of device from its backend alone."""

import json
import subprocess
import sys

WITH_XPU = """
import json, sys
from torchdoctor.knowledge import backends

class Xpu(backends.Backend):
    name = kind = "xpu"
    is_numbered = True

backends.BACKENDS += (Xpu(),)
backends.ACCELERATORS += ("xpu",)

from torchdoctor.collect.source import Reader
from torchdoctor.knowledge.machines import MACHINES

print(json.dumps([
    [s.line, s.subject, sorted({m.kind for m in MACHINES if m.bit & s.reach.plausible})]
    for s in Reader().read(sys.argv[1]).sightings
]))
"""
PROGRAM = """import torch
x.xpu(2)
x.to(f"xpu:{rank}")
if torch.xpu.is_available():
    x.to("xpu").double()
    x.cuda()
if torch.xpu.device_count() > 1 or x.is_mps:
    x.to(torch.device("xpu", 1))
if not x.is_xpu:
    x.to("mps")
"""


def test_its_names_and_its_guards_are_read(tmp_path):
    (tmp_path / "a.py").write_text(PROGRAM)
    seen = json.loads(subprocess.check_output([sys.executable, "-c", WITH_XPU, tmp_path / "a.py"]))
    every = ["cpu", "cuda", "mps", "xpu"]
    assert seen == [
        [2, "xpu:2", every],
        [3, "xpu", every],
        [5, "xpu", ["xpu"]],
        [5, "float64", ["xpu"]],
        [6, "cuda", ["xpu"]],
        [8, "xpu:1", ["mps", "xpu"]],
        [10, "mps", ["cpu", "cuda", "mps"]],
    ]
