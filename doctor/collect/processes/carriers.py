"""Sets a command up so that the agent enters each Python that it starts."""

import contextlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...agent.protocol import carriers
from ...agent.protocol.tasks import FOLDER_VARIABLE

_SECOND_WAY = Path(carriers.STARTUP).with_name("second_way.py")
# Or `uv run` would first install into the project's environment, and write to its cache.
_QUIET_UV = {"UV_NO_SYNC": "1", "UV_NO_CACHE": "1"}
_ENV = """#!{shell}
case "$1" in -i|-|--ignore-environment) case "$2" in -*|"") ;; *)
    shift
    exec {env} -i {kept} "$@"
esac; esac
exec {env} "$@"
"""


def carrying(
    command: Sequence[str], variables: Mapping[str, str | None], folder: str, python: str | None
) -> tuple[list[str], dict[str, str | None]]:
    """The command and its variables. All that they need is written in the request's folder."""
    merged = {**os.environ, **variables}
    bytecode = Path(folder, carriers.BYTECODE_FOLDER)
    bytecode.mkdir()
    if python:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            script = [python, "-I", "-S", "-B", str(_SECOND_WAY), str(bytecode)]
            subprocess.run(script, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    ours = {
        **_QUIET_UV,
        **variables,
        FOLDER_VARIABLE: folder,
        "PYTHONPYCACHEPREFIX": str(bytecode),
        carriers.OWN_PREFIX_VARIABLE: merged.get("PYTHONPYCACHEPREFIX"),
    }
    kept = [name for name, value in ours.items() if value is not None and name != "PYTHONPATH"]
    ours[carriers.NAMES_VARIABLE] = " ".join(kept)
    ours["PYTHONPATH"] = os.pathsep.join(filter(None, (carriers.STARTUP, merged.get("PYTHONPATH"))))
    if os.name == "posix" and (env := shutil.which("env")) and (path := merged.get("PATH")):
        names = (*kept, carriers.NAMES_VARIABLE, "TORCHDOCTOR_PROCESS")
        ours["PATH"] = _wrap_env(env, names, Path(folder, "bin")) + os.pathsep + path
    return carriers.past_isolation(command, str(bytecode)), ours


def _wrap_env(env: str, names: Sequence[str], folder: Path) -> str:
    """A folder for PATH, whose `env -i` keeps these variables and our part of PYTHONPATH."""
    words = [f'${{{name}+"{name}=${name}"}}' for name in names]
    words.append(shlex.quote(f"PYTHONPATH={carriers.STARTUP}"))
    folder.mkdir()
    # dash would drop exported functions, and without -p bash would read BASH_ENV.
    shell = "/bin/bash -p" if os.path.exists("/bin/bash") else "/bin/sh"
    script = _ENV.format(shell=shell, env=shlex.quote(env), kept=" ".join(words))
    (folder / "env").write_bytes(os.fsencode(script))
    (folder / "env").chmod(0o755)
    return str(folder)
