"""Brings the modes to code that would run without them: new threads, and autograd's hooks."""

import threading
from typing import Any, Callable, ContextManager

import torch

from ...hooks import around

Modes = Callable[[], ContextManager[None]]


def install(modes: Modes, resumed: Modes) -> None:
    """`modes` enters both anew. `resumed` brings back the function mode, where torch has it off."""

    @around(threading.Thread, "_bootstrap_inner")
    def start_with_modes(start: Any, thread: threading.Thread) -> None:
        # A mode left on is freed after the thread, which aborts a process that is shutting down.
        with modes():
            start(thread)

    def resuming(hook: Any, value: Any) -> Any:
        with resumed():
            return hook(value)

    @around(torch.autograd.graph.saved_tensors_hooks, "__init__")
    def construct_with_modes(construct: Any, self: Any, pack_hook: Any, unpack_hook: Any) -> None:
        construct(self, lambda t: resuming(pack_hook, t), lambda t: resuming(unpack_hook, t))
