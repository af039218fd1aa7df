import pytest

from tests.support.commands import ON_A_FREE_PORT, TORCHRUN, command_trace, write_program
from tests.support.rehearsal import judged, located, marked
from torchdoctor.facts import seen

ON_EACH_GPU = *TORCHRUN, *ON_A_FREE_PORT, "--nproc_per_node=gpu"
FAULTY = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.labels = nn.LSTM(2, 2), 3
        self.scale = torch.ones(2, device=device)  # -> device-mismatch
    def forward(self, x):
        where = next(self.parameters()).device  # -> replica-has-no-parameters
        out = self.rnn(x.to(where).transpose(0, 1))[0] * self.scale
        return out, out.mean()
model, x = nn.DataParallel(Net().to(device)), torch.ones(4, 2, 2)
if hasattr(model, "labels"):  # -> wrapper-hides-attribute
    pass
for _ in range(2):
    out, loss = model(x)  # -> gather-wrong-dim
    assert out.shape == (2, 4, 2) and out.sum().isfinite()
    loss = loss / 2
    print(f"{loss}", f"{loss.mean():.2f}", bool(loss.sum() < 9))
    print(f"{loss:.2f}", int(loss), "best" if loss < 9 else "")
    step(model, loss)
class Stateful(nn.LSTM):
    def forward(self, x, state): return super().forward(x, state)[0]
state = torch.zeros(2, 4, 2)
nn.DataParallel(Stateful(2, 2, 2, batch_first=True).to(device))(x, (state, state))  # -> gather-wrong-dim
nn.DataParallel(nn.Linear(2, 2))(x)  # -> device-mismatch
"""
HEALTHY = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.norm, self.labels = nn.LSTM(2, 2, batch_first=True), nn.BatchNorm1d(2), 3
    def forward(self, x):
        out, state = self.rnn(self.norm(x))
        devices.add(str(out.device))
        return {"flat": out.flatten(0, 1), "loss": out.mean(), "unread": state}
devices, model = set(), nn.DataParallel(Net()).to(device)
labels = model.labels if hasattr(model, "labels") else model.module.labels
for rows in (4, 6):
    with torch.autocast("cuda"):
        result = model(torch.ones(rows, 2, 2))
    assert result["flat"].shape == (2 * rows, 2) and result["flat"].device.index == 0
    step(model, result["loss"].mean() + result["flat"].sum())
assert devices == {"cuda:0", "cuda:1"} and model.module.rnn.weight_ih_l0.grad.device.index == 0
twin = copy.deepcopy(model.module.rnn)
twin(torch.ones(1, 2, 2, device=device))  # -> rnn-not-flattened
twin.flatten_parameters()
twin(torch.ones(1, 2, 2, device=device))
"""


def test_every_fault_of_data_parallel_in_one_run(tmp_path):
    path = write_program(tmp_path, FAULTY)
    report = judged(command_trace(path, "2xa100"), "2xa100")
    gathered = next(line for line, rule in marked(path) if rule == "gather-wrong-dim")
    assert located(report) == sorted([*marked(path), (gathered, "gather-loss-not-scalar")])
    assert report.trace.failure is None
    uses = {(it.use, it.site.blamed.line) for it in report.trace.saw(seen.LossVector)}
    shown = {(use, gathered + 4) for use in ("format", "int", "bool")}
    assert {use for use in uses if use[0] != "backward"} == shown


def test_their_near_misses(tmp_path):
    path = write_program(tmp_path, HEALTHY)
    trace = command_trace(path, "2xa100")
    report = judged(trace, "2xa100")
    assert (report.verdict, located(report, "warning")) == ("pass", marked(path))
    assert len(located(judged(trace, "2xa100", "1.13.1"), "warning")) == 2


DDP = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.used = nn.Sequential(nn.Linear(2, 2), nn.SyncBatchNorm(2))
        self.spare = nn.Linear(2, 2)  # -> ddp-unused-parameters
    def forward(self, x): return self.used(x)
def starve_gloo():
    # As a busy machine can: its threads then come to drop their last call while Python ends.
    import glob, time
    for task in glob.glob("/proc/self/task/*"):
        thread, cores = int(os.path.basename(task)), sorted(os.sched_getaffinity(os.getppid()))
        os.sched_setaffinity(thread, {cores[rank % len(cores)]})
        if "pt_gloo" in open(task + "/comm").read():
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
    sys.slow_to_end = type("Slow", (), {"__del__": lambda _, sleep=time.sleep: sleep(0.3)})()
rank, careful = int(os.environ["LOCAL_RANK"]), sys.argv[1] == "careful"
torch.cuda.set_device(rank), dist.init_process_group("nccl")
model = nn.parallel.DistributedDataParallel(Net().cuda(), [rank], find_unused_parameters=careful)
for _ in range(3):
    step(model, model(torch.randn(4, 2)).square().sum())
if careful:
    mine = model.module.used[0].weight.detach()
    everyones = [torch.empty_like(mine) for _ in range(2)]
    dist.all_gather(everyones, mine)
    assert torch.equal(*everyones) and dist.get_backend() == "nccl"
    tokens = torch.tensor([10 + 4 * rank], device="cuda")
    dist.all_reduce(tokens, op=dist.ReduceOp.AVG)
    assert tokens.tolist() == [12]
else:
    starve_gloo()
    dist.all_reduce(torch.ones(1))  # -> device-mismatch
dist.barrier(), dist.destroy_process_group()
"""


@pytest.mark.parametrize("style", ["careful", "careless"])
def test_ddp_under_torchrun(tmp_path, style):
    path = write_program(tmp_path, DDP)
    report = judged(command_trace(path, "2xa100", style, launcher=ON_EACH_GPU), "2xa100")
    assert (located(report), report.trace.failure) == (marked(path) * (style == "careless"), None)
    assert report.trace.steps == 3


def test_a_rank_that_dies_without_a_word_is_named_before_those_that_torchrun_ends(tmp_path):
    source = "import time\nos._exit(7) if os.environ['RANK'] == '1' else time.sleep(60)"
    trace = command_trace(write_program(tmp_path, source), "2xa100", launcher=ON_EACH_GPU)
    assert "rank : 1 (local_rank: 1) exitcode : 7" in trace.failure.message
    assert "SIGTERM" not in trace.failure.message
