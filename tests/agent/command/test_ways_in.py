"""The agent enters a Python whatever the command does to its variables, or is missed aloud."""

import os
import shlex
import shutil
import sys

import pytest

from tests.support.cli import make_venv
from tests.support.commands import command_trace, inside, write_program
from tests.support.rehearsal import PYTHON, environment, target_for
from torchdoctor.agent.protocol.carriers import past_isolation
from torchdoctor.collect.processes import strays
from torchdoctor.collect.processes.agent_run import run_agent
from torchdoctor.collect.rehearsal.options import RehearsalOptions
from torchdoctor.collect.rehearsal.sequence import request_for

pytestmark = pytest.mark.skipif(os.name == "nt", reason="they use a POSIX shell")

PROBE = """\
import encodings, os, sys
assert encodings.search_function("utf-8") and "_enter" not in vars(encodings)
assert not any(entry.endswith("startup") for entry in sys.path)
seen = "in" if "_torchdoctor_agent.command.session" in sys.modules else "out"
if __name__ == "__main__":
    print(sys.argv[1], seen, *map(eval, sys.argv[2:]))
"""


def lines_of(folder, script, **variables):
    """What each probe.py of this shell script printed, by its first argument."""
    (folder / "probe.py").write_text(PROBE)
    here = environment()
    request = request_for(target_for("a100"), 120, RehearsalOptions(), here, here)
    with inside(folder):
        words = ["sh", "-ec", f"export PY={shlex.quote(PYTHON)}\n{script}"]
        run = run_agent(words, request, 120, {"WANDB_MODE": "off", **variables})
    assert run.failure is None, run.output_tail
    return dict(line.split(" ", 1) for line in run.output_tail.splitlines())


def test_a_shell_may_replace_or_clear_the_variables(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/sitecustomize.py").write_text("own = 'own'")
    (tmp_path / "tool").write_text(f"#!{PYTHON}\n{PROBE}")
    (tmp_path / "tool").chmod(0o755)
    script = """
        PYTHONPATH=src $PY probe.py replaced 'sys.modules["sitecustomize"].own' sys.pycache_prefix
        PYTHONPATH=src:$PYTHONPATH $PY probe.py prefixed 'sys.modules["sitecustomize"].own'
        PYTHONPATH=. ./tool shebang
        env -u PYTHONPATH $PY -O probe.py unset
        env -i A=1 $PY probe.py cleared 'os.getenv("A"), os.getenv("PY"), os.getenv("WANDB_MODE")'
        env -i PYTHONPATH=src $PY probe.py both
        env A=1 $PY probe.py added 'os.getenv("PY") > ""'
        $PY -S probe.py siteless '"site" in sys.modules'
        PYTHONPYCACHEPREFIX=/mine $PY probe.py cache sys.pycache_prefix
        $PY -I probe.py isolated
    """
    assert lines_of(tmp_path, script) == {
        "replaced": "in own None",
        "prefixed": "in own",
        "shebang": "in",
        "unset": "in",
        "cleared": "in ('1', None, 'off')",
        "both": "in",
        "added": "in True",
        "siteless": "in False",
        "cache": "in /mine",
        "isolated": "out",  # which is no fault until it loads torch
    }


def test_a_python_parent_may_give_its_child_any_variables_and_flags(tmp_path):
    (tmp_path / "parent.py").write_text("""\
import multiprocessing, os, subprocess, sys
def work():
    print("worker", "_torchdoctor_agent" in sys.modules)
if __name__ == "__main__":
    probe = [sys.executable, "probe.py"]
    if sys.flags.isolated:
        multiprocessing.get_context("spawn").Process(target=work).start()
        sys.exit()
    subprocess.run([*probe, "empty", "os.getenv('PY')"], env={})
    subprocess.run([*probe, "bytes", "'/src' in sys.path"], env={b"PYTHONPATH": b"/src"})
    subprocess.run([sys.executable, "-E", "probe.py", "ignoring", "'/src' in sys.path"], env={"PYTHONPATH": "/src"})
    subprocess.run([sys.executable, "-I", "parent.py"])
    os.waitpid(os.posix_spawn(sys.executable, [*probe, "spawned"], {}), 0)
    os.environ.clear()
    subprocess.run([*probe, "cleared", "sys.pycache_prefix"])
    os.execve(sys.executable, [*probe, "replaced"], {})
""")
    assert lines_of(tmp_path, "$PY parent.py") == {
        "empty": "in None",
        "bytes": "in True",
        "ignoring": "in False",
        "worker": "True",
        "spawned": "in",
        "cleared": "in None",
        "replaced": "in",
    }


def test_the_users_own_folder_for_bytecode_is_kept(tmp_path):
    script, own = "PYTHONPATH=. $PY probe.py kept sys.pycache_prefix", str(tmp_path / "cache")
    assert lines_of(tmp_path, script, PYTHONPYCACHEPREFIX=own) == {"kept": f"in {own}"}


@pytest.mark.skipif(not shutil.which("make"), reason="it needs make")
def test_a_makefile_may_start_another_environment_in_which_nothing_is_written(tmp_path):
    python, _ = make_venv(tmp_path / "other")
    before = sorted((tmp_path / "other").rglob("*"))
    recipe = (
        f"\t@{python} -V >/dev/null; {python} -c pass\n\t@PYTHONPATH=. {python} probe.py made\n"
    )
    (tmp_path / "Makefile").write_text(f"all:\n{recipe}")
    assert lines_of(tmp_path, "make -s") == {"made": "in"}
    assert sorted((tmp_path / "other").rglob("*")) == before


@pytest.mark.parametrize(
    ("words", "is_flagged"),
    [
        ("python -I train.py", True),
        ("nice /bin/python3.11 -u -W ignore -X dev -sE -m train", True),
        ("python -Ic pass", True),
        ("python train.py -I", False),
        ("python -m pip -I", False),
        ("python -um pip -I", False),
        ("python -WError train.py", False),
        ("gcc -I include", False),
    ],
)
def test_only_pythons_own_flags_count(words, is_flagged):
    assert ("-Xpycache_prefix=P" in past_isolation(words.split(), "P")) == is_flagged


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it is judged by its size")
def test_a_process_that_loads_torch_unseen_is_named_and_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(strays, "_PATIENCE_SECONDS", 0.5)
    (tmp_path / "hidden.py").write_text("import time, torch; time.sleep(600)")
    program = write_program(tmp_path, "train()")
    python = shlex.quote(PYTHON)
    script = f"PYTHONPATH=src {python} $0; ({python} -I hidden.py &); sleep 600"
    trace = command_trace(program, "a100", launcher=("sh", "-c", script))
    assert "optimizer" in trace.phases
    assert trace.failure.stopped == "tool"
    assert "-I hidden.py` loaded torch out of torchdoctor's sight" in trace.failure.message
