"""Shows the roles every module call, every move of a module and every optimizer step."""

from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ...hooks import around
from ..memory.blocks import WEIGHTS
from ..state import State
from ..tags import tensors_in


def install(state: State) -> None:
    """Each optimizer step ends a round of the ledger's."""
    roles = state.roles
    state.modules.observers.append(roles)

    def noting_weights(method: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        """An averaged copy or a frozen teacher may never be called."""
        result = method(module, *args, **kwargs)
        if "_buffers" in vars(module):
            roles.note_weights(module)
        return result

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

    around(torch.nn.Module, "_apply")(noting_weights)
    around(torch.nn.Module, "__setstate__")(noting_weights)
    register_optimizer_step_pre_hook(before_step)
    register_optimizer_step_post_hook(after_step)
