"""Real ranks on loopback, under the real torchrun, or with the variables that srun sets."""

import json
import os
import shlex
import socket
import subprocess
import sys
import time

import jsonschema
import psutil
import pytest

from tests.support.cli import SCHEMA, blockers

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the ranks start from a shell script")
PYTHON = os.environ.get("TORCHDOCTOR_TEST_PYTHON", sys.executable)
TOOL = [sys.executable, "-m", "torchdoctor", "cluster", "--python", PYTHON, "--device", "cpu"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
LIMIT = 400  # a test that hangs fails
# Patches what the agent calls, from the outside, to make one rank fail at that very moment.
SABOTAGE = """
import os, signal, sys
if sys.argv[0].endswith("__main__.py") and b"protocol.cluster" in open(sys.argv[1] + "/request", "rb").read():
    import torch.distributed as dist
    real = dist.all_reduce
    def all_reduce(values):
        {}
    dist.all_reduce = all_reduce
"""


def free_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return str(holder.getsockname()[1])


def report_in(text):
    report = json.loads(text)  # which also shows that there is only one
    jsonschema.validate(report, SCHEMA)
    return report


def found(report):
    return [(f["severity"], f["rule"], f["evidence"]["ranks"]) for f in report["findings"]]


def on_path(folder, files):
    for name, text in files.items():
        (folder / "path" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "path" / name).write_text(text)
    return str(folder / "path")


def torchrun(folder, odd="true", *flags, ranks=4, rank=2, via=""):
    """`odd` is a shell line that one rank runs first."""
    tool = shlex.join([*TOOL, "--format", "json", *flags])
    script = f'if [ "$RANK" = {rank} ]; then {odd}; fi; exec {via} {tool}'
    where = ["--master_addr=127.0.0.1", f"--master_port={free_port()}", f"--nproc_per_node={ranks}"]
    words = [PYTHON, "-m", "torch.distributed.run", *where, "--no_python", "sh", "-c", script]
    options = dict(cwd=folder, capture_output=True, text=True, timeout=LIMIT)
    return subprocess.run(words, env=os.environ | LOOPBACK, **options)


def start(folder, size, ranks, *flags):
    """`ranks` gives the further variables of each rank that starts."""
    job = dict(SLURM_NTASKS=str(size), SLURM_STEP_NODELIST="127.0.0.[1]", MASTER_PORT=free_port())
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=folder)
    usual = os.environ | LOOPBACK | job | dict(RANK="", MASTER_ADDR="")
    return [
        subprocess.Popen(
            [*TOOL, "--format", "json", *flags], env=usual | own | {"SLURM_PROCID": str(r)}, **pipes
        )
        for r, own in ranks.items()
    ]


