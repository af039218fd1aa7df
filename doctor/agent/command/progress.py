"""Counts steps and phases, and ends the command once it has shown enough."""

from __future__ import annotations

import collections
import os
import time
from typing import Any, Callable, NoReturn

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils.data.dataloader import _BaseDataLoaderIter

from .. import sites
from ..adapter import Context
from ..hooks import around
from ..lifecycle import sum_up
from ..modules import ModuleWatch
from ..protocol.incidents import TrainedOn
from ..protocol.rehearsal import Assumption, Enough, PhaseFinished, StepTaken

_PASSES_PER_STEP = 4  # of backward, beyond which accumulation is not waited for
_PASSES_PER_MISSING_STEP = 16
_STEPS_ON_SHAPES = 2  # with no values to change, a third step is the same as the second
_BATCHES_AFTERWARDS = 2  # accelerate reads one ahead
_BATCHES_WITHOUT_TRAINING = 32
_OVERTIME_SECONDS = 10
_PATIENCE_SECONDS = 30  # for the tool to end the whole tree


class Progress:
    def __init__(self, context: Context) -> None:
        self._context, self._events, self._state = context, context.events, context.device
        self._wanted, self._overtime = context.request.steps, context.request.overtime
        self._passes_without_step = self._wanted * _PASSES_PER_MISSING_STEP
        if context.request.shapes_only and self._overtime:
            self._wanted, self._overtime = _STEPS_ON_SHAPES, False
        self._steps: collections.Counter[int] = collections.Counter()
        self.passes = self.forwards = 0
        self.was_cut = False
        self._spent_at: tuple[float, int] | None = None
        self._started = time.monotonic()
        self._phases: set[str] = set()
        self._in_backward = False

    @property
    def steps(self) -> int:
        return max(self._steps.values(), default=0)

    @property
    def is_spent(self) -> bool:
        if not self.steps:
            return bool(self.passes >= self._passes_without_step)
        return self._is_spent_after(self.steps)

    def _is_spent_after(self, steps: int) -> bool:
        return bool(steps >= self._wanted or self.passes >= self._wanted * _PASSES_PER_STEP)

    def install(self, watch: ModuleWatch) -> None:
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)
        around(torch.autograd, "backward")(self._counting)
        around(torch, "save")(self.saving)
        around(_BaseDataLoaderIter, "__next__")(self._next_batch)
        watch.on_return = self._after_forward

    def cut(self, what: str) -> None:
        self.was_cut = True
        self._events.once(Assumption(what))

    def saving(self, save: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Goes around a function that saves a model."""
        result = save(*args, **kwargs)
        if self.passes:
            self._reached("save")
        return result

    def stop(self) -> NoReturn:
        """The tool ends it. An exit would start a script's next line, or break other ranks."""
        sum_up(self._context)
        self._events.emit(Enough())
        time.sleep(_PATIENCE_SECONDS)
        os._exit(0)

    def _reached(self, phase: str) -> None:
        if phase not in self._phases:
            self._phases.add(phase)
            self._events.emit(PhaseFinished(phase))

    def _after_forward(self, module: Any) -> None:
        if not any(part._parameters for part in module.modules()):
            return  # a transform, a loss or a metric
        self.forwards += 1
        self._reached("forward")
        if self.passes and not module.training and not torch.is_grad_enabled():
            self._reached("eval")

    def _counting(self, backward: Any, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if self._in_backward:  # checkpointing, or a mode that hands the call back
            return backward(tensors, *args, **kwargs)
        self._stop_if_done()
        self._trained_on([tensors] if isinstance(tensors, torch.Tensor) else tensors)
        self._in_backward = True
        try:
            result = backward(tensors, *args, **kwargs)
        finally:
            self._in_backward = False
        self.passes += 1
        self._reached("backward")
        return result

    def _next_batch(self, next_batch: Any, loader: Any) -> Any:
        """Cuts a DataLoader short, so that a program gets from its loop to what follows."""
        taken = loader._num_yielded
        if taken == 0:
            loader._began = self.passes, self.forwards
        passes, calls = getattr(loader, "_began", (0, 0))
        # A pass that runs no model, such as one that counts labels, is left whole.
        only_evaluates = self.passes == passes and self.forwards - calls >= taken
        long_evaluation = only_evaluates and taken >= _BATCHES_WITHOUT_TRAINING
        if long_evaluation or (self.is_spent and taken >= _BATCHES_AFTERWARDS):
            next_batch(loader)  # raises at the loader's own end, which is no cut
            self.cut("Data loaders were cut short.")
            raise StopIteration
        return next_batch(loader)

    def _stop_if_done(self) -> None:
        """A loop gets a little longer to reach its evaluation and its save."""
        if not self.is_spent:
            return
        now = time.monotonic()
        self._spent_at = since, passes = self._spent_at or (now, self.passes)
        allowed = passes * (2 if self.was_cut or self._overtime else 0)
        patience = max(_OVERTIME_SECONDS, since - self._started)
        is_overdue = self.passes - passes >= allowed or now - since > patience
        if is_overdue or {"eval", "save"} <= self._phases:
            self.stop()

    def _before_step(self, optimizer: Any, *_: Any) -> None:
        if self._steps[id(optimizer)] >= self._wanted * _PASSES_PER_MISSING_STEP:
            self.stop()  # it takes no gradients from backward
        self._events.stage = "optimizer"
        if self._state and not self.steps and self._is_spent_after(1):
            self._state.roles.is_only_step = True
        self._trained_on([p for group in optimizer.param_groups for p in group["params"][:1]])

    def _after_step(self, optimizer: Any, *_: Any) -> None:
        self._events.stage = "forward"
        self._steps[id(optimizer)] += 1
        self._reached("optimizer")
        self._events.emit(StepTaken(self.steps))

    def _trained_on(self, tensors: Any) -> None:
        for kind in {tensor.device.type for tensor in tensors if isinstance(tensor, torch.Tensor)}:
            if self._events.is_new("trained_on", kind):
                self._events.emit(TrainedOn(sites.here(), device=kind))
