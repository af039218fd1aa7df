"""Autocast, GradScaler, fused optimizers and attention's back ends."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ... import sites
from ...protocol.base import NOWHERE
from ...protocol.incidents import FusedOptimizer, ScalerHalf
from ..state import State
from ..tags import CPU

_KEPT_ALIVE: list[Any] = []
_FIRST_SCALE = 256.0  # from 65536, a scaler skips the few steps that a rehearsal has


def install(state: State) -> None:
    _install_autocast(state)
    _install_scaler(state)
    _install_optimizer(state)


def _install_autocast(state: State) -> None:
    construct = torch.autocast.__init__
    has_mps = hasattr(torch.amp, "is_autocast_available") and torch.amp.is_autocast_available("mps")

    @functools.wraps(construct)
    def recorded(
        self: Any,
        device_type: str,
        dtype: Any = None,
        enabled: bool = True,
        cache_enabled: Any = None,
    ) -> None:
        # Checkpointing enters autocast too, but only in releases that allow it.
        if device_type in ("cuda", "mps") and sites.owner_of(sites.caller()) != "torch":
            state.recorder.autocast(device_type, dtype, bool(enabled))
        if device_type == "mps" and not has_mps:
            state.events.not_rehearsed("Autocast's casts on MPS, which the installed torch lacks.")
            construct(self, CPU, None, False, cache_enabled)
        elif device_type == state.kind != CPU and dtype is torch.bfloat16:
            construct(
                self, device_type, torch.float16, enabled, cache_enabled
            )  # which cannot refuse
            self.fast_dtype = dtype
        else:
            # The CPU's autocast would reach tensors that are meant to be elsewhere.
            construct(
                self, device_type, dtype, enabled and device_type == state.kind, cache_enabled
            )

    torch.autocast.__init__ = recorded


def _give_the_cpu_scaler_kernels() -> None:
    """Before torch 2.3 it has none. These never find an overflow, and never change the scale."""

    def unscale(grads: Any, found: Any, inverse: Any) -> None:
        for grad in grads:
            grad.mul_(inverse)

    library = torch.library.Library("aten", "IMPL")
    library.impl("_amp_foreach_non_finite_check_and_unscale_", unscale, "CPU")
    library.impl("_amp_update_scale_", lambda scale, *_: scale, "CPU")
    _KEPT_ALIVE.append(library)


def _install_scaler(state: State) -> None:
    if not torch._C._dispatch_has_kernel_for_dispatch_key("aten::_amp_update_scale_", "CPU"):
        _give_the_cpu_scaler_kernels()
    scaler = getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler)
    unscale, begin = scaler._unscale_grads_, scaler._lazy_init_scale_growth_tracker

    def begin_low(self: Any, device: Any) -> None:
        self._init_scale = min(self._init_scale, _FIRST_SCALE)
        begin(self, device)

    def checked_unscale(
        self: Any, optimizer: Any, inverse: Any, found: Any, allow_fp16: bool
    ) -> Any:
        grads = [
            p.grad
            for group in optimizer.param_groups
            for p in group["params"]
            if p.grad is not None
        ]
        refused = [torch.bfloat16] * (state.kind == "cuda") + [torch.float16] * (not allow_fp16)
        half = next((grad for grad in grads if grad.dtype in refused), None)
        if half is None:
            return unscale(self, optimizer, inverse, found, allow_fp16)
        state.recorder.incident(ScalerHalf(sites.here(), dtype=str(half.dtype).partition(".")[2]))
        return {half.device: found.to(half.device)}

    scaler._unscale_grads_, scaler._lazy_init_scale_growth_tracker = checked_unscale, begin_low


def _install_optimizer(state: State) -> None:
    construct = torch.optim.Optimizer.__init__

    @functools.wraps(construct)
    def recorded(self: Any, params: Any, defaults: dict[str, Any]) -> None:
        construct(self, params, defaults)
        state.modules.made_at[id(self)] = sites.here()
        if defaults.get("fused") and self.param_groups[0]["params"]:
            kind = self.param_groups[0]["params"][0].device.type
            state.recorder.incident(
                FusedOptimizer(sites.here(), optimizer=type(self).__name__, device=kind)
            )
            if not hasattr(torch, "get_autocast_dtype"):  # before 2.4 the CPU has no such kernels
                for group in (self.defaults, defaults, *self.param_groups):
                    group["fused"] = False

    def before_step(optimizer: Any, *_: Any) -> None:
        state.recorder.optimizer_site = state.modules.made_at.get(id(optimizer), NOWHERE)

    torch.optim.Optimizer.__init__ = recorded
    register_optimizer_step_pre_hook(before_step)
