import contextlib
import sys

import psutil
import pytest

from torchdoctor.collect.processes import watch as process
from torchdoctor.collect.processes.agent_run import AgentRun
from torchdoctor.collect.processes.host_memory import Gauge, Headroom
from torchdoctor.engine.gaps import blocking_gap
from torchdoctor.facts import Failure, Trace

MIB = 2**20
# It would stop by itself at 600 MiB, so the real machine is never at risk.
GREEDY = """
import time
from torchdoctor.collect.processes.agent_run import AgentRun
held = []
for _ in range(30):
    held.append(b"x" * 20 * 2**20)
    time.sleep(0.02)
time.sleep(30)
"""


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step",
            "sys/fs/cgroup/job/step/memory.max": "max",
            "sys/fs/cgroup/job/memory.max": 300 * MIB,
            "sys/fs/cgroup/job/memory.current": 290 * MIB,
            "sys/fs/cgroup/job/memory.stat": f"anon 1\ninactive_file {40 * MIB}",
        },
        {
            "proc/self/cgroup": "3:cpu:/\n2:memory:/docker/abc",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 300 * MIB,
            "sys/fs/cgroup/memory/memory.usage_in_bytes": 290 * MIB,
            "sys/fs/cgroup/memory/memory.stat": f"total_inactive_file {40 * MIB}",
        },
    ],
    ids=["v2", "v1"],
)
def test_a_cgroup_limit_counts_and_its_file_cache_does_not(tmp_path, files):
    write(tmp_path, files)
    assert Gauge(tmp_path).read() == Headroom(50 * MIB, 300 * MIB)


def test_without_a_limit_the_machine_counts(tmp_path):
    limit = "sys/fs/cgroup/memory/memory.limit_in_bytes"
    write(tmp_path, {"proc/self/cgroup": "2:memory:/", limit: 2**63 - 4096})
    assert Gauge(tmp_path).read().total == psutil.virtual_memory().total


def on_a_small_machine(monkeypatch, tmp_path, source, taken):
    class Small:
        def read(self):
            ours = 0
            for child in psutil.Process().children():
                with contextlib.suppress(psutil.NoSuchProcess):  # it may just have ended
                    ours += child.memory_info().rss if source in child.cmdline() else 0
            return Headroom(400 * MIB - taken - ours, 400 * MIB)

    monkeypatch.setattr(process, "Gauge", Small)
    return process.run_watched([sys.executable, "-c", source], {}, tmp_path / "log", 60)


def test_a_rehearsal_is_stopped_short_of_the_limit_and_told_of_shapes_only(monkeypatch, tmp_path):
    ending = on_a_small_machine(monkeypatch, tmp_path, GREEDY, taken=0)
    trace = Trace(failure=AgentRun([], ending).failure)
    assert ending.code is None and "pass --shapes-only" in blocking_gap(trace)


def test_a_small_process_is_left_alone_on_a_full_machine(monkeypatch, tmp_path):
    source = "import time; time.sleep(0.5)"
    assert on_a_small_machine(monkeypatch, tmp_path, source, taken=390 * MIB).code == 0


def test_shapes_only_is_suggested_for_memory_alone():
    refused = Failure("build", "DefaultCPUAllocator: can't allocate memory", "RuntimeError")
    assert "--shapes-only" in blocking_gap(Trace(failure=refused))
    assert "--shapes-only" not in blocking_gap(Trace(failure=refused, shapes_only=True))
    assert "--shapes-only" not in blocking_gap(Trace(failure=Failure("build", "no such layer")))
