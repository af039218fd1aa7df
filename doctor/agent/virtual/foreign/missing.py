"""An op whose only kernel is the target's, as those of compiled extensions are."""

from __future__ import annotations

from typing import Any

import torch

from ..kernels import OpFacts
from ..state import State
from ..tags import tensors_in

_NO_CPU_KERNEL = "with arguments from the 'CPU' backend"


def without_kernel(state: State, op: Any, facts: OpFacts, args: Any, kwargs: dict[str, Any]) -> Any:
    """Its meta kernel gives the results' shapes."""
    from ..shapes import forget_values
    from ..shapes.layouts import NoLayout, result_layouts

    named = {**dict(zip(facts.arguments, args)), **kwargs}
    try:
        if op._schema.returns:
            result_layouts(op, args, kwargs)
    except NoLayout:
        raise RuntimeError(f"{op} cannot be rehearsed without the device.") from None
    forget_values(state, tensors_in(*map(named.get, facts.written)), str(op))
    assert state.shapes
    return state.shapes.invent(op, facts, args, kwargs) if op._schema.returns else None


def only_the_cpu_lacks(state: State, op: Any, facts: OpFacts, error: Exception) -> bool:
    """A build for the CPU cannot tell of torch's own kernels, so the tables do."""
    if _NO_CPU_KERNEL not in str(error):
        return False
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return "::" not in facts.base or bool(has_kernel(op.name(), state.kind.upper()))
