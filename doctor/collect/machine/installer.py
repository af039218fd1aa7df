"""Tells which installer and shell the user has, so that a command can be run as printed."""

import contextlib
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

import psutil

from ...facts import Installer, Package, Shell


def find_installer(prefix: str, has_pip: bool, packages: Mapping[str, Package]) -> Installer:
    installers = [package.installer for package in packages.values()]
    used = packages["torch"].installer if "torch" in packages else _commonest(installers)
    if used == "poetry" and Path("poetry.lock").exists():
        return "poetry"
    if used == "uv" and Path(prefix).parent == Path.cwd() and Path("uv.lock").exists():
        return "uv-project"  # or the next `uv run` would undo the fix
    if shutil.which("uv") and (used == "uv" or not has_pip):
        return "uv"
    return "pip" if has_pip else "ensurepip"


def find_shell() -> Shell:
    if sys.platform == "win32":
        with contextlib.suppress(psutil.Error):
            for parent in psutil.Process().parents():
                name = Path(parent.name()).stem.lower()
                if name in ("cmd", "bash", "powershell", "pwsh"):
                    return "cmd" if name == "cmd" else "posix" if name == "bash" else "powershell"
        return "cmd"
    return "posix"


def _commonest(names: list[str]) -> str:
    return max(sorted(set(names)), key=names.count, default="pip")
