"""Backward and an optimizer step, from whatever the model returned."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch.optim.adamw import adamw

from ..virtual.tags import tensors_within

if TYPE_CHECKING:
    from ..virtual.memory.roles import Roles


class _Seeded(torch.autograd.Function):  # type: ignore[misc]
    """Hands each root its gradient. Passing them to backward would import sympy, which is slow."""

    @staticmethod
    def forward(ctx: Any, seeds: list[Any], *roots: Any) -> Any:
        ctx.seeds = seeds
        return torch.zeros((), dtype=torch.float32, device="cpu")

    @staticmethod
    def backward(ctx: Any, _: Any) -> tuple[Any, ...]:
        return (None, *ctx.seeds)


def backward(output: Any, roles: Roles | None) -> bool:
    """No loss is computed, since its ops would be ours and not the user's."""
    roots = list({id(t): t for t in tensors_within(output) if t.requires_grad}.values())
    seeds = [torch.full_like(root, 1e-3) for root in roots]
    if roles:  # a loss would come from one output, and not from a cache or the hidden states too
        for seed in sorted(seeds, key=lambda seed: seed.numel())[:-1]:
            roles.leave_out(seed)
    if roots:
        torch.autograd.backward(_Seeded.apply(seeds, *roots))
    return bool(roots)


def optimizer_step(model: Any, roles: Roles | None) -> bool:
    """False if no parameter has a gradient."""
    trained = [p for p in model.parameters() if p.grad is not None and p.is_leaf]
    dense = [p for p in trained if not p.grad.is_sparse]
    sparse = [p for p in trained if p.grad.is_sparse]
    with torch.no_grad():
        if dense:
            _adamw(dense, roles)
        for parameter in sparse:  # as SGD, since AdamW takes no sparse gradient
            parameter.add_(parameter.grad, alpha=0.0)
    return bool(trained)


def _adamw(parameters: list[Any], roles: Roles | None) -> None:
    """torch's own AdamW update. Its class would import torch._dynamo, which takes seconds."""
    averages, squares = ([torch.zeros_like(p) for p in parameters] for _ in range(2))
    if roles:
        roles.stepping = roles.is_only_step = True
        roles.note_optimizer_state(averages + squares)
    steps = [torch.zeros((), dtype=torch.float32, device="cpu") for _ in parameters]
    adamw(
        parameters, [p.grad for p in parameters], averages, squares, [], steps,
        foreach=False if any(p.is_complex() for p in parameters) else None,
        # With a rate of zero the same ops run, and made-up gradients cannot spoil the weights.
        lr=0.0, beta1=0.9, beta2=0.999, eps=1e-4, weight_decay=0.01, amsgrad=False, maximize=False,
    )  # fmt: skip
    if roles:
        roles.stepping = False
