"""bubblewrap lays a throwaway layer over the usual places, and makes the rest read-only."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .barrier import Barrier, entering, succeeds
from .places import is_within

_USUAL = ("/tmp", "/var/tmp", "/data", "/scratch", "/workspace", "/mnt", "/opt", "/srv")
_NAMED_BY = ("SCRATCH", "WORK", "XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME")
# Making a deleted folder again needs extended attributes, which some file systems lack.
_TRIAL = 'cd "$0" && rm -r folder && mkdir folder && test ! -e folder/file'

_probed: dict[tuple[str, ...], bool] = {}


def barrier(layers: Path, writable: Sequence[str]) -> Barrier | None:
    """None where bubblewrap cannot overlay even the working directory."""
    program = shutil.which("bwrap") if sys.platform == "linux" else None
    if not program:
        return None
    here, home = os.getcwd(), os.path.expanduser("~")
    named = [os.environ.get(name, "") for name in _NAMED_BY]
    # One file system that cannot be overlaid should not cost the working directory its layer.
    for wanted in ([here, home, tempfile.gettempdir(), *_USUAL, *named], [here]):
        covered = _coverable(wanted, writable)
        if covered and _works(program, layers, covered):
            shown = ", ".join("~" if path == os.path.realpath(home) else path for path in covered)
            return Barrier(
                _prefix(program, layers / "run", covered, writable),
                f"An overlay (bubblewrap) discarded all writes under {shown}; "
                "elsewhere Python's were redirected, and other programs cannot write.",
                covered,
            )
    return None


def _coverable(wanted: Sequence[str], writable: Sequence[str]) -> list[str]:
    mounts = _mount_points()
    covered: list[str] = []
    for folder in sorted({os.path.realpath(path) for path in wanted if os.path.isdir(path)}):
        # An overlay would hide whatever is mounted below it.
        holds_mount = any(point != folder and is_within(point, [folder]) for point in mounts)
        if holds_mount or is_within(folder, writable) or not os.access(folder, os.W_OK):
            continue
        if not any(_reaches(outer, folder) for outer in covered):
            covered.append(folder)
    return covered


def _reaches(outer: str, folder: str) -> bool:
    """Without root, an overlay cannot write below a folder of another owner or group."""
    if not is_within(folder, [outer]):
        return False
    between = [p for p in (Path(folder), *Path(folder).parents) if Path(outer) in p.parents]
    owners = {(status.st_uid, status.st_gid) for status in map(os.stat, between)}
    return os.getuid() == 0 or owners <= {(os.getuid(), os.getgid())}


def _mount_points() -> list[str]:
    try:
        lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    except OSError:
        return []
    return [
        os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), line.split()[4]))
        for line in lines
    ]


def _prefix(
    program: str, layers: Path, covered: Sequence[str], writable: Sequence[str]
) -> list[str]:
    words = [os.path.abspath(program), "--ro-bind", "/", "/"]
    words += ["--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc"]
    for index, folder in enumerate(covered):
        upper, work = layers / f"upper{index}", layers / f"work{index}"
        upper.mkdir(parents=True)
        work.mkdir()
        upper.chmod(os.stat(folder).st_mode | 0o700)
        words += ["--overlay-src", folder, "--overlay", str(upper), str(work), folder]
    for path in sorted(writable):
        if not is_within(path, ["/dev"]):
            words += ["--bind-try", path, path]
    return entering("overlay", words)


def _works(program: str, layers: Path, covered: Sequence[str]) -> bool:
    """Mounts the real folders, but writes only to one made for the purpose."""
    key = (program, tempfile.gettempdir(), *covered)
    if key not in _probed:
        trial = layers / f"trial{len(_probed)}"
        lower = trial / "lower"
        (lower / "folder").mkdir(parents=True)
        (lower / "folder/file").touch()
        prefix = _prefix(program, trial, [*covered, str(lower)], [])
        passed = succeeds([*prefix, "/bin/sh", "-c", _TRIAL, str(lower)])
        _probed[key] = passed and (lower / "folder/file").exists()
    return _probed[key]
