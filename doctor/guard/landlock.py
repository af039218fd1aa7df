"""Linux denies every write outside a list of places."""

import functools
import sys
from collections.abc import Sequence

from .barrier import Barrier, entering, succeeds
from .enter import landlock_version


def barrier(writable: Sequence[str]) -> Barrier | None:
    """None where Landlock does not work."""
    if not (version := _working_version()):
        return None
    misses = "a file's mode and times" if version >= 3 else "a file's mode, times and length"
    return Barrier(
        entering("landlock", writable),
        "Landlock denied writes to your files and Python's were redirected; a program that is "
        f"not Python cannot write, but can still change {misses}.",
    )


@functools.cache
def _working_version() -> int:
    version = landlock_version() if sys.platform == "linux" else 0
    # A container's system call filter can let the question through, and refuse the rest.
    return version if version and succeeds([*entering("landlock", []), "/bin/sh", "-c", ":"]) else 0
