"""Chooses the best guard that this machine has, and clears up after it."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..agent.protocol.tasks import GUARD_VARIABLE
from ..base.errors import UsageError
from . import landlock, overlay, places, seatbelt, trackers
from .barrier import Barrier
from .denials import Denials
from .folders import lent_folders, socket_folder, temporary_folder

Mode = Literal["kernel", "python", "off"]

_PYTHON_MISSES = (
    "programs that are not Python (rm, mv, a shell's >) and libraries that write from C can "
    "still change your files"
)
_PYTHON = Barrier((), f"Only Python's own writes were redirected: {_PYTHON_MISSES}.")
_OFF = Barrier((), "The write guard was off, so the program could change your files.")


@dataclass(frozen=True)
class Guard:
    scratch: Path  # the guarded processes and the tool see the same files here
    variables: Mapping[str, str]
    description: str
    _prefix: Sequence[str]
    _denials: Denials | None

    def command(self, argv: Sequence[str]) -> list[str]:
        """The wrapper becomes the command, so its process id and ending are the command's."""
        return [*self._prefix, *argv]

    def denied_path(self, text: str) -> str | None:
        """The path that the guard kept from the program, if `text` complains of one."""
        return self._denials.find(text) if self._denials else None


@contextmanager
def guarded(mode: Mode | None, allow_write: Sequence[str], insist: bool) -> Iterator[Guard]:
    """Guards commands that start in the working directory. No `mode` means the best there is."""
    allowed = [places.allowed(path) for path in allow_write]
    if insist and mode != "off":
        places.refuse_shared_memory(allowed)
    with ExitStack() as stack:
        root = stack.enter_context(temporary_folder("torchdoctor-"))
        scratch = root / "scratch"
        scratch.mkdir()
        variables = trackers.switches(scratch)
        if mode == "off":
            yield Guard(scratch, {**variables, GUARD_VARIABLE: ""}, _OFF.description, (), None)
            return

        temporary = str(stack.enter_context(socket_folder()))
        caches = stack.enter_context(lent_folders(places.caches()))
        writable = [str(scratch), temporary, *caches, *places.of_devices(), *allowed]
        barrier = None if mode == "python" else _kernel_barrier(root, writable)
        if not barrier and (mode == "kernel" or (mode is None and insist)):
            raise UsageError(
                "This system has no kernel write guard (bubblewrap, Landlock or sandbox-exec). "
                f"Pass --guard python to redirect Python's own writes alone; {_PYTHON_MISSES}."
            )
        barrier = barrier or _PYTHON

        shadow = scratch / "shadow"
        (shadow / "files").mkdir(parents=True)
        (shadow / "journal").touch()
        direct = [*writable, *barrier.overlaid]
        variables[GUARD_VARIABLE] = json.dumps({"shadow": str(shadow), "direct": direct})
        variables.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temporary))
        variables["PYTHONDONTWRITEBYTECODE"] = "1"
        variables.update(places.moved_caches(scratch, barrier.overlaid))
        denials = Denials(os.getcwd(), writable, str(shadow / "files"), barrier is not _PYTHON)
        yield Guard(scratch, variables, barrier.description, barrier.prefix, denials)


def _kernel_barrier(root: Path, writable: Sequence[str]) -> Barrier | None:
    best = overlay.barrier(root / "layers", writable)
    return best or landlock.barrier(writable) or seatbelt.barrier(writable)
