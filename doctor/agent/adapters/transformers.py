"""Keeps models off the Hub, and ends Trainer early."""

from typing import Any

from ..adapter import Adapter, Context, not_pushing
from ..hooks import around


def _end_trainer_early(module: Any, context: Context) -> None:
    """Trainer counts steps to its evaluation, so a short loader does not hasten that."""

    @around(module.DefaultFlowCallback, "on_step_end")
    def ending_early(on_step_end: Any, callback: Any, args: Any, *rest: Any, **kwargs: Any) -> Any:
        control, progress = on_step_end(callback, args, *rest, **kwargs), context.progress
        if progress and progress.is_spent and not control.should_training_stop:
            progress.cut("Trainer was sent on to its evaluation and its save.")
            strategy = getattr(args, "eval_strategy", None) or args.evaluation_strategy
            control.should_evaluate = strategy == "steps"
            control.should_save = args.save_strategy == "steps"
            control.should_training_stop = True
        return control


ADAPTERS = [
    Adapter("transformers.utils.hub", not_pushing("PushToHubMixin")),
    Adapter("transformers.trainer_callback", _end_trainer_early),
]
