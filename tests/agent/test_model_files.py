"""Model files as people write them: each is found, built and fed with no flag."""

import pytest

from tests.support.cli import write_model
from tests.support.rehearsal import judged, trace_of
from torchdoctor.base.errors import UsageError

BLOCK = """
class Block(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.fc = nn.Linear(width, width)
    def forward(self, x):
        return self.fc(x)
"""
NEEDY = """
class Net(nn.Module):
    def __init__(self, width, depth):
        super().__init__()
        self.layers = nn.Sequential(*[nn.Linear(width, width) for _ in range(depth)])
    def forward(self, x):
        return self.layers(x)
"""
CONFIGURED = """
from dataclasses import dataclass, field
@dataclass
class Head:
    classes: int = 3
@dataclass
class Config:
    width: int = 12
    head: Head = field(default_factory=Head)
class Net(nn.Module):
    def __init__(self, config: "Config"):
        super().__init__()
        self.fc = nn.Linear(config.width, config.head.classes)
    def forward(self, x):
        return self.fc(x)
"""
FOUND = {
    "root among helpers, a loss and a base class": (
        BLOCK
        + """
def stack(n):
    return nn.Sequential(*[Block() for _ in range(n)])
class Base(nn.Module):
    pass
class Tower(Base):
    def __init__(self):
        super().__init__()
        self.body = stack(2)
    def forward(self, x):
        return self.body(x)
class FocalLoss(nn.Module):
    def forward(self, x, y):
        return (x - y).mean()
class Swish(nn.Module):
    def forward(self, x):
        return x * x.sigmoid()
""",
        "Tower(x=2x8)",
    ),
    "factory that returns a tuple": (
        NEEDY + "def get_model(width=5):\n    return Net(width, 2), {'inputs': ['x']}\n",
        "Net(x=2x5)",
    ),
    "factory of torch's own layers": (
        "def mlp():\n    return nn.Sequential(nn.Linear(7, 3), nn.ReLU())\n",
        "Sequential(input=2x7)",
    ),
    "instance": (NEEDY + "criterion = nn.MSELoss()\nclassifier = Net(6, 1)\n", "Net(x=2x6)"),
    "stray layer beside the model": (BLOCK + "shared = nn.Linear(3, 3)\n", "Block(x=2x8)"),
    "arguments under the main guard": (
        NEEDY + "WIDTH = 9\nif __name__ == '__main__':\n    Net(WIDTH, depth=2)\n    exit(1)\n",
        "Net(x=2x9)",
    ),
    "dataclass config with defaults": (CONFIGURED, "Net(x=2x12)"),
    "arguments parsed on import": (
        "import argparse\ncli = argparse.ArgumentParser()\n"
        "cli.add_argument('--width', default=4)\n"
        "model = nn.Linear(cli.parse_args().width, 2)\n",
        "Linear(input=2x4)",
    ),
}


def rehearsed(trace):
    assert judged(trace).verdict == "pass", trace.failure
    assert trace.phases == ("move", "forward", "backward", "optimizer", "eval")
    return f"{trace.model}({', '.join(trace.inputs)})"


@pytest.mark.parametrize("style", FOUND)
def test_the_model_is_found(tmp_path, style):
    source, expected = FOUND[style]
    assert rehearsed(trace_of(write_model(tmp_path, source))) == expected


@pytest.mark.parametrize("with_init_files", [True, False])
def test_relative_imports(tmp_path, with_init_files):
    write_model(tmp_path, BLOCK, "project/layers.py")
    source = "from ..layers import Block\nclass Net(Block):\n    pass\n"
    path = write_model(tmp_path, source, "project/models/net.py")
    if with_init_files:
        (tmp_path / "project/__init__.py").touch()
        (tmp_path / "project/models/__init__.py").write_text("from .net import Net")
    assert rehearsed(trace_of(path)) == "Net(x=2x8)"


@pytest.mark.parametrize("name", ["json.py", "my-model v1.2.py"])
def test_a_file_name_that_cannot_be_imported(tmp_path, name):
    write_model(tmp_path, BLOCK, "sibling.py")
    path = write_model(tmp_path, "from sibling import Block\nmodel = Block(3)\n", name)
    assert rehearsed(trace_of(path)) == "Block(x=2x3)"


def test_a_module_of_an_installed_package():
    trace = trace_of("torch.nn:GRU", init=["input_size=5", "hidden_size=4"])
    assert rehearsed(trace) == "GRU(input=2x16x5)"


def test_init_fills_a_nested_dataclass(tmp_path):
    path = write_model(tmp_path, CONFIGURED)
    trace = trace_of(path, init=['config={"width": 4, "head": {"classes": 1}}'])
    assert rehearsed(trace) == "Net(x=2x4)"


def test_a_config_file_is_the_one_argument(tmp_path):
    source = """
    class Model(nn.Linear):
        def __init__(self, config):
            super().__init__(config["input"]["features"], config.labels)
    """
    (tmp_path / "c.toml").write_text("labels = 2\n[input]\nfeatures = 11\n")
    trace = trace_of(write_model(tmp_path, source), init=[f"@{tmp_path / 'c.toml'}"])
    assert rehearsed(trace) == "Model(input=2x11)"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (NEEDY, "Pass --init width=VALUE --init depth=VALUE"),
        (BLOCK + BLOCK.replace("Block", "Other"), "Several models are defined: Block, Other"),
        ("x = 1", "defines no nn.Module"),
    ],
)
def test_what_is_needed_is_named(tmp_path, source, words):
    trace = trace_of(write_model(tmp_path, source))
    assert judged(trace).verdict == "incomplete"
    assert words in trace.failure.message and trace.failure.stopped == "input"


@pytest.mark.parametrize(
    ("suffix", "flags", "words"),
    [
        (":Blok", {}, "Did you mean 'Block'"),
        ("", {"init": ["widht=3"]}, "no argument 'widht'. It takes: width"),
        ("", {"inputs": ["y=2x8"]}, r"Block.forward\(x\) has no argument 'y'"),
        ("", {"inputs": ["2x8", "2x8"]}, "too many"),
    ],
)
def test_a_flag_that_names_nothing_is_wrong_usage(tmp_path, suffix, flags, words):
    with pytest.raises(UsageError, match=words):
        trace_of(f"{write_model(tmp_path, BLOCK)}{suffix}", **flags)
