"""The whole rehearsal of `check --model`, on the virtual device or on the real one."""

from __future__ import annotations

import contextlib
import copy
import os
from collections import UserDict
from typing import Any

import torch
from torch.utils._pytree import tree_map

from .. import lifecycle
from ..adapter import Context
from ..events import Events
from ..modules import ModuleWatch
from ..protocol.rehearsal import (
    Coverage,
    InputsFound,
    ModelBuilt,
    ModelRequest,
    NotRehearsed,
    PhaseFinished,
    Spec,
)
from ..stops import NeedsFlag, summarise
from . import candidates, step
from .construct import build
from .coverage import never_ran
from .handed import load_handed
from .loader import at_import_of_torch, load
from .search import Inputs, find_inputs
from .signature import bind_given, omitted_inputs, wanted_inputs
from .specs import LENGTHS, call_with, has_guessed_size, make_tensor, spec_of

_SEARCH_SECONDS = 60


def rehearse(context: Context) -> None:
    """Builds the model and moves it, then runs forward, backward, a step and an evaluation."""
    watch = lifecycle.attach(context)
    try:
        torch.manual_seed(0)
        _Rehearsal(context, watch).run()
    finally:
        lifecycle.sum_up(context)


def _build_from_source(wanted: ModelRequest, events: Events) -> Any:
    module = load(wanted.source, wanted.is_file)
    events.enter("build")
    name = wanted.name
    if name is None:
        flag = wanted.source.replace(os.getcwd() + os.sep, "", 1)
        name, others = candidates.choose(module, wanted.init, flag)
        if others:
            events.once(
                NotRehearsed(f"{', '.join(others[:8])}: name one with --model {flag}:NAME.")
            )
    return build(name, candidates.named(module, name), wanted.init, module, events)


class _Rehearsal:
    def __init__(self, context: Context, watch: ModuleWatch) -> None:
        self.request, self.events, self.state = context.request, context.events, context.device
        self.watch, self.device = watch, self.request.device.name
        wanted = self.request.model
        assert wanted
        self.events.enter("import")
        with at_import_of_torch(lambda: lifecycle.note_mps_fallback(context)):
            if wanted.is_handed:
                self.events.enter("build")
                self.model, examples = load_handed(wanted.source, self.device)
            else:
                self.model, examples = _build_from_source(wanted, self.events), []
        self.events.emit(ModelBuilt(type(self.model).__name__))
        self.given = wanted.inputs
        self.examples = dict(zip(bind_given(self.model, self.given) if examples else (), examples))

    def run(self) -> None:
        model, events = self.model, self.events
        events.enter("move")
        model.to(self.device)
        model.train()
        events.emit(PhaseFinished("move"))

        events.enter("forward")
        roles = self.state.roles if self.state else None
        if roles:
            roles.settle()
        inputs, output = self._find_inputs()
        events.emit(InputsFound(inputs, any(has_guessed_size(spec, inputs) for spec in inputs)))
        events.emit(PhaseFinished("forward"))

        events.enter("backward")
        if step.backward(output, roles):
            events.emit(PhaseFinished("backward"))
        else:
            events.once(NotRehearsed("Backward: no output of the model needs a gradient."))
        del output
        events.enter("optimizer")
        if step.optimizer_step(model, roles):
            events.emit(PhaseFinished("optimizer"))
        self._evaluate(inputs)

        omitted = tuple(omitted_inputs(model, [spec.name for spec in inputs]))
        events.emit(Coverage(never_ran(model, self.watch.ran, self._was_used), omitted))

    def _find_inputs(self) -> tuple[Inputs, Any]:
        if self.request.inputs is not None:
            return self.request.inputs, self._forward(self.request.inputs)
        own = type(self.model).forward is not torch.nn.Module.forward
        if not (own or "forward" in vars(self.model)):
            raise NeedsFlag(f"{type(self.model).__name__} has no forward. Name a model that has.")
        given = bind_given(self.model, self.given)
        given.update({name: spec_of(name, value) for name, value in self.examples.items()})
        names = wanted_inputs(self.model, given)
        seconds = min(_SEARCH_SECONDS, self.request.timeout / 3)
        return find_inputs(self.model, names, given, self._attempt, self.watch, seconds)

    def _attempt(self, inputs: Inputs) -> Any:
        self.watch.ran.clear()
        if self.state:  # a refused guess is no part of the peak
            self.state.ledger.restart()
            self.state.ledger.batch = None
        guessed = not all(spec.given for spec in inputs)
        with self.state.recorder.trial() if self.state and guessed else contextlib.nullcontext():
            return self._forward(inputs)

    def _forward(self, inputs: Inputs) -> Any:
        values = {spec.name: self._value(spec, inputs) for spec in inputs}
        output = call_with(self.model, values)
        if self.state is None and self.device != "cpu":
            torch.zeros(1, device=self.device).cpu()  # a real device reports its errors late
        return output

    def _value(self, spec: Spec, inputs: Inputs) -> Any:
        if spec.name in self.examples:
            return tree_map(lambda value: self._moved(value, spec), self.examples[spec.name])
        if spec.shape is None:
            return spec.value
        if spec.copies:
            return tuple(self._value(spec._replace(copies=0), inputs) for _ in range(spec.copies))
        return self._moved(make_tensor(spec, self.model, inputs), spec)

    def _moved(self, tensor: Any, spec: Spec) -> Any:
        if isinstance(tensor, UserDict):  # such as a tokenizer's batch
            tensor = copy.copy(tensor)
            tensor.data = {key: self._moved(value, spec) for key, value in tensor.items()}
        if not isinstance(tensor, torch.Tensor):
            return tensor
        if self.state:
            return self.state.feed(tensor, spec.name, anywhere=bool(LENGTHS.search(spec.name)))
        return tensor.to(self.device)

    def _evaluate(self, inputs: Inputs) -> None:
        self.events.enter("eval")
        self.model.eval()
        try:
            with torch.no_grad():
                self._forward(inputs)
        except Exception as error:
            # Many models take other inputs outside training, or need gradients there too.
            self.events.once(
                NotRehearsed(f"Evaluation: {type(error).__name__}: {summarise(error)}")
            )
        else:
            self.events.emit(PhaseFinished("eval"))

    def _was_used(self, parameter: Any) -> bool:
        tag = self.state.tags.get(parameter) if self.state else None
        return bool(tag and tag.used) or parameter.grad is not None
