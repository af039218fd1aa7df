"""torch.export traces with fake tensors, which have no memory to tag. So it runs on the CPU."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, Iterator

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ...hooks import after_import, around
from ...protocol.rehearsal import NotRehearsed
from ..state import State, real_device
from ..tags import CPU, tensors_within


def install(state: State) -> None:
    """Also for the ONNX exporter that is built on it."""

    @contextlib.contextmanager
    def on_the_cpu(name: str) -> Iterator[None]:
        state.events.once(NotRehearsed(f"{name}: the model was traced on the CPU."))
        modes = [torch.overrides._pop_mode() for _ in range(torch._C._len_torch_function_stack())]
        try:
            with _disable_current_modes():
                yield
        finally:
            for mode in reversed(modes):
                torch.overrides._push_mode(mode)

    def export(original: Any, mod: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
        inputs = tensors_within((args, rest[:1], options.get("kwargs")))
        places = [place for place in map(state.tags.device_of, inputs) if place != CPU]
        with on_the_cpu("torch.export"):
            program = original(mod, args, *rest, **options)
        if places and torch._C._len_torch_function_stack():  # or another exporter goes on with it
            _name_the_device(program.graph_module, real_device(places[0]))
        return program

    def export_onnx(original: Any, *args: Any, **options: Any) -> Any:
        usual = inspect.signature(original).parameters.get("dynamo")
        if not options.get("dynamo", usual and usual.default):
            return original(*args, **options)
        with on_the_cpu("torch.onnx.export"):
            return original(*args, **options)

    after_import("torch.export", lambda module: around(module, "export")(export))
    after_import("torch.onnx", lambda module: around(module, "export")(export_onnx))


def _name_the_device(module: Any, device: Any) -> None:
    """The graph has the CPU wherever the code said x.device."""
    for node in module.graph.nodes:
        node.args, node.kwargs = torch.fx.node.map_aggregate(
            (node.args, node.kwargs),
            lambda value: device if isinstance(value, real_device) else value,
        )
    module.recompile()
