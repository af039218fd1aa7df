"""Folders that last as long as the guard."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

# A socket's path holds about 104 bytes, and torch and multiprocessing add up to 50 to TMPDIR.
_LONGEST_BASE = 40


@contextlib.contextmanager
def temporary_folder(prefix: str, base: str | None = None) -> Iterator[Path]:
    """Its real path. It is removed whatever modes are left in it."""
    folder = os.path.realpath(tempfile.mkdtemp(prefix=prefix, dir=base))
    try:
        yield Path(folder)
    finally:
        # overlayfs, and some programs, leave folders that even their owner cannot enter.
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                if not os.path.islink(path):
                    with contextlib.suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def socket_folder() -> contextlib.AbstractContextManager[Path]:
    """A temporary folder whose path is short enough for sockets."""
    too_long = len(os.path.realpath(tempfile.gettempdir())) > _LONGEST_BASE
    use_tmp = too_long and os.name == "posix" and os.access("/tmp", os.W_OK)
    return temporary_folder("td-", "/tmp" if use_tmp else None)


@contextlib.contextmanager
def lent_folders(paths: Sequence[str]) -> Iterator[list[str]]:
    """The kernel can only allow what exists. What is made here, and stays empty, goes again."""
    made = []
    for path in map(Path, paths):
        for folder in reversed((path, *path.parents)):
            with contextlib.suppress(OSError):
                folder.mkdir()
                made.append(folder)
    try:
        yield [path for path in paths if os.path.isdir(path)]
    finally:
        for folder in reversed(made):
            with contextlib.suppress(OSError):
                folder.rmdir()
