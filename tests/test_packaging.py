import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.cli import ROOT
from torchdoctor.base.text_file import parse_toml

PROJECT = parse_toml((ROOT / "pyproject.toml").read_text())
LINES = (ROOT / "tools/lock.txt").read_text().splitlines()
LOCKED = [Requirement(line) for line in LINES if not line.startswith("#")]


def test_every_folder_of_source_is_in_the_wheel():
    listed = PROJECT["tool"]["setuptools"]["packages"]
    folders = {
        ".".join((name, *file.parent.relative_to(ROOT / top).parts))
        for top, name in (("doctor", "torchdoctor"), ("rules", "torchdoctor.rules"))
        for file in (ROOT / top).rglob("*.py")
    }
    assert set(listed) == folders


@pytest.mark.parametrize("system", ["linux", "darwin", "win32"])
@pytest.mark.parametrize("python", ["3.10", "3.11", "3.14"])
def test_the_lock_covers_the_dependencies(python, system):
    machine = dict(python_version=python, python_full_version=f"{python}.0", sys_platform=system)

    def here(requirements):
        return [r for r in requirements if not r.marker or r.marker.evaluate(machine)]

    pins = {pin.name: str(pin.specifier).removeprefix("==") for pin in here(LOCKED)}
    project = PROJECT["project"]
    declared = [*project["dependencies"], *project["optional-dependencies"]["dev"]]
    for wanted in here(map(Requirement, declared)):
        pin = pins.get(canonicalize_name(wanted.name))
        assert pin and pin in wanted.specifier, f"{wanted}: run python tools/dev.py lock"


def test_the_lock_leaves_torch_alone():
    names = [pin.name for pin in LOCKED]
    assert not [n for n in names if n in ("torch", "triton") or n.startswith(("nvidia", "cuda"))]
