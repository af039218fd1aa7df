"""The requests that import torch or a library, to see whether it works."""

from __future__ import annotations

from .base import Event, Gpu, Record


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
