"""Plays a release's scenarios against any torchdoctor, each in a new copy of its project."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import venv
from pathlib import Path

try:
    import tomllib
except ImportError:
    import tomli as tomllib

RELEASES = Path(__file__).parent / "releases"


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_toml(path):
    return tomllib.loads(path.read_text(encoding="utf-8"))


def copy_project(release, folder):
    project = shutil.copytree(release / "project", folder.resolve() / "project")
    (project / ".git").mkdir()  # where the search for a configuration ends
    return project


def call(command, cwd, python=sys.executable, variables=None):
    """Runs a line that starts with `torchdoctor` or `python`, as `python`'s environment would."""
    program, *words = shlex.split(command)
    inherited = {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    path = os.pathsep.join([os.path.dirname(python), os.environ["PATH"]])
    return subprocess.run(
        [python, *{"torchdoctor": ["-m", "torchdoctor"], "python": []}[program], *words],
        cwd=cwd,
        env={**inherited, "PATH": path, "COLUMNS": "200", "NO_COLOR": "1", **(variables or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )


def play(release, scenario, folder, python=sys.executable):
    """The exit code, the files written and the JSON document, and apart from them all output."""
    project, variables = copy_project(release, folder), {}
    for need in scenario.get("needs", ()):
        variables |= _NEEDS[need](project)
    cwd, before = project / scenario.get("folder", "."), _contents(project)
    done = call(scenario["command"], cwd, python, variables)
    written = sorted(name for name, data in _contents(project).items() if before.get(name) != data)
    document = done.stdout
    if "document" in scenario and (cwd / scenario["document"]).exists():
        document = (cwd / scenario["document"]).read_text(encoding="utf-8")
    result = {
        "exit_code": done.returncode,
        "written": written,
        "document": json.loads(document) if document.startswith("{") else None,
    }
    return result, done.stdout + done.stderr


def _contents(project):
    files = (f for f in project.rglob("*") if f.is_file() and "__pycache__" not in f.parts)
    return {file.relative_to(project).as_posix(): file.read_bytes() for file in files}


def _plugin(project):
    """Gives the package the metadata that an installer would, with no build and no index."""
    declared = read_toml(project / "plugin/pyproject.toml")["project"]
    name, version = declared["name"], declared["version"]
    info = project / f"plugin/{name}-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, entries in declared["entry-points"].items():
            print(f"[{group}]", *(" = ".join(e) for e in entries.items()), sep="\n", file=file)
    return {"PYTHONPATH": str(info.parent)}


def _empty_environment(project):
    venv.create(project.parent / "empty", symlinks=True)
    return {}


def _one_rank(_):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    return dict(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT=port)


_NEEDS = {"plugin": _plugin, "empty-environment": _empty_environment, "one-rank": _one_rank}
