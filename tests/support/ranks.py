"""Programs for several ranks, and how they are started."""

import textwrap

from tests.support.commands import TORCHRUN, command_trace, write_program
from tests.support.rehearsal import judged

JOINED = """
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
rank, count = dist.get_rank(), dist.get_world_size()
DDP = nn.parallel.DistributedDataParallel
"""


def torchrun(nodes, each):
    """The host is one that cannot be looked up."""
    flags = f"--nnodes={nodes} --nproc-per-node={each} --master-addr=head.invalid"
    return (*TORCHRUN, *flags.split())


def on_ranks(folder, source, nodes=1, each=2, joined=JOINED, **options):
    """The program's file, its trace and its report."""
    path, device = write_program(folder, joined + textwrap.dedent(source)), f"{nodes * each}xa100"
    trace = command_trace(path, device, launcher=torchrun(nodes, each), timeout=120, **options)
    return path, trace, judged(trace, device)


def faults(part):
    return [finding for finding in part.findings if finding.severity != "note"]


def assert_healthy(trace, part):
    assert not trace.failure, (str(trace.failure), trace.failure.site)
    assert not faults(part), [finding.message for finding in faults(part)]
    assert part.verdict == "pass"


def line_of(path, mark):
    lines = enumerate(path.read_text().splitlines(), 1)
    return next(number for number, line in lines if line.endswith(f"# {mark}"))
