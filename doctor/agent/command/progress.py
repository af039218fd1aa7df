"""Counts steps and phases, and ends the command once it has shown enough."""

from __future__ import annotations

import collections
import functools
import os
import sys
import time
from typing import TYPE_CHECKING, Any, Callable, NoReturn

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from .. import sites
from ..events import Events
from ..hooks import after_import
from ..modules import ModuleWatch
from ..protocol.incidents import TrainedOn
from . import loaders

if TYPE_CHECKING:
    from ..virtual.state import State

_PASSES_PER_STEP = 4  # of backward, beyond which accumulation is not waited for
_PASSES_PER_MISSING_STEP = 16
_STEPS_ON_SHAPES = 2  # with no values to change, a third step is the same as the second
_OVERTIME_SECONDS = 10
_PATIENCE_SECONDS = 30  # for the tool to end the whole tree


class Progress:
    def __init__(
        self, request: dict[str, Any], events: Events, watch: ModuleWatch, state: State | None
    ) -> None:
        self._wanted, self._overtime = request["steps"], request["overtime"]
        self._passes_without_step = self._wanted * _PASSES_PER_MISSING_STEP
        if state and state.shapes and self._overtime:
            self._wanted, self._overtime = _STEPS_ON_SHAPES, False
        self._events, self._watch, self._state = events, watch, state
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

    def install(self) -> None:
        register_optimizer_step_pre_hook(self._before_step)
        register_optimizer_step_post_hook(self._after_step)
        torch.autograd.backward = self._counting(torch.autograd.backward)
        torch.save = self._saving(torch.save)
        self._watch.on_return = self._after_forward
        loaders.install(self)

        def on_safetensors(module: Any) -> None:
            module.save_file = self._saving(module.save_file)

        after_import("safetensors.torch", on_safetensors)
        after_import("transformers.trainer_callback", self._end_trainer_early)

    def cut(self, what: str) -> None:
        self.was_cut = True
        if self._events.is_new("cut", what):
            self._events.emit("cut", text=what)

    def sum_up(self) -> None:
        imported = sorted({name.partition(".")[0] for name in list(sys.modules)})
        if self._state:
            self._state.roles.settle()
        self._events.emit("summary", imported=imported)

    def stop(self) -> NoReturn:
        """The tool ends it. An exit would start a script's next line, or break other ranks."""
        self.sum_up()
        self._events.emit("enough")
        time.sleep(_PATIENCE_SECONDS)
        os._exit(0)

    def _reached(self, phase: str) -> None:
        if phase not in self._phases:
            self._phases.add(phase)
            self._events.emit("phase", text=phase)

    def _after_forward(self, module: Any) -> None:
        if not any(part._parameters for part in module.modules()):
            return  # a transform, a loss or a metric
        self.forwards += 1
        self._reached("forward")
        if self.passes and not module.training and not torch.is_grad_enabled():
            self._reached("eval")

    def _counting(self, backward: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(backward)
        def counted(tensors: Any, *args: Any, **kwargs: Any) -> Any:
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

        return counted

    def _stop_if_done(self) -> None:
        """A loop gets a little longer to reach its evaluation and its save."""
        if not self.is_spent:
            return
        now = time.monotonic()
        self._spent_at = since, passes = self._spent_at or (now, self.passes)
        allowed = passes * (2 if self.was_cut or self._overtime else 0)
        patience = max(_OVERTIME_SECONDS, since - self._started)
        if (
            {"eval", "save"} <= self._phases
            or self.passes - passes >= allowed
            or now - since > patience
        ):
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
        self._events.emit("step", count=self.steps)

    def _trained_on(self, tensors: Any) -> None:
        for kind in {tensor.device.type for tensor in tensors if isinstance(tensor, torch.Tensor)}:
            if self._events.is_new("trained_on", kind):
                self._events.incident(TrainedOn(sites.here(), device=kind))

    def _saving(self, save: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(save)
        def saving(*args: Any, **kwargs: Any) -> Any:
            result = save(*args, **kwargs)
            if self.passes:
                self._reached("save")
            return result

        return saving

    def _end_trainer_early(self, module: Any) -> None:
        """Trainer counts steps to its evaluation, so a short loader does not hasten that."""
        on_step_end = module.DefaultFlowCallback.on_step_end

        def ending_early(callback: Any, args: Any, state: Any, control: Any, **kwargs: Any) -> Any:
            control = on_step_end(callback, args, state, control, **kwargs)
            if self.is_spent and not control.should_training_stop:
                self.cut("Trainer was sent on to its evaluation and its save.")
                strategy = getattr(args, "eval_strategy", None) or args.evaluation_strategy
                control.should_evaluate, control.should_save = (
                    strategy == "steps",
                    args.save_strategy == "steps",
                )
                control.should_training_stop = True
            return control

        module.DefaultFlowCallback.on_step_end = ending_early
