"""Whole programs, each with a fault and without: the verdict must be what the device does."""

from typing import NamedTuple

import pytest

from tests.hardware.bench import imagined_bench, last_words, on, plain
from tests.support.commands import inside, write_program
from tests.support.rehearsal import PYTHON
from torchdoctor.collect.rehearsal.command import parse_command, rehearse_command
from torchdoctor.collect.rehearsal.options import RehearsalOptions

# The fault is a word of the command, so that a program and its near miss are one file.
START = """
device, faulty = sys.argv[1], sys.argv[2] == "faulty"
class Net(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
def fit(model, loss=lambda output: output.sum(), batches=[torch.ones(4, 2)] * 2):
    model.to(device)
    for batch in batches:
        step(model, loss(model(batch.to(device))))
"""


class Program(NamedTuple):
    rule: str
    seen_on: str  # a virtual device on which it is a fault
    source: str


PROGRAMS = {
    "attribute": Program("device-mismatch", "a100", """
model = Net()
(setattr if faulty else Net.register_buffer)(model, "scale", torch.ones(2))
fit(model, lambda output: (output * model.scale).sum())
"""),
    "double-data": Program("dtype-unsupported", "mps", """
data = torch.ones(4, 2, dtype=torch.float64 if faulty else torch.float32)
fit(Net(), lambda output: (output * data.to(device)).sum())
"""),
    "metric": Program("numpy-on-device", "a100", """
def loss(output):
    (output if faulty else output.cpu()).detach().numpy()
    return output.sum()
fit(Net(), loss)
"""),
    "hardcoded": Program("device-hardcoded", "mps", """
fit(Net(), lambda output: output.to("cuda" if faulty and device != "cpu" else device).sum())
"""),
    "missing-op": Program("op-unsupported", "mps", """
fit(Net(), lambda output: (output if faulty else output.cpu()).mode().values.sum())
"""),
    "banned-loss": Program("autocast-unsupported", "a100", """
def loss(output):
    with torch.autocast("cuda", enabled=device == "cuda"):
        function = F.binary_cross_entropy if faulty else F.binary_cross_entropy_with_logits
        return function(output.sigmoid(), torch.ones_like(output))
fit(Net(), loss)
"""),
    "lambda-to-workers": Program("worker-unpicklable", "mps", """
if __name__ == "__main__":
    collate = (lambda rows: torch.stack(rows)) if faulty else torch.stack
    fit(Net(), batches=DataLoader(torch.ones(8, 2), 4, num_workers=1, collate_fn=collate))
"""),
    "device-in-worker": Program("accelerator-in-worker", "a100", """
def collate(rows):
    return torch.stack(rows).to(device if faulty and device == "cuda" else "cpu")
if __name__ == "__main__":
    fit(Net(), batches=DataLoader(torch.ones(8, 2), 4, num_workers=1, collate_fn=collate))
"""),
    "loss-per-replica": Program("gather-loss-not-scalar", "2xa100", """
class Loss(Net):
    def forward(self, x):
        return super().forward(x).sum()
model = nn.DataParallel(Loss()) if device == "cuda" else Loss()
fit(model, lambda losses: losses if faulty else losses.mean())
"""),
}  # fmt: skip


def rehearsed(bench, path, *args):
    command, here = parse_command([PYTHON, str(path), bench.kind, *args], None), bench.environment
    with inside(path.parent):
        return rehearse_command(
            here, bench.target, command, 600, lambda _: None, RehearsalOptions("python"), here
        )


def errors_foreseen(bench, path, variant):
    trace = rehearsed(bench, path, variant)
    errors = {f.rule for f in bench.findings(trace) if f.severity == "error" and f.location}
    assert errors or trace.failure is None, trace.failure
    return errors


@on("cuda", "mps", "cpu")
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_fails_exactly_where_the_rehearsal_says(bench, tmp_path, name):
    path = write_program(tmp_path, START + PROGRAMS[name].source)
    sound, faulty = (
        plain(path, bench.kind, variant, cwd=tmp_path) for variant in ("sound", "faulty")
    )
    assert sound.returncode == 0, sound.stderr
    assert errors_foreseen(bench, path, "sound") == set()
    expected = {PROGRAMS[name].rule} if faulty.returncode else set()
    assert errors_foreseen(bench, path, "faulty") == expected, last_words(faulty)


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_each_program_holds_the_fault_that_it_is_listed_for(tmp_path, name):
    rule, device, source = PROGRAMS[name]
    path = write_program(tmp_path, START + source)
    assert errors_foreseen(imagined_bench(device), path, "faulty") == {rule}


# Tensors of 64 MiB dwarf the libraries' workspaces, and go back to the system when freed.
HUNGRY = """
def train(width, rows):
    model = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)).to(sys.argv[1])
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        model(torch.ones(rows, width, device=sys.argv[1])).square().mean().backward()
        optimizer.step()
def peak():
    if sys.argv[1] == "cuda":
        return torch.cuda.max_memory_allocated()
    import resource
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
train(8, 8)
before = peak() if sys.argv[1] == "cpu" else 0
train(int(sys.argv[2]), int(sys.argv[3]))
print(peak() - before)
"""


@on("cuda", "cpu")
@pytest.mark.parametrize(
    "sizes", [("4096", "8"), ("32", "1048576")], ids=["weights", "activations"]
)
def test_peak_memory(bench, tmp_path, sizes):
    path = write_program(tmp_path, HUNGRY)
    done = plain(path, bench.kind, *sizes)
    assert done.returncode == 0, done.stderr
    assert rehearsed(bench, path, *sizes).peak_memory_bytes == pytest.approx(
        int(done.stdout), rel=0.15
    )
