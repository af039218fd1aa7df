"""Nobody asked for the script to run, so it gets one process, no network and little time."""

from __future__ import annotations

import contextlib
import errno
import functools
import multiprocessing.process
import os
import signal
import sys
import time
from typing import Any, Callable, Iterator

import torch

from ... import sites
from ...shared import cpu_time
from .unknown import SIZE, Unknown

# Python's audit events.
_NETWORK = frozenset(
    f"socket.{name}" for name in ("connect", "sendto", "sendmsg", "getaddrinfo", "gethostbyname")
)
_PROCESSES = frozenset(
    {"subprocess.Popen"}
    | {f"os.{name}" for name in ("system", "exec", "spawn", "posix_spawn", "startfile")}
    | {f"os.{name}" for name in ("fork", "forkpty", "kill", "killpg")}
)
_COMPILERS = ("torch.utils.cpp_extension", "torch._inductor", "triton")
_TICK, _SLOWEST = 0.25, 8


class Over(BaseException):
    """Ends the script."""


class Patches(contextlib.ExitStack):
    """Replacements that last as long as the script."""

    def around(self, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
        """The replacement is given the original first. A copy that outlives this is inert."""
        original, is_own, live = getattr(owner, name), name in vars(owner), [True]

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs) if live else original(*args, **kwargs)

        def undo() -> None:
            live.clear()
            if vars(owner).get(name) is patched:
                setattr(owner, name, original) if is_own else delattr(owner, name)

        setattr(owner, name, patched)
        self.callback(undo)


class Clock:
    """Counts the script's own time, so that a busy machine changes no answer short of `limit`."""

    def __init__(self, seconds: float, limit: float) -> None:
        self._end, self._limit = cpu_time() + seconds, time.monotonic() + limit

    def allow(self, seconds: float) -> None:
        """At most this much more."""
        self._end = min(self._end, cpu_time() + seconds)
        self._limit = min(self._limit, time.monotonic() + seconds * _SLOWEST)

    def check(self) -> None:
        if cpu_time() >= self._end or time.monotonic() >= self._limit:
            raise Over

    def stop(self) -> None:
        """A bare `except` can swallow this, so every later check raises again."""
        self.allow(0)
        raise Over

    @contextlib.contextmanager
    def ticking(self) -> Iterator[None]:
        """Interrupts only the script's own code. Windows has no such timer."""
        if sys.platform == "win32":
            yield
            return

        def tick(*_: Any) -> None:
            if Unknown.spreads:
                self.check()

        before = signal.signal(signal.SIGALRM, tick)
        signal.setitimer(signal.ITIMER_REAL, _TICK, _TICK)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)


def confine(patches: Patches) -> None:
    """Until the patches are undone."""
    os.environ["MPLBACKEND"] = "Agg"  # a window would wait to be closed
    _keep_to_one_process(patches)
    patches.around(torch, "compile", lambda _, model=None, **__: model or (lambda later: later))
    # Retries of a refused download wait for nothing.
    patches.around(time, "sleep", lambda sleep, seconds: sleep(min(seconds, 0.05)))


def refuse_the_outside() -> list[str]:
    """For good, as the script's threads live on. The list receives each refusal."""
    refused: list[str] = []

    def audit(event: str, _: tuple[Any, ...]) -> None:
        if event in _NETWORK or (event in _PROCESSES and not _is_loading_a_library()):
            refused.append(event)
            number = errno.ENETUNREACH if event in _NETWORK else errno.ENOENT
            raise OSError(number, f"{event} is refused to a script that is run to learn from")

    sys.addaudithook(audit)
    return refused


def _is_loading_a_library() -> bool:
    """Many ask ldconfig or uname something on import, and compilers build kernels."""
    frame: Any = sys._getframe()
    while frame is not None and (owner := sites.owner_of(frame.f_code.co_filename)) != "user":
        is_import = frame.f_code.co_name == "<module>" and owner in ("library", "torch")
        if is_import or frame.f_globals.get("__name__", "").startswith(_COMPILERS):
            return True
        frame = frame.f_back
    return False


def _keep_to_one_process(patches: Patches) -> None:
    def without_workers(iterate: Any, loader: Any) -> Any:
        if isinstance(loader.dataset, Unknown):
            return iter([Unknown(SIZE)])
        vars(loader).update(num_workers=0, timeout=0, pin_memory=False)
        return iterate(loader)

    def as_first_rank(_: Any, fn: Any, args: Any = (), *__: Any, **___: Any) -> None:
        fn(0, *args)

    def refuse(*_: Any) -> None:
        raise OSError(errno.ENOENT, "a script that is run to learn from starts no process")

    def alone(initialise: Any, *_: Any, **__: Any) -> None:
        """Its sockets are out of Python's sight, and it would wait for the other ranks."""
        initialise("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)

    def hold(_: Any, wrapper: Any, module: Any, *__: Any, **___: Any) -> None:
        torch.nn.Module.__init__(wrapper)
        wrapper.module = module

    patches.around(torch.utils.data.DataLoader, "__iter__", without_workers)
    patches.around(torch.multiprocessing, "spawn", as_first_rank)
    # multiprocessing starts a new interpreter with no audit event.
    patches.around(multiprocessing.process.BaseProcess, "start", refuse)
    if torch.distributed.is_available():
        patches.around(torch.distributed, "init_process_group", alone)
    for kind in (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel):
        patches.around(kind, "__init__", hold)
        patches.around(kind, "forward", lambda _, self, *args, **kw: self.module(*args, **kw))
