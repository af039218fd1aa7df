import subprocess
import sys

import pytest

from torchdoctor.repair.online.names import Contents
from torchdoctor.repair.online.needs import Need, need_in

IMPL = {"p/impl.py": "def x(): ..."}
SERVES = "\ndef __getattr__(n):\n  import importlib\n  "
TABLE = "t = {'impl': ['x']}" + SERVES + "return getattr(importlib.import_module('p.impl'), n)"
CASES = [
    ("def x(): ...", {}, True),
    ("a, (b, x) = 1, (2, 3)", {}, True),
    ("import os as x", {}, True),
    ("try:\n  import absent\nexcept ImportError:\n  class x: ...", {}, True),
    ("", {"p/x.py": ""}, True),
    ("from .impl import x", IMPL, True),
    ("from os import sep as x", {}, True),
    ("from .impl import *", IMPL, True),
    ("from .a import *", {**IMPL, "p/a.py": "from p.impl import *"}, True),
    ("from .a import *", {"p/a.py": "__all__ = []\n__all__ += ['x']\nx = 1"}, True),
    (TABLE, IMPL, True),
    ("t = {}\nt['impl'] = ['x']" + TABLE[TABLE.index("\n") :], IMPL, True),
    ("t = {'x': '.impl'}" + TABLE[TABLE.index("\n") :], IMPL, True),
    ("def __getattr__(n):\n  if n == 'x':\n    return 1\n  raise AttributeError(n)", {}, True),
    ("TYPE_CHECKING = False\nif TYPE_CHECKING:\n  from .impl import x" + TABLE[TABLE.index("\n") :], IMPL, True),
    ("globals()['x'] = 1", {"p/__init__.pyi": "x: int"}, True),
    ("# x\ns = 'x'\ndef f():\n  x = 1\nclass C:\n  x = 1", IMPL, False),
    ("x = 1\ndel x", {}, False),
    ("x: int", {}, False),
    ("from .impl import x as y", IMPL, False),
    ("try:\n  from .a import x\nexcept ImportError: pass", {"p/a.py": ""}, False),
    ("from .a import *", {"p/a.py": "__all__ = ['y']\nx = y = 1"}, False),
    ("from .a import *", {"p/a.py": "from p import *"}, False),
    ("TYPE_CHECKING = False\nif TYPE_CHECKING:\n  from .impl import x", IMPL, False),
    ("if __name__ == '__main__':\n  x = 1", {}, False),
    ("", {"p/__init__.pyi": "x: int"}, False),
    ("gone = {'x': 'Use y.'}" + SERVES + "raise AttributeError(n)", IMPL, None),
    ("def __getattr__(n):\n  if n == 'x':\n    raise AttributeError('gone')\n  raise AttributeError(n)", {}, None),
    ("from os.path import *", {}, None),
    ("print 'x'", {}, None),
]  # fmt: skip


def contents(files):
    return Contents(files, lambda name: files[name].encode())


@pytest.mark.parametrize(("source", "others", "answer"), CASES)
def test_the_files_say_what_python_finds(tmp_path, source, others, answer):
    files = {"p/__init__.py": source, **others}
    assert contents(files).has("p", "x") is answer
    (tmp_path / "p").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    words = [sys.executable, "-SB", "-c", "from p import x"]
    assert (subprocess.run(words, cwd=tmp_path, capture_output=True).returncode == 0) == bool(
        answer
    )


@pytest.mark.parametrize(
    ("file", "there"),
    [
        ("p/m.py", True),
        ("p/m/inner.py", True),
        ("p/m.cpython-311-x86_64-linux-gnu.so", True),
        ("p-1.0.data/purelib/p/m/__init__.py", True),
        ("p/m.pyi", False),
        ("p/m/notes.txt", False),
        ("p/more.py", False),
    ],
)
def test_modules(file, there):
    assert contents({file: ""}).has("p.m", None) is there


def test_a_compiled_module_is_unknown_without_a_stub():
    assert contents({"p/m.abi3.so": ""}).has("p.m", "x") is None
    assert contents({"p/m.abi3.so": "", "p/m.pyi": "def x(): ..."}).has("p.m", "x")


def test_one_of_hundreds_of_star_imports():
    files = {f"p/m{n}.py": "" for n in range(300)} | {"p/zebra.py": "class ZebraModel: ..."}
    files["p/__init__.py"] = "\n".join(f"from .{file[2:-3]} import *" for file in files)
    assert contents(files).has("p", "ZebraModel")
    assert contents(files).has("p", "Other") is None


@pytest.mark.parametrize(
    ("error", "need"),
    [
        ("ImportError: cannot import name 'x' from 'p.m' (/site/p/m.py)", Need("p.m", "x")),
        ("AttributeError: module 'p' has no attribute 'x'. Did you mean: 'y'?", Need("p", "x")),
        ("ModuleNotFoundError: No module named 'p.m'", Need("p.m")),
        ("ImportError: cannot import name 'x' from partially initialized module 'p'", None),
        ("AttributeError: partially initialized module 'p' has no attribute 'x'", None),
        ("TypeError: f() got an unexpected keyword argument 'x'", None),
    ],
)
def test_what_an_error_asks_for(error, need):
    assert need_in(error) == need
