"""Whether an RNN's weights are in the one block of memory that cuDNN wants."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from ... import sites
from ...hooks import around
from ...protocol.incidents import RnnScattered
from ..state import State


def install(state: State) -> None:
    """Notes copies and calls of flatten_parameters, and looks at both as an RNN runs."""
    base = torch.nn.RNNBase
    scattered: weakref.WeakSet[Any] = weakref.WeakSet()
    flattened_by_hand: weakref.WeakSet[Any] = weakref.WeakSet()

    @around(base, "flatten_parameters")
    def noted_flatten(_: Any, rnn: Any) -> None:
        scattered.discard(rnn)
        if sites.owner_of(sites.caller()) != "torch":
            flattened_by_hand.add(rnn)

    @around(base, "__setstate__")
    def noted_restore(restore: Any, rnn: Any, d: Any) -> None:
        restore(rnn, d)
        scattered.add(rnn)  # a deep copy's weights are cloned one by one

    @around(base, "check_input")
    def checked(check: Any, rnn: Any, *args: Any, **kwargs: Any) -> Any:
        kind = type(rnn).__name__
        replica = getattr(rnn, "_is_replica", False) and rnn not in flattened_by_hand
        if (replica or rnn in scattered) and rnn._flat_weights[0].is_cuda:
            state.recorder.incident(RnnScattered(sites.here(), layer=kind, replica=replica))
        return check(rnn, *args, **kwargs)
