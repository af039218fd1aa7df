"""What the collectives' back ends, Windows and macOS refuse. Each marked line names its row."""

import ast
from dataclasses import replace

import pytest
from packaging.version import Version

from tests.rules.signs.support import findings, traceback
from tests.support import cli
from tests.support.commands import ON_A_FREE_PORT, TORCHRUN, inside, write_program
from tests.support.machines import pasted
from tests.support.rehearsal import PYTHON, RULES, environment, marked, needs_torch, target_for
from tools import dev
from torchdoctor.collect.rehearsal.command import parse_command, rehearse_command
from torchdoctor.collect.rehearsal.options import RehearsalOptions
from torchdoctor.engine.inputs import Facts
from torchdoctor.engine.judge import judge
from torchdoctor.facts import Package, Platform
from torchdoctor.knowledge import platforms

ALONE = """
import tempfile
def start(backend):
    dist.init_process_group(backend, f"file://{tempfile.mkdtemp()}/store", rank=0, world_size=1)
def t(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device=device)
"""


def run(
    folder, source, device, torch=None, launcher=(PYTHON,), system=None, numpy="2.0", python=None
):
    """The report, with the rows that it has found and those that are marked, by line."""
    path, target, machine = write_program(folder, source), target_for(device, torch), environment()
    if system:
        machine = replace(
            machine,
            platform=Platform(system, "x86_64"),
            gpus=target.gpus,
            packages={"numpy": Package("numpy", Version(numpy))},
            interpreter=replace(machine.interpreter, version=Version(python or "3.11")),
        )
        target = replace(target, virtual=False)
    command, guard = (
        parse_command([*launcher, str(path)], None, whole=True),
        RehearsalOptions("python"),
    )
    with inside(folder):
        trace = rehearse_command(
            environment(), target, command, 240, lambda _: None, guard, machine
        )
    report = judge(RULES, Facts(machine, target, trace))
    found = [
        (
            finding.location.line if finding.location else 0,
            finding.evidence.get("limit", finding.rule),
        )
        for finding in report.findings
        if finding.severity != "note"
    ]
    return report, sorted(found), marked(path)


NCCL_REFUSES = """
start("nccl")
train()
Op = dist.ReduceOp
assert dist.get_backend() == "nccl" and dist.get_backend(dist.new_group(backend="gloo")) == "gloo"
dist.all_reduce(t(2, 3).T)  # -> nccl-strided
dist.all_reduce(t(2, 3, 2, 2).to(memory_format=torch.channels_last))
dist.all_gather([t(3, 2)], t(2, 3).T)  # -> nccl-strided
dist.all_gather([t(2, 3).T], t(3, 2))
dist.all_reduce(t(2).to_sparse())  # -> nccl-sparse-sum
dist.broadcast(t(2, dtype=torch.int16), 0)  # -> nccl-dtype
dist.all_reduce(t(2).int(), Op.BOR)  # -> nccl-bitwise
dist.all_reduce(t(2).bool(), Op.AVG)  # -> nccl-boolean-mean
dist.all_reduce(t(2).bool()), dist.all_reduce(t(2, dtype=torch.complex64))
dist.all_reduce(t(2).int(), dist._make_nccl_premul_sum(2.0))  # -> nccl-scaled-sum
dist.all_reduce(t(2).bfloat16(), dist._make_nccl_premul_sum(2.0))  # -> nccl-scaled-sum-bfloat16
dist.all_gather_into_tensor(t(2).half(), t(2))  # -> nccl-two-dtypes
dist.all_gather_coalesced([[t(2)]], [t(2)])  # -> nccl-gather-coalesced
dist.reduce_scatter_tensor(torch.ones(2), torch.ones(2))  # -> device-mismatch
gloo = dist.new_group(backend="gloo")
dist.all_reduce(torch.ones(2).int(), Op.BOR, gloo), dist.all_reduce(t(2, 3), group=gloo)
dist.all_reduce(t(2), Op.AVG, gloo)  # -> gloo-mean
dist.all_reduce(t(2), dist._make_nccl_premul_sum(2.0), gloo)  # -> gloo-scaled-sum
dist.reduce_scatter(t(2), [t(2)], group=gloo)  # -> gloo-reduce-scatter
dist.all_to_all([t(2)], [t(2)], gloo)  # -> gloo-all-to-all
DDP = nn.parallel.DistributedDataParallel
DDP(nn.Linear(2, 2))  # -> device-mismatch
DDP(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2).cuda()))  # -> ddp-two-kinds
DDP(nn.SyncBatchNorm(2), process_group=gloo)  # -> sync-batch-norm-on-cpu
DDP(nn.Embedding(2, 2, sparse=True).cuda())(t(1).long()).sum().backward()  # -> nccl-sparse-sum
with torch.autocast("cuda"):
    torch.addcmul(t(2), t(2).bfloat16(), t(2).half())
    torch.addcmul(t(2).half(), t(2).bfloat16(), t(2))  # -> autocast-other-half
with __import__("unittest").TestCase().assertRaisesRegex(ValueError, "Tensors must be contiguous"):
    dist.all_reduce(t(2, 3).T)
dist.monitored_barrier(gloo)
dist.monitored_barrier()  # -> monitored-barrier
"""


