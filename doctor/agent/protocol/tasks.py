"""How a request reaches the agent, and the requests that examine an interpreter."""

from __future__ import annotations

from .base import Event, Gpu, Record

# The agent is given a folder. It holds the pickled request, and a file of events for each process.
REQUEST_FILE, EVENTS_FOLDER, CRASH_FILE = "request", "events", "crash"
FOLDER_VARIABLE = "TORCHDOCTOR_REQUEST"  # names it to the processes of a command
GUARD_VARIABLE = "TORCHDOCTOR_GUARD"


class Stage(Event):
    name: str


class Done(Event):
    """The request was carried out."""


class Describe(Record):
    executable: str


class Description(Event):
    executable: str
    version: str
    path: list[str]
    prefix: str
    torch_folder: str | None
    has_pip: bool
    system: str
    machine: str
    macos: str | None
    rosetta: bool
    wsl: bool
    markers: dict[str, str]


class TryImport(Record):
    names: list[str]  # a module, or module:attribute for what a lazy library loads when asked


class ImportFailed(Event):
    error: str
    running: list[str]  # the top-level modules of its traceback, outermost first
    wanted: str | None  # the module that the error names
    absent: bool


class ProbeTorch(Record):
    gpus: list[int]  # to run a kernel on


class DevicesOpened(Event):
    gpus: tuple[Gpu, ...]
    cuda_problem: str | None
    mps_problem: str | None


class KernelRun(Event):
    gpu: int
    finished: bool = False
    problem: str | None = None
