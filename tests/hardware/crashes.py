"""Programs that crash on a machine with one NVIDIA GPU, for the logs that `explain` is given."""

SOURCE = """
import os, subprocess, sys, torch, torch.distributed as dist, torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader
def ones(*shape, **options):
    return torch.ones(shape, device="cuda", **options)
def launched(case):
    launcher = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port"
    port = str(29600 + len(case))
    sys.exit(subprocess.call([sys.executable, *launcher.split(), port, __file__, "cuda", case]))
def reduced(tensor):
    dist.init_process_group("nccl")
    dist.all_reduce(tensor())
def hidden():
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
def under_autocast(code):
    with torch.autocast("cuda"):
        code()
def half_gradients():
    model, scaler = nn.Linear(2, 2).cuda().half(), torch.amp.GradScaler()
    scaler.scale(model(ones(2).half()).sum()).backward()
    scaler.step(torch.optim.SGD(model.parameters(), 0.1))
def flash(x):
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION):
        F.scaled_dot_product_attention(x, x, x)
def captured():
    x = ones(2)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.sum().item()
def strictly():
    torch.use_deterministic_algorithms(True)
    F.adaptive_avg_pool2d(ones(1, 1, 4, 4, requires_grad=True), 2).sum().backward()
def without_its_gpu():
    torch.save(ones(2), path := os.path.join(os.path.dirname(__file__), "saved.pt"))
    hidden()
    sys.exit(subprocess.call([sys.executable, "-c", f"import torch; torch.load({path!r})"]))
CASES = {
    "too-big": lambda: ones(2**40),
    "over-the-fraction": lambda: (torch.cuda.set_per_process_memory_fraction(0.001), ones(2**28)),
    "input-left": lambda: nn.Linear(2, 2).cuda()(torch.ones(1, 2)),
    "model-left": lambda: nn.Conv2d(1, 1, 1)(ones(1, 1, 2, 2)),
    "state-left": lambda: nn.GRU(2, 2).cuda()(ones(1, 1, 2), torch.ones(1, 1, 2)),
    "sequence-left": lambda: nn.LSTM(2, 2).cuda()(torch.ones(1, 1, 2)),
    "compiled": lambda: torch.compile(lambda a, b: a + b)(ones(2), torch.ones(2)),
    "lengths-moved": lambda: nn.utils.rnn.pack_padded_sequence(ones(2, 1, 2), ones(1).long()),
    "pinned": lambda: list(DataLoader(ones(2, 2), pin_memory=True)),
    "numpy": lambda: ones(2).numpy(),
    "second-gpu": lambda: torch.ones(2).to("cuda:7"),
    "hidden": lambda: (hidden(), ones(2)),
    "checkpoint": without_its_gpu,
    "worker": lambda: (ones(1), list(DataLoader([1], num_workers=1, collate_fn=lambda _: ones(1), multiprocessing_context="fork"))),
    "banned": lambda: under_autocast(lambda: F.binary_cross_entropy(ones(2), ones(2))),
    "half-gradients": half_gradients,
    "integer-product": lambda: ones(2, 2).long() @ ones(2, 2).long(),
    "no-kernel": lambda: ones(4).histogram(2),
    "forced-flash": lambda: flash(ones(1, 1, 2, 8)),
    "captured": captured,
    "deterministic": strictly,
    "label": lambda: F.cross_entropy(ones(1, 3), ones(1).long() * 3).item(),
    "shapes": lambda: ones(2, 3) @ ones(2, 3),
    "two-ranks": lambda: launched("a-gpu-each"),
    "one-gpu-for-both": lambda: launched("the-same-gpu"),
    "cpu-over-nccl": lambda: launched("on-cpu"),
    "a-gpu-each": lambda: (torch.cuda.set_device(7 * int(os.environ["LOCAL_RANK"])), reduced(lambda: ones(1))),
    "the-same-gpu": lambda: reduced(lambda: ones(1)),
    "on-cpu": lambda: reduced(lambda: torch.ones(1)),
}
CASES[sys.argv[2]]()
"""
# By case, the rule that explains it. None where the error is no device's.
CAUSES = {
    "too-big": "out-of-memory",
    "over-the-fraction": "out-of-memory",
    "input-left": "device-mismatch",
    "model-left": "device-mismatch",
    "state-left": "device-mismatch",
    "sequence-left": "device-mismatch",
    "compiled": "device-mismatch",
    "lengths-moved": "device-mismatch",
    "pinned": "device-mismatch",
    "numpy": "numpy-on-device",
    "second-gpu": "device-ordinal",
    "hidden": "device-ordinal",
    "checkpoint": "device-hardcoded",
    "worker": "accelerator-in-worker",
    "banned": "autocast-unsupported",
    "half-gradients": "dtype-unsupported",
    "integer-product": "dtype-unsupported",
    "no-kernel": "op-unsupported",
    "forced-flash": "op-limit",
    "captured": "op-limit",
    "deterministic": "op-limit",
    "label": None,
    "shapes": None,
    "two-ranks": "device-ordinal",
    "one-gpu-for-both": "rank-shares-device",
    "cpu-over-nccl": "device-mismatch",
}