def test_what_the_back_ends_refuse(tmp_path):
    _, found, expected = run(tmp_path, ALONE + NCCL_REFUSES, "a100", "2.7.1")
    assert found[:-1] == expected[:-1]
    assert found[-1][1].startswith("monitored-barrier")  # whose message changed with torch 2.14


# By row, code that torch's own Python refuses, and only where the device is there.
TORCH_REFUSES = {
    "scaler-unscales-twice": "scaled(), s.unscale_(o), s.unscale_(o)",
    "scaler-unscales-late": "scaled(), s.step(o), s.unscale_(o)",
    "scaler-steps-twice": "scaled(), s.step(o), s.step(o)",
    "scaler-no-gradients": "s.scale(w), s.step(o)",
    "scaler-no-step": "scaled(), s.update()",
    "scaler-no-scale": "s.step(o)",
    "scaler-closure": "s.step(o, closure=scaled)",
    "scaler-empty-state": "s.load_state_dict({})",
    "capturable-elsewhere": "stepped(nn.Parameter(torch.ones(2)), capturable=True)",
    "tensor-hyperparameter": "stepped(w, lr=torch.tensor(0.1), foreach=True)",
    "foreach-two-dtypes": "o.state[w].update(step=torch.ones(()), exp_avg=t(2).half(), exp_avg_sq=t(2)), scaled(), o.step()",
    "sync-batch-norm-input": "nn.SyncBatchNorm(2)(torch.ones(2, 2))",
    "": "scaled(), s.unscale_(o), s.step(o), s.update(), stepped(w, capturable=True)",
}
TRIES_EACH = """
start("nccl")
scaled = lambda: s.scale(w.sum()).backward()
stepped = lambda w, **options: (w.sum().backward(), torch.optim.Adam([w], **options).step())
said = []
for code in CODES:
    w, s = nn.Parameter(t(2)), torch.amp.GradScaler()
    o = torch.optim.Adam([w])
    try:
        eval(code), said.append("")
    except Exception as error:
        said.append(f"{type(error).__name__}: {error}")
print(repr(said))
"""


@pytest.mark.slow
@needs_torch("2.4")
def test_what_torchs_python_raises_is_known_by_its_message(tmp_path):
    source = ALONE + TRIES_EACH.replace("CODES", repr(list(TORCH_REFUSES.values())))
    said = ast.literal_eval(run(tmp_path, source, "a100")[0].trace.printed.splitlines()[-1])
    causes = [findings(traceback(error)) if error else () for error in said]
    # The message for two dtypes is that for two devices, which is the likelier cause.
    read = [found[0].evidence.get("limit", found[0].rule) if found else "" for found in causes]
    assert read == [row.replace("foreach-two-dtypes", "device-mismatch") for row in TORCH_REFUSES]


