import sys

import pytest

from torchdoctor.facts import Interpreter
from torchdoctor.repair.online.running import Runner, Unproved
from torchdoctor.repair.online.settings import settings_for

A, B, PYPI = "https://a.example/simple", "https://b.example/simple", "https://pypi.org/simple"
UV_A = f'[[tool.uv.index]]\nname = "my-a"\nurl = "{A}"\n'
POETRY_A = f'[[tool.poetry.source]]\nname = "my-a"\nurl = "{A}"\n'
LOGIN = "https://al:p%40ss@a.example/simple"


def settings(project, installer):
    python = Interpreter(sys.executable, None, installer=installer)
    return settings_for("base", python, Runner(project.parent, 60))


@pytest.mark.parametrize(
    ("installer", "manifest", "variables", "indexes"),
    [
        ("uv", "", {}, [PYPI]),
        ("uv", UV_A, {}, [A, PYPI]),
        ("uv", UV_A + "default = true", {}, [A]),
        ("uv", UV_A + "default = true", {"UV_INDEX_URL": B}, [B]),
        ("uv", UV_A, {"UV_INDEX": f"b={B}"}, [B, A, PYPI]),
        ("uv", f'[tool.uv.pip]\nindex-url = "{A}"', {"PIP_INDEX_URL": B}, [A]),
        ("uv", "[tool.uv]\nno-index = true", {}, []),
        ("uv-project", UV_A + "explicit = true", {}, [PYPI]),
        ("uv-project", UV_A + 'explicit = true\n[tool.uv.sources]\nBase = {index = "my-a"}', {}, [A]),
        ("uv-project", UV_A + "default = true", {"UV_INDEX_MY_A_USERNAME": "al", "UV_INDEX_MY_A_PASSWORD": "p@ss"}, [LOGIN]),
        ("poetry", "", {}, [PYPI]),
        ("poetry", POETRY_A, {}, [A]),
        ("poetry", POETRY_A + 'priority = "supplemental"', {}, [PYPI, A]),
        ("poetry", POETRY_A + 'priority = "explicit"', {}, [PYPI]),
        ("poetry", POETRY_A + 'priority = "explicit"\n[tool.poetry.dependencies]\nbase = {source = "my-a"}', {}, [A]),
        ("poetry", POETRY_A, {"POETRY_HTTP_BASIC_MY_A_USERNAME": "al", "POETRY_HTTP_BASIC_MY_A_PASSWORD": "p@ss"}, [LOGIN]),
    ],
)  # fmt: skip
def test_a_projects_indexes(project, monkeypatch, installer, manifest, variables, indexes):
    (project / "pyproject.toml").write_text(manifest)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert settings(project, installer).indexes == indexes


def test_pips_variables_outrank_its_files(project, monkeypatch):
    file = project / "pip.conf"
    file.write_text(f"[global]\nindex-url = {PYPI}\n[install]\nextra-index-url =\n  {B}\n  {B}2")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(file))
    monkeypatch.setenv("PIP_INDEX_URL", A)
    assert settings(project, "pip").indexes == [A, B, f"{B}2"]


@pytest.mark.parametrize("manifest", ["[tool.uv]\noffline = true", "[tool", "[tool.uv]\nindex = 3"])
def test_settings_that_forbid_it_or_are_damaged(project, manifest):
    (project / "pyproject.toml").write_text(manifest)
    with pytest.raises(Unproved):
        settings(project, "uv")
