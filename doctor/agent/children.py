"""Hands the agent on to a child that is given variables of its own, or is started with -I."""

from __future__ import annotations

import os
import sys
from typing import Any, Mapping

from .hooks import after_import, around
from .protocol import carriers
from .protocol.tasks import FOLDER_VARIABLE


def install(bytecode: str) -> None:
    """Comes before the program can change this process's variables."""
    names = os.environ.get(carriers.NAMES_VARIABLE, "").split()
    ours = {k: v for k, v in os.environ.items() if k in names or k.startswith("TORCHDOCTOR_")}

    def carrying(given: Mapping[Any, Any] | None) -> Any:
        chosen = os.environ if given is None else given
        variables = {os.fsdecode(name): value for name, value in chosen.items()}
        if variables.get(FOLDER_VARIABLE, ours[FOLDER_VARIABLE]) != ours[FOLDER_VARIABLE]:
            return given  # the program runs a rehearsal of its own
        path = os.fsdecode(variables.get("PYTHONPATH", ""))
        if FOLDER_VARIABLE not in variables:
            variables = {**ours, **variables}
        elif path.startswith(carriers.STARTUP):
            return given
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, (carriers.STARTUP, path)))
        return variables

    def flagged(words: Any) -> Any:
        is_list = isinstance(words, (list, tuple))
        return carriers.past_isolation(words, bytecode) if is_list else words

    def start(original: Any, /, *args: Any, **options: Any) -> Any:
        if len(args) == 3:
            args = args[0], flagged(args[1]), carrying(args[2])
        return original(*args, **options)

    for name in ("execve", "posix_spawn", "posix_spawnp"):
        if hasattr(os, name):
            around(os, name)(start)
    around(os, "execv")(lambda original, path, words: original(path, flagged(words)))

    def patch(subprocess: Any) -> None:
        @around(subprocess.Popen, "_execute_child")
        def execute(original: Any, process: Any, words: Any, /, *args: Any) -> Any:
            # executable, preexec_fn, close_fds, pass_fds and cwd come before env.
            return original(process, flagged(words), *args[:5], carrying(args[5]), *args[6:])

        if sys.flags.ignore_environment:  # which multiprocessing passes on to its workers
            flag = f"-Xpycache_prefix={bytecode}"
            around(subprocess, "_args_from_interpreter_flags")(lambda own: [*own(), flag])

    after_import("subprocess", patch)
