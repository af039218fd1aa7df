"""Whether an RNN's weights are in the one block of memory that cuDNN wants."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import torch

from ... import sites
from ...protocol.incidents import RnnScattered
from ..state import State


def install(state: State) -> None:
    base = torch.nn.RNNBase
    flatten, restore, check = base.flatten_parameters, base.__setstate__, base.check_input
    scattered: weakref.WeakSet[Any] = weakref.WeakSet()
    flattened_by_hand: weakref.WeakSet[Any] = weakref.WeakSet()

    @functools.wraps(flatten)
    def noted_flatten(rnn: Any) -> None:
        scattered.discard(rnn)
        if sites.owner_of(sites.caller()) != "torch":
            flattened_by_hand.add(rnn)

    def noted_restore(rnn: Any, saved: Any) -> None:
        restore(rnn, saved)
        scattered.add(rnn)  # a deep copy's weights are cloned one by one

    def checked(rnn: Any, *args: Any) -> Any:
        replica = getattr(rnn, "_is_replica", False) and rnn not in flattened_by_hand
        if (replica or rnn in scattered) and rnn._flat_weights[0].is_cuda:
            state.recorder.incident(
                RnnScattered(sites.here(), layer=type(rnn).__name__, replica=replica)
            )
        return check(rnn, *args)

    base.flatten_parameters, base.__setstate__, base.check_input = (
        noted_flatten,
        noted_restore,
        checked,
    )
