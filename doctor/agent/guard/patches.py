"""Puts the redirected functions in the place of the standard library's."""

from __future__ import annotations

import builtins
import functools
import genericpath
import io
import os
import sys
from types import SimpleNamespace
from typing import Any, Callable

from .reads import Reads
from .real import real
from .tree import Tree
from .writes import Writes

_TWO_PATHS = ("rename", "replace", "link", "symlink")
# Modules that copy these functions as they load, which a .pth file can make happen before us.
_EARLY_COPIERS = ("pathlib", "pathlib._local", "glob", "bz2", "tarfile", "tokenize", "tempfile")


class _Function:
    """Like a built-in function, it does not bind as a method: pathlib keeps some in classes."""

    def __init__(self, original: Any, replacement: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self.__module__ = "io" if original is real.io_open else "os"
        self._name: str = original.__name__
        self._replacement = replacement

    def __reduce__(self) -> str:
        return self._name

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        try:
            return self._replacement(*args, **options)
        except OSError as problem:
            # Errors name the program's own paths, and not the shadow's.
            paths = [os.fspath(a) if isinstance(a, os.PathLike) else a for a in args[:2]]
            if problem.errno and paths and not isinstance(paths[0], int):
                problem.filename = paths[0]
                if self._name in _TWO_PATHS and len(paths) == 2:
                    problem.filename2 = paths[1]
            raise


def redirect(tree: Tree) -> None:
    """Covers os, open, the import system, and the copies that other modules have taken."""
    reads, writes = Reads(tree), Writes(tree)
    replacements = _of_os(reads, writes)
    swaps = {}
    for name, replacement in replacements.items():
        original = getattr(os, name)
        swaps[id(original)] = function = _Function(original, replacement)
        setattr(os, name, function)
        # shutil asks these sets what it may pass.
        for feature in ("dir_fd", "fd", "follow_symlinks", "effective_ids"):
            if original in (able := getattr(os, f"supports_{feature}")):
                able.add(function)
    swaps[id(real.io_open)] = _redirect_open(writes)
    _replace_copies(swaps)
    _redirect_imports(tree, replacements)
    if os.name == "nt":
        _avoid_windows_shortcuts()


def _of_os(reads: Reads, writes: Writes) -> dict[str, Callable[..., Any]]:
    table: dict[str, Callable[..., Any]] = {"remove": writes.unlink, "fchdir": reads.chdir}
    for name in ("access", "getcwd", "getcwdb", "chdir", "listdir", "scandir"):
        table[name] = getattr(reads, name)
    for name in ("open", "mkdir", "symlink", "link", "unlink", "rmdir", "rename", "replace"):
        table[name] = getattr(writes, name)
    families: list[tuple[str, Callable[[str], Callable[..., Any]]]] = [
        ("stat statvfs pathconf getxattr listxattr", reads.looking),
        ("lstat readlink", lambda name: reads.looking(name, follows=False)),
        ("chmod chown utime truncate chflags setxattr removexattr", writes.changing),
        ("lchmod lchown lchflags", lambda name: writes.changing(name, follows=False)),
        ("mkfifo mknod", writes.making),
    ]
    for names, make in families:
        table.update({name: make(name) for name in names.split() if hasattr(os, name)})
    if os.name != "nt":
        table.update(fchmod=table["chmod"], fchown=table["chown"])
    return {name: function for name, function in table.items() if hasattr(os, name)}


def _redirect_open(writes: Writes) -> _Function:
    # With an opener, the file keeps the name that the program gave it.
    def opener(path: Any, flags: int) -> Any:
        return writes.open(path, flags, 0o666)

    def open_file(*args: Any, **options: Any) -> Any:
        # The program's own opener goes through os.open.
        if len(args) < 8 and options.get("opener") is None:
            options["opener"] = opener
        return real.io_open(*args, **options)

    raw, default = io.FileIO, opener

    class AnyRawFile(type):
        def __instancecheck__(cls, instance: Any) -> bool:
            return (
                isinstance(instance, raw) if cls is FileIO else super().__instancecheck__(instance)
            )

    class FileIO(io.FileIO, metaclass=AnyRawFile):  # type: ignore[metaclass]
        def __init__(
            self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = None
        ) -> None:
            super().__init__(file, mode, closefd, opener or default)

    function = _Function(real.io_open, open_file)
    vars(builtins)["open"] = function
    vars(io).update(open=function, FileIO=FileIO)
    return function


def _replace_copies(swaps: dict[int, _Function]) -> None:
    for module in filter(None, map(sys.modules.get, _EARLY_COPIERS)):
        defined = (value for value in vars(module).values() if isinstance(value, type))
        classes = [kind for kind in defined if kind.__module__ == module.__name__]
        for owner in (module, *classes):
            for name, value in list(vars(owner).items()):
                copied = value.__func__ if isinstance(value, staticmethod) else value
                if id(copied) in swaps:
                    setattr(owner, name, swaps[id(copied)])


def _redirect_imports(tree: Tree, replacements: dict[str, Callable[..., Any]]) -> None:
    """The import system has its own handles on the file functions."""
    machinery = vars(sys.modules["_frozen_importlib_external"])
    library = os.path.dirname(os.__file__) + os.sep

    def unless_installed(original: Any, replacement: Callable[..., Any]) -> Callable[..., Any]:
        # Thousands of calls go to installed packages, and those keep their speed.
        def choose(path: str) -> Any:
            installed = isinstance(path, str) and ("-packages" in path or path.startswith(library))
            return (original if installed else replacement)(path)

        return choose

    its_os, its_io = (SimpleNamespace(**vars(machinery[name])) for name in ("_os", "_io"))
    open_code = its_io.open_code
    for name in ("getcwd", "open", "mkdir", "replace", "unlink"):
        setattr(its_os, name, replacements[name])
    its_os.stat = unless_installed(real.stat, replacements["stat"])
    its_os.listdir = unless_installed(real.listdir, replacements["listdir"])

    def open_merged_code(path: str) -> Any:
        return open_code(tree.physical(tree.find(path)))

    its_io.open_code = vars(io)["open_code"] = unless_installed(open_code, open_merged_code)
    its_io.FileIO = io.FileIO
    machinery.update(_os=its_os, _io=its_io)


def _avoid_windows_shortcuts() -> None:
    """From Python 3.12, these go to Windows without passing through os."""
    for name in ("exists", "lexists", "isdir", "isfile", "islink"):
        if hasattr(genericpath, name):
            setattr(os.path, name, getattr(genericpath, name))
    vars(__import__("_winapi")).pop("CopyFile2", None)
    # So does abspath, which would name the shadow after a chdir into it.
    absolute = os.path.abspath
    vars(os.path)["abspath"] = lambda path: absolute(
        os.path.join(os.getcwdb() if isinstance(path, bytes) else os.getcwd(), path)
    )
