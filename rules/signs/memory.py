"""Memory that ran out, on the device or on the host."""

import re
from collections.abc import Iterator

from torchdoctor.facts import Finding, Fix
from torchdoctor.facts.sign import LogContext, Signs

from .causes import cause, guess

ID = "out-of-memory"
SIGNS = Signs()
_SIZE = r"(\d{1,9}(?:\.\d+)?) ?([KMGT]i?B|bytes)"
_FRAGMENTED, _SHARED = 0.1, 0.3  # shares of the GPU from which each is worth a fix
_ON_THE_HOST = "Load less at once, use fewer DataLoader workers, or ask for more memory"
KILLED = guess(
    ID,
    "The process was killed from outside, as happens when the host's memory runs out.",
    _ON_THE_HOST,
)


def exhausted(case: LogContext) -> Finding:
    """The sizes in the message tell which fix comes first."""
    total = _bytes(case, rf"total capac\w+ of {_SIZE}", rf"{_SIZE} total capacity")
    wanted = _bytes(case, rf"Tried to allocate {_SIZE}", rf"Invalid buffer size: {_SIZE}")
    free = _bytes(case, rf"{_SIZE} (?:is )?free")
    used = _bytes(case, rf"{_SIZE} (?:is allocated by PyTorch|already allocated)")
    idle = _bytes(case, rf"{_SIZE} is reserved by PyTorch but unallocated")
    if reserved := _bytes(case, rf"{_SIZE} reserved in total"):
        idle = reserved - used
    fixes: list[Fix | str] = [
        "Use a smaller batch, with gradient accumulation",
        "Use mixed precision or gradient checkpointing, and evaluate under torch.no_grad()",
    ]
    message = "The device ran out of memory."
    if total and wanted > total:
        message = "One tensor is larger than the whole GPU."
        fixes.insert(0, "Check the shapes on this line for a broadcast that was not meant")
    elif total and used and total - free - used - idle > _SHARED * total:
        message += " Much of it is held outside this process's tensors."
        fixes.insert(0, "See with nvidia-smi whether another process holds the GPU's memory")
    elif total and idle > max(wanted, _FRAGMENTED * total):
        message += " torch holds enough that is unused, but not in one piece."
        setting = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
        fixes.insert(0, Fix("env", "Let the allocator grow its blocks", env=setting))
    return cause(ID, message, *fixes)


def _bytes(case: LogContext, *patterns: str) -> float:
    found = next(filter(None, map(case.says, patterns)), None)
    return float(found[1]) * 1024 ** "BKMGT".index(found[2][0].upper()) if found else 0


@SIGNS.on(
    r"(?:CUDA|HIP|MPS backend|XPU)(?: error:| failure \d+| runtime error \(2\) :)? '?out of memory"
    r"|OutOfMemoryError|STATUS_?ALLOC_?FAILED|cudaErrorMemoryAllocation|ERROR_?OUT_?OF_?MEMORY"
    r"|Invalid buffer size: \d|Failed to allocate memory on MPS|CallbackErrorOutOfMemory"
    r"|Allocation on device\b|Error 2: out of memory"
)
def _on_the_device(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    if not case.says(r"java\.|Java heap"):
        yield exhausted(case)


SIGNS.means(
    r"DefaultCPUAllocator: (?:can't allocate|not enough) memory|oom[-_ ]kill|OOMKilled"
    r"|paging file is too small|WinError 1455",
    ID,
    "The host ran out of memory.",
    _ON_THE_HOST,
)
SIGNS.means(
    r"(?:out of|insufficient) shared memory|unable to write to file </torch_"
    r"|unable to allocate shared memory|killed by signal: Bus error",
    ID,
    "Workers pass their batches through shared memory, which is full.",
    "Enlarge /dev/shm: in Docker, run with --shm-size 8g or --ipc host",
    "Use fewer DataLoader workers",
)
SIGNS.suggests(
    r"killed by signal: Killed|exitcode ?: -9\b|signal SIGKILL|Signals\.SIGKILL"
    r"|(?:^|\d )Killed(?:$|: 9| +python)|zsh: killed",
    KILLED,
)
