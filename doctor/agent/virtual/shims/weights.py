"""Shows the roles every module call, every move of a module and every optimizer step."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ..memory.blocks import WEIGHTS
from ..state import State
from ..tags import tensors_in


def install(state: State) -> None:
    roles, module_class = state.roles, torch.nn.Module
    state.modules.observers.append(roles)

    def noting_weights(method: Callable[..., Any]) -> Callable[..., Any]:
        """An averaged copy or a frozen teacher may never be called."""

        @functools.wraps(method)
        def noted(module: Any, *args: Any, **kwargs: Any) -> Any:
            result = method(module, *args, **kwargs)
            if "_buffers" in vars(module):
                roles.note_weights(module)
            return result

        return noted

    def before_step(optimizer: Any, *_: Any) -> None:
        roles.stepping = True
        with torch._C.DisableTorchFunction():
            roles.assign((p for group in optimizer.param_groups for p in group["params"]), WEIGHTS)

    def after_step(optimizer: Any, *_: Any) -> None:
        roles.stepping = False
        kept = [list(own.values()) for own in optimizer.state.values() if isinstance(own, dict)]
        with torch._C.DisableTorchFunction():
            roles.note_optimizer_state(tensors_in(kept))
        roles.settle()

    module_class._apply = noting_weights(module_class._apply)
    module_class.__setstate__ = noting_weights(module_class.__setstate__)
    register_optimizer_step_pre_hook(before_step)
    register_optimizer_step_post_hook(after_step)
