"""A notebook gives the same findings whichever program runs it."""

import os

import pytest

from tests.support.cli import errors, run
from tests.support.commands import HEADER, write_program
from tests.support.installs import scratch_environment
from tests.support.notebooks import TOUR, assert_toured, write_notebook

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    packages = "numpy ipython ipykernel nbconvert papermill matplotlib uv"
    python = scratch_environment(tmp_path_factory.mktemp("env"), *packages.split())
    path = os.pathsep.join([str(python.parent), os.environ["PATH"]])
    return {"PATH": path, "VIRTUAL_ENV": str(python.parents[1])}


@pytest.mark.parametrize(
    "command",
    [
        "tour.ipynb",
        "ipython tour.ipynb",
        "jupyter execute tour.ipynb",
        "jupyter nbconvert --to notebook --execute --inplace tour.ipynb",
        "papermill tour.ipynb out.ipynb -p rate 3",
    ],
)
def test_the_places_are_the_notebooks(tmp_path, variables, command):
    # ipython reads no tags, and papermill no skip-execution.
    is_plain = command.startswith(("ipython", "papermill"))
    cells = [cell for cell in TOUR if isinstance(cell, str) or not is_plain]
    path = write_notebook(tmp_path / "tour.ipynb", *cells)
    before = path.read_bytes()
    assert_toured(run("--device", "mps", "--", *command.split(), cwd=tmp_path, env=variables), path)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["tour.ipynb"], before)


def test_a_script_under_ipython_fails_at_its_own_line(tmp_path, variables):
    path = write_program(
        tmp_path,
        "model = nn.Linear(2, 2).to(device)\nfor _ in range(10**8): step(model, model.weight.sum())\n1 / 0",
    )
    report = run("--device", "mps", "--", "ipython", "train.py", cwd=tmp_path, env=variables)
    assert report["stopped"]["location"] == {
        "file": "train.py",
        "line": path.read_text().count("\n") + 1,
    }


@pytest.mark.parametrize("runner", ["", "jupyter execute"])
def test_a_long_healthy_notebook_passes(tmp_path, variables, runner):
    loop = "model = nn.Linear(2, 2).to(device)\nfor _ in range(10**8):\n    step(model, model(torch.ones(2, device=device)).sum())"
    plot = "%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot([1]); plt.show()"
    write_notebook(tmp_path / "fit.ipynb", HEADER, f"%%time\n{loop}", plot)
    report = run("--device", "mps", "--", *runner.split(), "fit.ipynb", cwd=tmp_path, env=variables)
    assert (report["verdict"], "stopped" in report) == ("pass", False)
    assert "ended in its training" not in str(report["skipped"])


def test_uv_run_installs_nothing(tmp_path, variables):
    project = '[project]\nname = "lab"\nversion = "1"\ndependencies = ["torch"]'
    (tmp_path / "pyproject.toml").write_text(project)
    write_program(tmp_path, "train()\ntorch.ones(1, device=device).numpy()")
    words = ["env", "PYTHONPATH=.", "uv", "run", "--active", "train.py"]
    [finding] = errors(run("--device", "mps", "--", *words, cwd=tmp_path, env=variables))
    assert finding["rule"] == "numpy-on-device"
    assert sorted(os.listdir(tmp_path)) == ["pyproject.toml", "train.py"]
