import json
import struct

import pytest

from tests.agent.memory.support import model_trace, program_trace
from tests.support.cli import write_model
from tests.support.commands import write_program
from tests.support.rehearsal import judged, located, marked, needs_torch

WIDTH = 2**18
WEIGHT = 4 * WIDTH * WIDTH  # 256 GiB

PROGRAM = f"""
try: import safetensors.torch as st
except ImportError: st = None  # beside the older releases of torch
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding({WIDTH}, {WIDTH}), nn.Linear({WIDTH}, {WIDTH}, bias=False)
        self.head.weight = self.table.weight
        nn.init.trunc_normal_(self.table.weight, a=-0.04, b=0.04)
    def forward(self, ids): return self.head(self.table(ids))
def refuses(error, action):
    try: action()
    except error: return True

model = Net().to(device)
assert model.head.weight is model.table.weight and model.head.weight.is_cuda and not model.head.weight.is_meta
stored = st.load_file("weights.safetensors") if st else dict(ids=torch.tensor([7, 8]), weight=torch.ones({WIDTH}, {WIDTH}))
assert stored["ids"].tolist() == [7, 8]
model.table.load_state_dict({{"weight": stored["weight"]}})
ids = stored.pop("ids").to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
for _ in range(2):
    logits = model(ids)
    loss = F.cross_entropy(logits, ids)
    assert torch.isfinite(logits).all()  # invents True
    assert not logits.isnan().any()  # invents False
    loss.backward(), optimizer.step(), optimizer.zero_grad()
    print(loss.item())  # invents 0.5
    assert (ids > 0).all() and logits[ids > 7].shape == (1, {WIDTH}) and logits.new_ones(3).sum() == 3
assert len(logits[logits > 0]) == logits.numel()  # invents a mask that selects every element
assert logits.argmax(1).tolist() == [0, 0]  # invents 0 in each element
assert refuses(IndexError, lambda: model(ids + {WIDTH}))
assert refuses(RuntimeError, lambda: logits[:, :4].half() @ logits[:, :4].t())
assert refuses(RuntimeError, lambda: logits + logits.t())
ids.numpy()  # -> numpy-on-device
logits + torch.ones({WIDTH})  # -> device-mismatch

torch.save({{"model": model.state_dict(), "optimizer": optimizer.state_dict()}}, "saved.pt")
assert os.path.getsize("saved.pt") < 2**16
if st:
    st.save_model(model, "saved.safetensors"), st.load_model(model, "saved.safetensors")
    assert os.path.getsize("saved.safetensors") < 2**16
saved = torch.load("saved.pt", map_location="cpu")
model.load_state_dict(saved["model"])
assert saved["model"]["head.weight"].is_contiguous() and saved["model"]["head.weight"].is_cpu
torch.save(logits, "logits.pt")
assert torch.load("logits.pt").is_cuda
del optimizer
torch.optim.SGD(model.parameters(), 0.1, momentum=0.9).load_state_dict(saved["optimizer"])
assert copy.deepcopy(model.state_dict())["head.weight"].is_cuda
assert copy.deepcopy(model).head.weight.shape == model.head.weight.shape
"""


def write_header_of_huge_weights(path):
    """The weights are missing from the file, so any attempt to read them would fail."""
    header = json.dumps(
        {
            "ids": {"dtype": "I64", "shape": [2], "data_offsets": [0, 16]},
            "weight": {"dtype": "F32", "shape": [WIDTH, WIDTH], "data_offsets": [16, 16 + WEIGHT]},
        }
    ).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + struct.pack("<2q", 7, 8))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    write_header_of_huge_weights(folder / "weights.safetensors")
    path = write_program(folder, PROGRAM)
    return path, program_trace(path, "a100", shapes_only=True)


def test_a_model_larger_than_any_machine_trains_loads_and_saves(program):
    _, trace = program
    assert {"forward", "backward", "optimizer", "save"} <= set(trace.phases)


@needs_torch("2.2")
def test_tied_weights_count_once(program):
    (use,) = program[1].memory
    assert (use.weights, use.optimizer) == (WEIGHT, WEIGHT)


def test_each_invented_value_is_reported_with_its_line(program):
    path, trace = program
    lines = enumerate(path.read_text().splitlines(), 1)
    expected = [(n, line.partition("# invents ")[2]) for n, line in lines if "# invents" in line]
    assert [(found.site.blamed.line, found.value) for found in trace.inventions] == expected
    reasons = " ".join(skip.reason for skip in judged(trace, "a100").skipped)
    assert all(f"train.py:{line}: {value}" in reasons for line, value in expected)


def test_other_rules_still_fire(program):
    path, trace = program
    found = [pair for pair in located(judged(trace, "a100")) if pair[1] != "out-of-memory"]
    assert found == marked(path)


def test_check_finds_inputs_and_faults_on_shapes_alone(tmp_path):
    source = f"""
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.norm = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8)
            self.body = nn.Sequential(nn.Linear(8 * 26 * 26, 64), nn.Linear(64, {WIDTH}), nn.Linear({WIDTH}, {WIDTH}))
        def forward(self, x):
            y = self.body(self.norm(self.stem(x)).flatten(1))
            return y.double()  # -> dtype-unsupported
    """
    path = write_model(tmp_path, source)
    trace = model_trace(path, "mps", shapes_only=True)
    assert "eval" in trace.phases and trace.inputs[0].endswith("3x28x28")
    assert located(judged(trace)) == marked(path)
