"""`torchdoctor run` on a destructive program. The `project` fixture checks that nothing changed."""

import json
import os
import sys

import pytest

from tests.support.cli import blockers, torchdoctor

from .support import EVERY, KERNEL, guard_of

pytestmark = pytest.mark.usefixtures("project")

PROGRAM = """
import os, shutil, subprocess, sys
import numpy as np, torch
from safetensors.torch import load_file, save_file

model = torch.nn.Linear(2, 1).cuda()
with open("notes.txt", "w") as file:
    file.write("new")
torch.save(model.state_dict(), "results/a.txt")
save_file(model.state_dict(), "results/deep/b.txt")
with open("data/rows.txt", "wb") as file:
    np.save(file, np.ones(2))
np.save("data/more", np.ones(2))
os.rename("results", "backup")
model.load_state_dict(torch.load("backup/a.txt"))
model.load_state_dict(load_file("backup/deep/b.txt"))
shutil.rmtree("data")
subprocess.run([sys.executable, "-c", "import os; os.remove('notes.txt')"], check=True)
assert sorted(os.listdir()) == ["backup", "latest"]
if sys.argv[1] != "python":
    subprocess.run("rm -rf data && mv latest gone", shell=True, check=sys.argv[1] == "overlay")

optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(2):
    model(torch.ones(2, device="cuda")).sum().backward()
    optimizer.step()
open(sys.argv[2], "w").write("reached the end")
"""


def rehearse(kind, tmp_path, *arguments):
    with guard_of(kind):
        pass  # skips the test where this guard is not to be had
    variables = {}
    if kind != "overlay":
        (tmp_path / "bwrap").write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / "bwrap").chmod(0o755)
        variables["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    flags = [
        "--device",
        "a100",
        "--format",
        "json",
        "--guard",
        "kernel" if kind in KERNEL else kind,
    ]
    done = torchdoctor("run", *flags, *arguments, env=variables)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("kind", EVERY)
def test_a_destructive_program_trains_to_its_end(kind, tmp_path):
    program, proof = tmp_path / "program.py", tmp_path / "proof"
    program.write_text(PROGRAM)
    proof.touch()
    command = [sys.executable, program, kind, proof]
    code, report = rehearse(kind, tmp_path, "--allow-write", proof, "--", *command)
    assert (code, report["rehearsal"]["steps"]) == (0, 2), report
    assert proof.read_text() == "reached the end"


def test_a_denied_write_that_stops_the_program_is_named(tmp_path):
    code, report = rehearse(KERNEL[1], tmp_path, "--", "sh", "-ec", "rm notes.txt")
    assert code == 3
    assert "notes.txt" in blockers(report) and "--allow-write" in blockers(report)


@pytest.mark.skipif(os.name == "nt", reason="uses cp")
@pytest.mark.parametrize("kind", ["python", KERNEL[1]])
def test_another_program_reads_and_writes_where_python_has_made_room(kind, tmp_path):
    code = (
        "import os, subprocess; os.mkdir('films'); open('frames', 'w').write('abc');"
        "subprocess.run(['cp', 'frames', 'films/a.mp4'], check=True);"
        "assert subprocess.check_output(['echo', 'films', 'a/b', 'new']) == b'films a/b new\\n';"
        "assert open('films/a.mp4').read() == 'abc'"
    )
    _, report = rehearse(kind, tmp_path, "--", sys.executable, "-c", code)
    assert "never loaded torch" in blockers(report)