NCCL_RUNS = """
rank, Op = int(os.environ["RANK"]), dist.ReduceOp
torch.cuda.set_device(rank)
options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
dist.init_process_group("nccl", pg_options=options)
def t(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device="cuda")
def after(collective, result, *args, **kwargs):
    collective(result, *args, **kwargs)
    return [each.tolist() for each in result] if isinstance(result, list) else result.tolist()
assert after(dist.all_reduce, t(1 + 2 * rank, dtype=torch.bfloat16), Op.AVG) == [2]
assert after(dist.all_reduce, t(1 + rank), dist._make_nccl_premul_sum(0.5)) == [1.5]
assert after(dist.all_reduce, t(rank, 1, dtype=torch.bool), Op.MIN) == [False, True]
assert after(dist.reduce, t(2 + 2 * rank), 1, Op.AVG) == [2 + rank]
assert after(dist.reduce_scatter, t(0), [t(1), t(2 + rank)]) == [[2], [5]][rank]
assert after(dist.reduce_scatter_tensor, t(0, dtype=torch.int64), t(2, 4 + 2 * rank).long(), Op.AVG) == [[2], [5]][rank]
assert after(dist.all_gather, [t(0), t(0, 0)], t(*[rank + 1] * (rank + 1))) == [[1], [2, 2]]
assert after(dist.all_gather_into_tensor, t([0, 0], [0, 0]), t(rank, 5)) == [[0, 5], [1, 5]]
assert after(dist.all_to_all, [t(0), t(0)], [t(rank), t(10 + rank)]) == [[10 * rank], [10 * rank + 1]]
assert after(dist.broadcast, t(rank + 3, dtype=torch.bfloat16), 1) == [4]
mean = t(4.0 * rank)
assert dist.all_reduce(mean, Op.AVG, async_op=True).get_future().wait()[0].tolist() == [2]
objects = [None, None]
dist.all_gather_object(objects, {"rank": rank})
assert objects == [{"rank": 0}, {"rank": 1}]
ring = [dist.P2POp(dist.isend, t(rank), 1 - rank), dist.P2POp(dist.irecv, mean, 1 - rank)]
assert all(work.wait() for work in dist.batch_isend_irecv(ring)) and mean.tolist() == [1 - rank]
net = nn.Sequential(nn.Linear(2, 2), nn.SyncBatchNorm(2)).cuda()
model = nn.parallel.DistributedDataParallel(net, [rank])
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
model.register_comm_hook(None, fp16_compress_hook)
step(model, model(t([1, 2])).sum() + model(t([1, 2], [3, 5])).sum())
assert model.device == mean.device
dist.barrier(device_ids=[rank])
gloo, shared = dist.new_group(backend="gloo"), dist.new_group()
dist.all_reduce(torch.ones(1, device="cuda:0"), group=gloo)
dist.all_reduce(torch.ones(1, device="cuda:0"), group=shared)  # -> shared-gpu
dist.send(mean, 1, gloo) if rank == 0 else dist.recv(mean, 0, gloo)  # -> gloo-send-from-gpu
dist.send(mean, 1) if rank == 0 else dist.recv(mean)  # -> nccl-any-source
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_what_nccl_can_do_runs_on_two_ranks(tmp_path):
    launcher = (*TORCHRUN, *ON_A_FREE_PORT, "--nproc_per_node=2")
    report, found, expected = run(tmp_path, NCCL_RUNS, "2xa100", "2.10.0", launcher)
    assert (report.trace.failure, found) == (None, expected)


TWO_PASSES = """
start("nccl")
def twice(**options):
    global model
    model = nn.parallel.DistributedDataParallel(nn.BatchNorm1d(2).cuda(), **options)
    return model(t(2, 2)).sum() + model(t(2, 2)).sum()
train(), twice(broadcast_buffers=False).backward()
twice().backward()  # -> buffers-rewritten
"""


@needs_torch("2.12")
@pytest.mark.slow
@pytest.mark.parametrize("release", ["2.11.0", "2.12.0"])
def test_ddp_rewrites_its_buffers_until_2_12(tmp_path, release):
    report, found, expected = run(tmp_path, ALONE + TWO_PASSES, "a100", release)
    assert (report.stopped, found) == (None, expected * (release == "2.11.0"))


WINDOWS = """
import multiprocessing, pickle, platform, signal
import numpy as np
assert (sys.platform, os.name, platform.system()) == ("win32", "nt", "Windows")
assert not hasattr(os, "fork") and not dist.is_nccl_available() and pickle.loads(pickle.dumps(os))
assert multiprocessing.get_all_start_methods() == [multiprocessing.get_start_method()] == ["spawn"]
try:
    import fcntl
except ImportError:
    fcntl = None
assert fcntl is None and signal.SIGTERM
import resource  # -> absent-module
from os import getuid  # -> absent-import
signal.SIGUSR1  # -> absent-name
multiprocessing.get_context("fork")  # -> no-fork
torch.multiprocessing.set_sharing_strategy("file_descriptor")  # -> sharing-strategy
os.mkdir("run 12-30"), multiprocessing.Queue().qsize()
os.mkdir("run 12:30")  # -> file-name
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)  # -> no-nccl
dist.new_group(backend="gloo")  # -> no-gloo-transport
dist.TCPStore("127.0.0.1", 0, 1, True)  # -> no-libuv
train()
wide = np.array([1], np.int64)
kinds = [a.dtype.name for a in (np.arange(2), np.random.randint(2, size=1), np.array([2**40]), np.array(wide))]
assert kinds == ["int32", "int32", "int64", "int64"]
F.cross_entropy(t(1, 2), torch.from_numpy(wide).cuda())
F.cross_entropy(t(1, 2), torch.from_numpy(np.array([1])).cuda())  # -> platform-unsupported
"""


def test_windows(tmp_path):
    _, found, expected = run(
        tmp_path, ALONE + WINDOWS, "a100", "2.8.0", system="Windows", numpy="1.26"
    )
    assert [each for each in found if each[0]] == expected  # the machine itself is made up


MAC = """
import multiprocessing, resource
assert sys.platform == "darwin" and os.name == "posix" and os.fork
os.sched_getaffinity(0)  # -> absent-name
multiprocessing.Queue().qsize()  # -> queue-size
import native
start("gloo"), train(), dist.all_reduce(torch.ones(1)), dist.barrier()
nn.parallel.DistributedDataParallel(nn.Linear(2, 2).to(device))  # -> no-collectives
layer = nn.TransformerEncoderLayer(4, 2, 4, batch_first=True)
nn.TransformerEncoder(layer, 1, None, False).to(device).eval()(t(1, 2, 4), None, t(1, 2) < 0)
nn.TransformerEncoder(layer, 1).to(device).eval()(t(1, 2, 4), None, t(1, 2) < 0)  # -> op-unsupported
torch.amp.GradScaler("mps").scale(t())  # -> scaler-on-mps
"""
NATIVE = """import os, sys
if sys.platform == "darwin":
    import AppKit
