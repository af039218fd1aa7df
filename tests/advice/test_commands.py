import os
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.machines import machine, package
from torchdoctor.advice.commands import Order, command_for
from torchdoctor.facts import Interpreter

ORDER = Order(["torch==2.8.0+cu128", "numpy<2"])
INDEX = "https://download.pytorch.org/whl/cu128"


def using(executable="python", packages=(), **facts):
    return replace(machine(packages=packages), interpreter=Interpreter(executable, None, **facts))


@pytest.mark.parametrize(
    ("installer", "command"),
    [
        ("pip", f"/env/py -m pip install torch==2.8.0+cu128 'numpy<2' --extra-index-url {INDEX}"),
        ("ensurepip", f"/env/py -m ensurepip && /env/py -m pip install torch==2.8.0+cu128 'numpy<2' --extra-index-url {INDEX}"),
        ("uv", f"uv pip install --python /env/py torch==2.8.0+cu128 'numpy<2' --extra-index-url {INDEX} --index-strategy unsafe-best-match"),
        ("uv-project", f"uv add --frozen --index pytorch-cu128={INDEX} torch==2.8.0+cu128 && uv add 'numpy<2'"),
        ("poetry", f"poetry source add --priority explicit pytorch-cu128 {INDEX} && poetry add --source pytorch-cu128 torch==2.8.0+cu128 && poetry add 'numpy<2'"),
    ],
)  # fmt: skip
def test_each_installer(installer, command):
    assert command_for(ORDER, using("/env/py", installer=installer)) == command


def test_conda_changes_its_own_packages_and_hands_torch_to_pip():
    own = [replace(package(name, "1.0"), installer="conda") for name in ("torch", "numpy")]
    assert command_for(ORDER, using(packages=own, conda_prefix="/envs/a")).split(" && ") == [
        "conda remove -y -p /envs/a --force pytorch",
        "conda install -y -p /envs/a 'numpy<2'",
        f"python -m pip install torch==2.8.0+cu128 --extra-index-url {INDEX}",
    ]


@pytest.mark.parametrize(
    ("shell", "command"),
    [
        ("cmd", r'''"C:\Bob's $env\python.exe" -m pip install "numpy<2"'''),
        ("powershell", r"& 'C:\Bob''s $env\python.exe' -m pip install 'numpy<2'"),
    ],
)
def test_windows_shells(shell, command):
    assert (
        command_for(Order(["numpy<2"]), using(r"C:\Bob's $env\python.exe", shell=shell)) == command
    )


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_a_real_shell_gets_the_words_back(path):
    command = command_for(Order(["numpy<2"]), using(path))
    done = subprocess.run(["sh", "-c", f"printf '%s\\0' {command}"], capture_output=True)
    assert done.stdout.decode(sys.getfilesystemencoding()).split("\0")[:-1] == [
        path,
        "-m",
        "pip",
        "install",
        "numpy<2",
    ]
