from tests.support.cli import ROOT
from torchdoctor.base.text_file import parse_toml


def test_every_folder_of_source_is_in_the_wheel():
    listed = parse_toml((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {
        ".".join((name, *file.parent.relative_to(ROOT / top).parts))
        for top, name in (("doctor", "torchdoctor"), ("rules", "torchdoctor.rules"))
        for file in (ROOT / top).rglob("*.py")
    }
    assert set(listed) == folders