else:
    os.sched_getaffinity(0)
"""


@needs_torch("2.3")
def test_a_mac_and_a_file_that_cannot_be_told_of_it(tmp_path):
    (tmp_path / "native.py").write_text(NATIVE)
    report, found, expected = run(tmp_path, ALONE + MAC, "mps", "2.7.1")
    assert (report.trace.failure, found) == (None, [(5, "absent-name"), *expected])
    assert [f.location.line for f in report.findings if f.severity == "warning"] == [5]


@pytest.mark.slow
@pytest.mark.parametrize(("python", "method"), [("3.13", "fork"), ("3.14", "spawn")])
def test_linux_stops_forking_with_python_3_14(tmp_path, python, method):
    source = f"train()\nassert torch.multiprocessing.get_start_method() == {method!r}"
    assert run(tmp_path, source, "a100", system="Linux", python=python)[0].trace.failure is None


@pytest.mark.slow
@pytest.mark.parametrize(("release", "rows"), [("2.5.1", ["no-libuv"]), ("2.4.1", [])])
def test_torchrun_on_windows_ignores_the_variable(tmp_path, monkeypatch, release, rows):
    monkeypatch.setenv("USE_LIBUV", "0")
    _, found, _ = run(tmp_path, "train()", "a100", release, TORCHRUN + ON_A_FREE_PORT, "Windows")
    assert [row for _, row in found] == rows


WINDOWS_11 = "Microsoft Windows 11 Pro"
LAMBDA = """
if __name__ == "__main__":
    for _ in DataLoader(range(2), num_workers=1, collate_fn=lambda batch: batch):
        train()
"""


@pytest.mark.parametrize(
    ("system", "origin", "device", "expected"),
    [
        ("Windows", "recorded", "a100", "Windows"),
        ("Windows", "recorded", "mps", "Darwin"),
        ("Darwin", "recorded", "a100", "Linux"),
        ("", "recorded", "a100", "Linux"),
        ("Windows", "live", "a100", "Linux"),
    ],
)
def test_a_virtual_device_goes_into_a_recorded_machine(system, origin, device, expected):
    machine = replace(environment(), platform=Platform(system, "x86_64"), origin=origin)
    assert platforms.system_of(target_for(device), machine) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "rules"),
    [({"system": WINDOWS_11}, ["worker-unpicklable"]), ({"python": "3.14.0"}, ["worker-unpicklable"]), ({}, [])],
)  # fmt: skip
def test_the_scan_and_a_run_agree_on_a_recorded_machines_workers(tmp_path, machine, rules):
    write_program(tmp_path, LAMBDA)
    (tmp_path / "m.txt").write_text(pasted("torch==2.9.1", "2.9.1+cu128", **machine))
    flags = "--env", "m.txt", "--device", "a100"
    ran = cli.run(*flags, "--", PYTHON, "train.py", cwd=tmp_path)
    for report in (ran, cli.check("train.py", *flags, cwd=tmp_path)):
        assert [finding["rule"] for finding in cli.errors(report)] == rules
        assert report["verdict"] == ("fail" if rules else "pass")


@pytest.mark.slow
def test_a_linux_target_forks_though_this_python_would_not(tmp_path):
    spawning = "import multiprocessing as m; m.context._default_context._default_context = m.get_context('spawn')"
    python, site = cli.make_venv(tmp_path / "env")
    (site / "a.pth").write_text(f"{dev.torch_folder(PYTHON)}\n{spawning}")
    assert run(tmp_path, LAMBDA, "a100", launcher=(str(python),))[0].verdict == "pass"
