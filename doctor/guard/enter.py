"""A script for Linux that puts itself behind a kernel guard, and then becomes the command.

enter.py landlock|overlay JSON_LIST COMMAND [ARG...]
"""

import ctypes
import json
import os
import signal
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 13, 1 << 14
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
_PR_SET_NO_NEW_PRIVS = 38


def _call(name: str, *arguments: int | bytes) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_version() -> int:
    """0 where the kernel lacks it."""
    try:
        return _call("syscall", _CREATE_RULESET, 0, 0, 1)
    except OSError:
        return 0


def _enter_landlock(writable: list[str]) -> None:
    version = landlock_version()
    of_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    of_folders = of_files | _REMOVE_AND_MAKE | (_REFER if version >= 2 else 0)
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("=Q", of_folders), 8, 0)
    rights = {path: of_folders if os.path.isdir(path) else of_files for path in writable}
    # Device nodes, ptys and thread names are written, but never made or removed.
    rights.update({"/dev": of_files, "/proc": of_files})
    # `> /dev/stderr` opens the log file again.
    rights |= {path: of_files for path in ("/dev/stdout", "/dev/stderr") if os.path.isfile(path)}
    for path, granted in rights.items():
        try:
            place = os.open(path, os.O_PATH)
        except FileNotFoundError:
            continue
        _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", granted, place), 0)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)


def _enter_overlay(bubblewrap: list[str]) -> None:
    """Joins the mounts that bubblewrap makes for a waiting shell.

    As the command's parent, bubblewrap would die of the signals meant for the command, and
    would report a crash as an exit status.
    """
    folder = os.getcwd()
    (its_input, release), (answer, its_output) = os.pipe(), os.pipe()
    child = os.posix_spawn(
        bubblewrap[0],
        [*bubblewrap, "/bin/sh", "-c", "echo $$; read _"],
        os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, its_input, 0), (os.POSIX_SPAWN_DUP2, its_output, 1)],
    )
    os.close(its_output)
    try:
        shell = os.read(answer, 32).decode().strip()
        if not shell:
            raise OSError("bubblewrap could not mount the overlay")
        user, mounts = (os.open(f"/proc/{shell}/ns/{n}", os.O_RDONLY) for n in ("user", "mnt"))
    finally:
        os.close(release)
        os.waitpid(child, 0)
    if not os.path.samestat(os.fstat(user), os.stat("/proc/self/ns/user")):
        _call("setns", user, 0)
    _call("setns", mounts, 0)
    os.chdir(folder)


def _main(kind: str, arguments: str, *command: str) -> int:
    try:
        {"landlock": _enter_landlock, "overlay": _enter_overlay}[kind](json.loads(arguments))
    except OSError as error:
        print(f"torchdoctor: the write guard could not start: {error}", file=sys.stderr)
        return 125
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"torchdoctor: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
