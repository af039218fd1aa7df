"""Keeps models off the Hub, and ends Trainer early."""

import contextlib
from typing import Any

from ..adapter import Adapter, Context, not_pushing
from ..hooks import around


def _end_trainer_early(module: Any, context: Context) -> None:
    """Trainer counts steps to its evaluation, so a `break` would pass that by."""
    flow, running = module.DefaultFlowCallback, contextlib.ExitStack()

    def begin(callback: Any, args: Any, state: Any, *_: Any, **__: Any) -> None:
        running.close()
        if context.progress:
            steering = context.progress.pace.steering(lambda: state.max_steps)
            callback.goes_on = running.enter_context(steering)

    flow.on_train_begin, flow.on_train_end = begin, lambda *_, **__: running.close()

    @around(flow, "on_step_end")
    def ending_early(on_step_end: Any, callback: Any, args: Any, *rest: Any, **kwargs: Any) -> Any:
        control = on_step_end(callback, args, *rest, **kwargs)
        if hasattr(callback, "goes_on") and not callback.goes_on():
            strategy = getattr(args, "eval_strategy", None) or args.evaluation_strategy
            control.should_evaluate = strategy == "steps"
            control.should_save = args.save_strategy == "steps"
            control.should_training_stop = True
        return control


ADAPTERS = [
    Adapter("transformers.utils.hub", not_pushing("PushToHubMixin")),
    Adapter("transformers.trainer_callback", _end_trainer_early),
]