def finish(processes):
    try:
        return [(*process.communicate(timeout=LIMIT), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_two_ranks_of_srun(tmp_path):
    first, second = finish(start(tmp_path, 2, {0: {}, 1: {}}))
    report = report_in(first[0])
    assert (report["verdict"], first[2], second) == ("pass", 0, ("", "", 0))
    [group] = report["nodes"]
    assert group["ranks"] == [0, 1]
    assert group["all_reduce"] == dict(backend="gloo", lowest=3, highest=3, error=None)


@pytest.mark.slow
class TestUnderTorchrun:
    def test_four_like_ranks_pass(self, tmp_path):
        done = torchrun(tmp_path)
        report = report_in(done.stdout)
        assert (done.returncode, report["verdict"], found(report)) == (0, "pass", [])
        assert [(g["ranks"], g["all_reduce"]["lowest"]) for g in report["nodes"]] == [
            ([0, 1, 2, 3], 10)
        ]

    def test_another_package_version_is_named(self, tmp_path):
        path = on_path(tmp_path, {"filelock-99.dist-info/METADATA": "Name: filelock\nVersion: 99"})
        done = torchrun(tmp_path, f"export PYTHONPATH={path}", "--fail-on", "warning")
        report = report_in(done.stdout)
        assert found(report) == [("warning", "node-drift", [2])]
        assert "filelock 99" in report["findings"][0]["message"]
        assert [group["ranks"] for group in report["nodes"]] == [[0, 1, 3], [2]]
        assert done.returncode

    def test_a_killed_rank_is_named_though_the_rest_are_told_to_stop(self, tmp_path):
        # torchrun reads $$ in an argument as one $.
        report = report_in(torchrun(tmp_path, "sleep 8; kill -9 $$$$").stdout)
        assert found(report) == [("error", "node-drift", [2])]

    @pytest.mark.skipif(sys.platform != "linux", reason="needs GNU env")
    def test_a_rank_that_fails_at_once_is_named_where_the_signal_is_held(self, tmp_path):
        done = torchrun(
            tmp_path, "sleep 0.1; exit 1", ranks=2, rank=1, via="env --block-signal=TERM"
        )
        assert found(report_in(done.stdout)) == [("error", "node-drift", [1])]

    def test_a_rank_killed_in_the_all_reduce_is_named(self, tmp_path):
        kill = "os.kill(os.getppid(), signal.SIGKILL); os.kill(os.getpid(), signal.SIGKILL)"
        path = sabotaged(tmp_path, kill)
        report = report_in(torchrun(tmp_path, f"export PYTHONPATH={path}", ranks=3).stdout)
        assert found(report) == [("error", "node-drift", [2])]
        assert "arrived, and then died" in report["findings"][0]["message"]

    @pytest.mark.parametrize("rank", [0, 1])
    def test_a_rank_whose_torch_does_not_import_says_so(self, tmp_path, rank):
        path = on_path(tmp_path, {"sitecustomize.py": "import sys; sys.modules['torch._C'] = None"})
        done = torchrun(tmp_path, f"export PYTHONPATH={path}", ranks=2, rank=rank)
        assert found(report_in(done.stdout)) == [("error", "torch-import-fails", [rank])]

    def test_a_rank_without_the_interpreter_says_so(self, tmp_path):
        odd = f"exec {shlex.join(TOOL)} --python /nowhere"
        report = report_in(torchrun(tmp_path, odd, ranks=2, rank=1).stdout)
        assert found(report) == [("error", "node-drift", [1])]
        assert "/nowhere" in report["findings"][0]["message"]

    def test_nothing_hangs_without_rank_0(self, tmp_path):
        done = torchrun(tmp_path, "exit 0", "--timeout", "1", ranks=2, rank=0)
        assert (bool(done.returncode), done.stdout) == (True, "")
        assert "rank 0 never arrived" in done.stderr


def sabotaged(folder, line):
    return on_path(folder, {"sitecustomize.py": SABOTAGE.format(line)})


@pytest.mark.slow
class TestUnderSrun:
    def test_a_rank_that_never_starts_is_named_and_no_pass_can_be_forced(self, tmp_path):
        flags = ("--timeout", "20", "--fail-on", "never")
        first, second = finish(start(tmp_path, 3, {0: {}, 2: {}}, *flags))
        report = report_in(first[0])
        assert found(report) == [("error", "node-drift", [1])]
        assert "rank 1" in blockers(report)
        assert (first[2], second[2]) == (3, 0)

    def test_nothing_hangs_without_rank_0(self, tmp_path):
        [(out, err, code)] = finish(start(tmp_path, 2, {1: {}}, "--timeout", "1"))
        assert (out, code) == ("", 3)
        assert "rank 0 never arrived" in err

    def test_a_wrong_sum_is_caught(self, tmp_path):
        path = sabotaged(tmp_path, "real(values); values[7] += 1")
        first, _ = finish(start(tmp_path, 2, {0: {}, 1: {"PYTHONPATH": path}}))
        assert found(report := report_in(first[0])) == [("error", "node-drift", [1])]
        assert "gave 3 to 4" in report["findings"][0]["message"]

    def test_a_killed_rank_is_named_and_leaves_no_agent(self, tmp_path):
        reached = tmp_path / "reached"
        path = sabotaged(tmp_path, f"open({str(reached)!r}, 'w'); signal.pause()")
        processes = start(tmp_path, 2, {0: {}, 1: {"PYTHONPATH": path}})
        while not reached.exists() and processes[1].poll() is None:
            time.sleep(0.1)
        agents = psutil.Process(processes[1].pid).children()
        processes[1].kill()
        assert found(report_in(finish(processes)[0][0])) == [("error", "node-drift", [1])]
        assert agents
        assert not [a for a in agents if a.is_running() and a.status() != psutil.STATUS_ZOMBIE]

    def test_a_port_that_is_taken(self, tmp_path):
        with socket.create_server(("127.0.0.1", 0)) as holder:
            own = {"MASTER_PORT": str(holder.getsockname()[1])}
            [(out, _, code)] = finish(start(tmp_path, 2, {0: own}, "--timeout", "1"))
        assert (found(report_in(out)), code) == ([], 3)
        assert "could not be used" in blockers(report_in(out))
