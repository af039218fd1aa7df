"""The file functions as they were before redirection."""

import errno
import io
import os
import stat
from types import SimpleNamespace
from typing import Any

real: Any = SimpleNamespace(**vars(os), io_open=io.open)


def error(number: int, path: Any = None) -> OSError:
    """The OSError that the kernel would give for this errno."""
    return OSError(number, os.strerror(number), path)


def kind_of(path: str) -> int:
    """The S_IFMT bits of the entry itself, or 0 if there is none."""
    try:
        return stat.S_IFMT(real.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return 0


def leads_to(path: Any, physical: str) -> bool:
    """Whether the kernel, which knows nothing of the shadow, finds `physical` at `path`."""
    try:
        return os.path.samestat(real.stat(path), real.stat(physical))
    except OSError:
        return False


def copy_entry(source: str, target: str) -> None:
    """Copies a file or a link with its mode and times, or makes a folder like `source`."""
    status = real.lstat(source)
    if stat.S_ISLNK(status.st_mode):
        real.symlink(real.readlink(source), target)
        return
    if stat.S_ISDIR(status.st_mode):
        real.mkdir(target)
        real.chmod(target, stat.S_IMODE(status.st_mode) | 0o700)
        return
    if stat.S_ISREG(status.st_mode):
        with real.io_open(source, "rb") as old, real.io_open(target, "wb") as new:
            for block in iter(lambda: old.read(2**20), b""):
                new.write(block)
    else:
        real.mkfifo(target)  # stands in for any special file: reading one could block
    real.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    real.chmod(target, stat.S_IMODE(status.st_mode))


def move(source: str, target: str) -> None:
    """os.replace, also where a guard makes one file system look like several.

    An overlay refuses to rename the folders under it, and the first Landlock refuses any
    move between folders.
    """
    try:
        real.replace(source, target)
    except OSError as problem:
        if problem.errno != errno.EXDEV:
            raise
        if kind_of(target):
            (real.rmdir if kind_of(target) == stat.S_IFDIR else real.unlink)(target)
        copy_entry(source, target)
        if kind_of(source) != stat.S_IFDIR:
            real.unlink(source)
            return
        for name in real.listdir(source):
            move(os.path.join(source, name), os.path.join(target, name))
        real.rmdir(source)


def path_of(descriptor: int) -> str:
    """Where an open file is, as the kernel sees it."""
    if kind_of("/proc/self/fd"):
        return str(real.readlink(f"/proc/self/fd/{descriptor}"))
    import fcntl

    get_path = 50  # macOS's F_GETPATH, which Python 3.8 does not name
    return os.fsdecode(fcntl.fcntl(descriptor, get_path, bytes(1024)).split(b"\0")[0])
