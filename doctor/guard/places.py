"""The places that a guarded program may really write."""

import contextlib
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..base.errors import UsageError

_SHARED_MEMORY = "/dev/shm"
_DARWIN_USER_TEMP_DIR, _DARWIN_USER_CACHE_DIR = 65537, 65538


def is_within(path: str, folders: Iterable[str]) -> bool:
    """By their names alone: no link is followed."""
    return any(Path(path).is_relative_to(folder) for folder in folders)


def allowed(path: str) -> str:
    """The real path of an --allow-write."""
    if not path or not os.path.exists(os.path.expanduser(path)):
        raise UsageError(
            f"--allow-write: '{path}' does not exist. Create it, or name the folder that holds it."
        )
    resolved = _resolved(path)
    if resolved == os.path.dirname(resolved):
        raise UsageError(f"--allow-write: '{path}' is the whole disk. For that, pass --guard off.")
    return resolved


def refuse_shared_memory(allowed: Sequence[str]) -> None:
    """Raises UsageError for a working directory that no guard can protect."""
    here = os.getcwd()
    if is_within(here, [os.path.realpath(_SHARED_MEMORY)]) and not is_within(here, allowed):
        raise UsageError(
            f"Files under {_SHARED_MEMORY} cannot be protected, since workers write there. "
            "Run from another folder, or accept that with --allow-write ."
        )


def caches() -> list[str]:
    """Downloads and compiled kernels, which the real run would write the same way."""
    cache = _setting("XDG_CACHE_HOME", "~/.cache")
    hugging_face = _setting("HF_HOME", f"{cache}/huggingface")
    folders = [
        _setting("HF_HUB_CACHE", _setting("HUGGINGFACE_HUB_CACHE", f"{hugging_face}/hub")),
        _setting("HF_XET_CACHE", f"{hugging_face}/xet"),
        _setting("TORCH_HOME", f"{cache}/torch") + "/hub",
    ]
    if sys.platform == "linux":
        folders += [
            _setting("TRITON_CACHE_DIR", _setting("TRITON_HOME", "~") + "/.triton/cache"),
            _setting("CUDA_CACHE_PATH", "~/.nv/ComputeCache"),
            _setting("PYTORCH_KERNEL_CACHE_PATH", f"{cache}/torch/kernels"),
        ]
        if os.path.exists("/dev/kfd"):  # an AMD GPU
            folders += [
                _setting("MIOPEN_CUSTOM_CACHE_DIR", "~/.cache/miopen"),
                _setting("MIOPEN_USER_DB_PATH", "~/.config/miopen"),
            ]
    # HF_HUB_CACHE=. must not lay the whole project open.
    precious = (os.getcwd(), _resolved("~"))
    return [f for f in map(_resolved, folders) if not any(is_within(p, [f]) for p in precious)]


def of_devices() -> list[str]:
    """Where workers share memory, or where Metal keeps what it compiles."""
    if sys.platform != "darwin":
        return [os.path.realpath(_SHARED_MEMORY)] if os.path.isdir(_SHARED_MEMORY) else []
    # Metal keeps its shaders and graphs in the per-user folders, whatever TMPDIR says.
    with contextlib.suppress(OSError, ValueError):
        cache, temp = os.confstr(_DARWIN_USER_CACHE_DIR), os.confstr(_DARWIN_USER_TEMP_DIR)
        if cache and temp:
            return [_resolved(cache), _resolved(f"{temp}/com.apple.MetalPerformanceShadersGraph")]
    return []


def moved_caches(scratch: Path, overlaid: Sequence[str]) -> dict[str, str]:
    """Variables for caches that compilers write, which Python cannot redirect."""
    cache = _setting("XDG_CACHE_HOME", "~/.cache")
    # These are never left writable: a build that is cut short leaves a lock that blocks the next.
    usual = {
        "TORCH_EXTENSIONS_DIR": _setting("TORCH_EXTENSIONS_DIR", f"{cache}/torch_extensions"),
        "TORCHINDUCTOR_CACHE_DIR": os.environ.get("TORCHINDUCTOR_CACHE_DIR"),  # else in TMPDIR
    }
    return {
        name: str(scratch / name.lower())
        for name, folder in usual.items()
        if folder and not is_within(_resolved(folder), overlaid)
    }


def _setting(name: str, default: str) -> str:
    return os.environ.get(name) or default


def _resolved(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))
