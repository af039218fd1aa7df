"""macOS denies every write outside a list of places."""

import functools
import os
import sys
from collections.abc import Sequence

from .barrier import Barrier, succeeds

_PROGRAM = "/usr/bin/sandbox-exec"


def barrier(writable: Sequence[str]) -> Barrier | None:
    """None where sandbox-exec does not work."""
    if not _works():
        return None
    return Barrier(
        prefix(writable),
        "sandbox-exec denied writes to your files and Python's were redirected; a program that "
        "is not Python cannot write.",
    )


def prefix(writable: Sequence[str]) -> list[str]:
    """The paths must be resolved. They travel as parameters, which need no quoting."""
    paths = ["/dev", *writable]
    places = " ".join(f'(subpath (param "W{index}"))' for index in range(len(paths)))
    profile = f"(version 1) (allow default) (deny file-write*) (allow file-write* {places})"
    values = [word for index, path in enumerate(paths) for word in ("-D", f"W{index}={path}")]
    # macOS strips these from the environment of its own programs, such as sandbox-exec.
    loader = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("DYLD_")]
    return [_PROGRAM, *values, "-p", profile, *(["/usr/bin/env", *loader] if loader else [])]


@functools.cache
def _works() -> bool:
    # It fails inside another sandbox.
    return sys.platform == "darwin" and succeeds([*prefix([]), "/usr/bin/true"])
