"""What the ranks are told by their launcher, and where they meet."""

import json
import os
import socket
import subprocess

import pytest

from tests.support.commands import TORCHRUN, command_trace, write_program
from tests.support.ranks import assert_healthy
from tests.support.rehearsal import PYTHON, judged, needs_torch

pytestmark = pytest.mark.slow
TELLS = """
import json, re
named = r"(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|ROLE_NAME|CUDA_VIS.*|TORCHELASTIC_(?!ERROR_FILE).*"
told = {name: value for name, value in os.environ.items() if re.fullmatch(named, name)}
with open(os.path.join(sys.argv[1], os.environ["RANK"]), "w") as file:
    json.dump([told, sys.argv[2:]], file)
train()
"""


@pytest.mark.parametrize(
    "flags", ["--max-restarts=3", pytest.param("--virtual-local-rank", marks=needs_torch("2.10"))]
)
def test_ranks_are_told_what_the_real_torchrun_tells_them(tmp_path, flags):
    path = write_program(tmp_path, TELLS)
    for name in ("real", "rehearsed"):
        (tmp_path / name).mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = *TORCHRUN, "--nproc-per-node=5", f"--master-port={port}", flags
    word = "--gpu=${local_rank}"
    subprocess.run([*launcher, path, tmp_path / "real", word], check=True, timeout=300)
    folder = str(tmp_path / "rehearsed")
    trace = command_trace(path, "5xa100", folder, word, launcher=launcher, allow_write=(folder,))
    assert not trace.failure and trace.ranks.ran == (0, 4)
    for rank in "04":
        real, told = (json.loads((tmp_path / n / rank).read_text()) for n in ("real", "rehearsed"))
        assert told == real and told[1] == [f"--gpu={rank}"]


@needs_torch("2.9")
def test_numa_binding_looks_for_no_gpu_here(tmp_path, monkeypatch):
    monkeypatch.setenv("PET_NPROC_PER_NODE", "gpu")
    path = write_program(tmp_path, "train()\nassert os.environ['WORLD_SIZE'] == '2'")
    trace = command_trace(path, "2xa100", launcher=(*TORCHRUN, "--numa-binding=node", "--nnodes=2"))
    assert_healthy(trace, judged(trace, "2xa100"))


SPAWNS = """
def work(rank):
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", "tcp://localhost:{port}", rank=rank, world_size=2)
    train(), dist.barrier()
if __name__ == "__main__":
    torch.multiprocessing.spawn(work, nprocs=2)
"""
JOINS = "dist.init_process_group('gloo'), train(), dist.barrier()"
STORES = """
server = dist.TCPStore("localhost", 0, is_master=True)
dist.TCPStore("localhost", port=server.port).set("a", "b")
fixed = dist.TCPStore("localhost", {port}, is_master=True)
dist.TCPStore("localhost", fixed.port).set("a", "c")
assert server.get("a") + dist.TCPStore("localhost", {port}).get("a") == b"bc"
try:
    dist.TCPStore("localhost", {port}, is_master=True)
except RuntimeError:
    train()  # the program still clashes with itself
"""


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        (SPAWNS, ""),
        (STORES, ""),
        (JOINS, "--nproc-per-node=2 --master-port={port}"),
        (JOINS, "--nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=localhost:{port}"),
    ],
    ids=["spawn", "stores", "static", "c10d"],
)
def test_a_port_that_another_job_holds_is_left_alone(tmp_path, source, flags):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        path = write_program(tmp_path, source.format(port=port))
        launcher = (*TORCHRUN, *flags.format(port=port).split()) if flags else (PYTHON,)
        trace = command_trace(path, "2xa100", launcher=launcher)
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert_healthy(trace, judged(trace, "2xa100"))


@pytest.mark.skipif(os.name == "nt", reason="sbatch needs a POSIX system")
def test_steps_are_numbered_and_have_their_own_options(tmp_path):
    write_program(tmp_path, "train()")
    (script := tmp_path / "job.sh").write_text(f"""#!/bin/sh
set -eu
srun --whole sh -c 'test $SLURM_STEP_ID = 0'
srun -c 3 --export=ALL,A=b sh -c 'test "$SLURM_STEP_ID $SLURM_CPUS_PER_TASK $A" = "1 3 b"'
test $ENVIRONMENT = BATCH
{PYTHON} train.py
""")
    trace = command_trace(script, "a100", launcher=("sbatch",))
    assert_healthy(trace, judged(trace, "a100"))
