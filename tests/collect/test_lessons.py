"""Which of a project's files are tried, and in what order. Nothing is run."""

import pytest

from torchdoctor.collect.rehearsal.lessons import ways_to_build
from torchdoctor.collect.rehearsal.model_request import parse_model_request

NET = "class Net(nn.Module):\n    def forward(self, x):\n        return x\n"
TRAIN = "from model import Net\nnet = Net(8)\nnet(x).backward()\n"


@pytest.fixture
def ways(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def ways(files, model="model.py", init=(), inputs=()):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return list(ways_to_build(parse_model_request(model, init, inputs)))

    return ways


def named(ways):
    return [w.script.shown if w.script else "configs" if w.configs else "alone" for w in ways]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, ["alone"]),
        ({"train.py": TRAIN}, ["train.py", "alone"]),
        ({"train.py": TRAIN.replace("(8)", "()")}, ["alone", "train.py"]),
        (
            {"demo.py": "import model\nmodel.Net(1)", "fit.py": TRAIN},
            ["fit.py", "alone", "demo.py"],
        ),
        ({"train.py": "import other\nother.go()", "other.py": ""}, ["alone"]),
        ({"train.py": "import hydra\nmain()"}, ["train.py", "alone"]),
        ({"test_net.py": TRAIN, "setup.py": TRAIN, "tests/train.py": TRAIN}, ["alone"]),
        ({"env/pyvenv.cfg": "", "env/train.py": TRAIN}, ["alone"]),
        ({"README.md": f"Use:\n```python\n{TRAIN}```\n"}, ["README.md", "alone"]),
        ({"README.md": "```python\nimport torch\n```\n"}, ["alone"]),
        ({"config.json": "{}", "configs/broken.yaml": "a: ["}, ["alone", "configs"]),
    ],
)
def test_the_order(ways, files, expected):
    assert named(ways({"model.py": NET, **files})) == expected


def test_a_simple_model_is_the_class_that_the_script_builds(ways):
    two = NET + NET.replace("Net", "Other") + "def make():\n    return Net()\n"
    assert ways({"model.py": two, "train.py": "import model\nmodel.Other()"})[0].name == "Other"
    assert named(ways({"train.py": "import model\nmodel.make()"})) == ["train.py", "alone"]


@pytest.mark.parametrize(("grid", "first"), [("1", "alone"), ("(7, 7)", "train.py")])
def test_the_script_comes_first_where_a_limit_hangs_on_the_size(ways, grid, first):
    files = {"model.py": f"{NET}pool = nn.AdaptiveAvgPool2d({grid})"}
    assert named(ways({**files, "train.py": TRAIN.replace("(8)", "()")}))[0] == first


def test_the_users_flags_come_before_any_script(ways):
    files = {"model.py": NET, "train.py": TRAIN}
    assert named(ways(files, init=["width=1"])) == ["alone"]
    assert named(ways(files, inputs=["2x8"])) == ["alone", "train.py"]


def test_a_file_that_trains_on_import_is_never_imported_plainly(ways):
    source = f"{NET}for step in range(9):\n    Net()(x).backward()\n"
    assert named(ways({"model.py": source})) == ["model.py"]


def test_imports_are_followed_through_packages(ways, tmp_path):
    files = {
        "src/app/nets/net.py": NET,
        "src/app/nets/__init__.py": "from .net import (\n    Net,  # the one\n)",
        "src/app/solver.py": "from . import nets\ndef solve():\n    nets.Net(3)",
        "tools/train.py": "from app.solver import solve\nsolve()",
    }
    script = ways(files, "app.nets.net")[0].script
    assert (script.shown, script.folder) == ("tools/train.py", str(tmp_path))
    assert str(tmp_path / "src/app/solver.py") in script.through


def test_the_documented_command_is_the_second_try(ways):
    readme = "```\npython train.py --data $DATA\npython train.py \\\n --arch 'a b' > log\n```"
    found = ways({"model.py": NET, "train.py": TRAIN, "README.md": readme})
    assert [way.script.words for way in found if way.script] == [(), ("--arch", "a b")]
