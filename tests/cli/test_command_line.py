"""How words are read, and what the command line does besides reporting."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.cli import torchdoctor
from torchdoctor import __version__
from torchdoctor.cli.app import parse
from torchdoctor.cli.calls import COMMANDS
from torchdoctor.cli.options import OPTIONS


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("check --device=mps --device t4", dict(device=["mps", "t4"], paths=[], static=False)),
        ("check a.py --static b.py", dict(paths=["a.py", "b.py"], static=True)),
        ("check a.py -- --static -x", dict(paths=["a.py", "--static", "-x"], static=False)),
        ("check --output=--static --init a=-1", dict(output="--static", init=["a=-1"])),
        ("check --timeout 2.5 --timeout 4", dict(timeout=4, fail_on="error", guard=None)),
        ("run --steps 2 -- p --steps 3 -h", dict(steps=2, words=["p", "--steps", "3", "-h"])),
        (
            "run p --device --help -- x",
            dict(device=[], words=["p", "--device", "--help", "--", "x"]),
        ),
        ("run --env=-e p --env -e", dict(env="-e", words=["p", "--env", "-e"])),
        ("explain - --local", dict(log="-", local=True)),
        ("explain", dict(log=None)),
    ],
)
def test_spellings(tmp_path, monkeypatch, line, expected):
    monkeypatch.chdir(tmp_path)
    settings = parse(line.split())
    assert {key: getattr(settings, key) for key in expected} == expected


def test_version_and_help():
    assert torchdoctor("--version").stdout == f"torchdoctor {__version__}\n"
    done = torchdoctor("-h")
    assert (done.returncode, done.stderr) == (0, "")
    assert all(word in done.stdout for word in (*COMMANDS, "--install-completion"))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_each_flag_of_the_command_under_its_group(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse([command, "-h"])
    shown = capsys.readouterr().out
    for key, option in OPTIONS.items():
        if command in option.commands and "flag" in option.form:
            assert shown.index(f"─ {option.group} ") < shown.rindex(f"│ --{key.replace('_', '-')} ")


def completed(line):
    variables = {
        "_TORCHDOCTOR_COMPLETE": "complete_bash",
        "COMP_WORDS": f"torchdoctor {line}",
        "COMP_CWORD": str(len(line.split(" "))),
    }
    done = torchdoctor(env=variables)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("c", ["check", "cluster"]),
        ("run --s", ["--steps", "--show-output", "--stand-ins", "--shapes-only", "--select"]),
        ("check --fail-on ", ["error", "warning", "never"]),
        ("check --device cpu --device mp", ["mps"]),
        ("explain --device rtx409", ["rtx4090", "rtx4090laptop"]),
        ("check --ignore op-", ["op-unsupported", "op-limit"]),
        ("rules numpy-a", ["numpy-abi"]),
        ("check --model ", []),  # which leaves file names to the shell
    ],
)
def test_completion(line, words):
    assert completed(line) == words


@pytest.mark.skipif(os.name == "nt" or not shutil.which("bash"), reason="needs bash")
def test_installed_completion_works_in_bash(tmp_path):
    script = """
    torchdoctor --install-completion >&2 && source ~/.bashrc
    COMP_WORDS=(torchdoctor check --format ju) COMP_CWORD=3
    _torchdoctor_completion torchdoctor && echo "${COMPREPLY[@]}"
    """
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    variables = {**os.environ, "HOME": str(tmp_path), "PATH": path}
    done = subprocess.run(["bash", "-c", script], env=variables, capture_output=True, text=True)
    assert done.stdout == "junit\n", done.stderr


@pytest.mark.parametrize("words", [["--static"], ["a.py", "--device", "mps"]])
def test_a_piped_run_imports_no_slow_library(tmp_path, words):
    (tmp_path / "a.py").write_text("import torch\n")
    done = torchdoctor("check", *words, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"typer", "rich", "pydantic", "libcst"} == {"typer"}


@pytest.mark.parametrize("table", ["", "[tool.torchdoctor]\nlocal = false"])
def test_a_scan_imports_msgspec_only_for_a_configuration(tmp_path, table):
    (tmp_path / "pyproject.toml").write_text(table)
    (tmp_path / "a.py").write_text("import torch\n")
    words = ("check", "a.py", "--device", "mps")
    # With no environment to read, a shim on PATH would have to be started.
    variables = {"PYTHONPROFILEIMPORTTIME": "1", "VIRTUAL_ENV": sys.prefix}
    done = torchdoctor(*words, cwd=tmp_path, env=variables)
    assert (" msgspec\n" in done.stderr) == bool(table)


@pytest.fixture
def plugin(tmp_path):
    (info := tmp_path / "house-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: house\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[torchdoctor.rules]\nhouse = house_rules:RULES\n")
    return tmp_path / "house_rules.py"


def test_an_interrupt_inside_exec_still_exits_with_130(plugin):
    plugin.write_text("exec('raise KeyboardInterrupt')")
    done = torchdoctor("rules", env={"PYTHONPATH": str(plugin.parent)})
    assert (done.returncode, done.stderr) == (130, "")


@pytest.fixture
def with_broken_plugin(plugin, tmp_path):
    plugin.write_text("raise ValueError('two\\nlines')")

    def call(*words):
        done = torchdoctor(*words, env={"PYTHONPATH": str(tmp_path)})
        [said] = done.stderr.splitlines()
        assert "house_rules:RULES did not load: ValueError: two" in said
        return done

    return call


@pytest.mark.parametrize(
    ("line", "code"), [("rules", 0), ("rules op-limit", 0), ("rules house", 2)]
)
def test_rules_names_a_broken_plugin(with_broken_plugin, line, code):
    done = with_broken_plugin(*line.split())
    assert (done.returncode, done.stdout) == (code, torchdoctor(*line.split()).stdout)


def test_snapshot_names_a_broken_plugin(with_broken_plugin):
    done = with_broken_plugin("snapshot", "--python", sys.executable)
    assert (done.returncode, "environment" in json.loads(done.stdout)) == (0, True)
