"""CUDA graphs: the ops of a capture are kept, and a replay runs them on the same memory."""

from __future__ import annotations

import itertools
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ...kernels import call_op, facts_of
from ...shims import answer, replace
from ...tags import tensors_in
from ..driver import Driver
from ..streams import Stream

_POOLS = itertools.count(1)


class _Capture(TorchDispatchMode):  # type: ignore[misc]
    """The ops do run, for their results' shapes, and what they overwrite is put back afterwards."""

    def __init__(self) -> None:
        super().__init__()
        self.ops: list[tuple[Any, Any, Any, Any]] = []
        self.overwritten: list[tuple[Any, Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        facts, kwargs = facts_of(op), kwargs or {}
        named = {**dict(zip(facts.arguments, args)), **kwargs}
        with torch._C.DisableTorchFunction():
            written = tensors_in(*(named.get(name) for name in facts.written))
            with _disable_current_modes():
                self.overwritten += [(tensor, tensor.clone()) for tensor in written]
            result = call_op(op, facts, args, kwargs)
        reshapes = torch.Tag.inplace_view in op.tags
        if not (facts.is_view or reshapes or facts.name.startswith("profiler::")):
            self.ops.append((op, args, kwargs, None if written else result))
        return result


def install(driver: Driver) -> None:
    """torch.cuda.graph and make_graphed_callables are torch's own, above this class."""

    class CUDAGraph:
        __module__, __qualname__ = "torch.cuda", "CUDAGraph"

        def __init__(self, keep_graph: bool = False) -> None:
            driver.require("torch.cuda.CUDAGraph")
            self._pool = 0, next(_POOLS)
            self.reset()

        def capture_begin(self, *args: Any, **kwargs: Any) -> None:
            Stream.capturing = self._capture.__enter__()

        def capture_end(self) -> None:
            Stream.capturing = None
            self._capture.__exit__(None, None, None)
            with torch._C.DisableTorchFunction(), _disable_current_modes():
                while self._capture.overwritten:
                    tensor, before = self._capture.overwritten.pop()
                    tensor.data.copy_(before)

        def replay(self) -> None:
            with torch._C.DisableTorchFunction(), torch.inference_mode():
                for op, args, kwargs, kept in self._capture.ops:
                    result = call_op(op, facts_of(op), args, kwargs)
                    for old, new in zip(tensors_in(kept), tensors_in(result)):
                        old.data.copy_(new)

        def reset(self) -> None:
            self._capture = _Capture()

        def pool(self) -> tuple[int, int]:
            return self._pool

        instantiate = enable_debug_mode = debug_dump = register_generator_state = answer(None)

    replace(
        torch.cuda,
        CUDAGraph=CUDAGraph,
        graph_pool_handle=lambda: (driver.require("torch.cuda.graph_pool_handle"), next(_POOLS)),
    )
    if "_host_emptyCache" in torch.cuda.graph.__enter__.__code__.co_names:
        torch._C._host_emptyCache = answer(None)
