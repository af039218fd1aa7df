import os

import pytest

from tests.repair.online.support import Index, Patient


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, with none of this machine's installer settings in force."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "POETRY_", "CONDA")) or "PROXY" in name.upper():
            monkeypatch.delenv(name)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    for name in ("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_CACHE_HOME", "POETRY_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("POETRY_KEYRING_ENABLED", "false")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def index(project, monkeypatch):
    served = Index()
    monkeypatch.setenv("PIP_INDEX_URL", served.url)
    monkeypatch.setenv("UV_DEFAULT_INDEX", served.url)
    yield served
    served.close()


@pytest.fixture
def second_index():
    served = Index()
    yield served
    served.close()


@pytest.fixture
def patient(project):
    return Patient(project / ".venv")
