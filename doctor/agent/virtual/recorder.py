"""Writes down what the modes see, each thing once."""

from __future__ import annotations

import collections
import contextlib
import functools
import math
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple

import torch

from .. import sites
from ..events import Events
from ..protocol.base import NOWHERE, Incident, Site
from .tags import HeldBy, Tag, Tags

if TYPE_CHECKING:
    from .state import TorchCall

_LONGEST_LIST = 8
_MOST_VARIANTS = 32


class _Described(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    contiguous: bool
    channels_last: bool
    requires_grad: bool
    sparse: bool


class Recorder:
    def __init__(self, events: Events, tags: Tags) -> None:
        self.events, self._tags = events, tags
        self._held: dict[Any, dict[str, Any]] | None = None
        self._held_incidents: list[Incident] = []
        self._recorded: set[Any] = set()
        self._variants: collections.Counter[Any] = collections.Counter()
        self.optimizer_site: Site = NOWHERE  # where the one that is stepping was made
        self.containers: dict[tuple[int, str], tuple[HeldBy, Any]] = {}

    def op(
        self, name: str, call: TorchCall, args: dict[str, Any], output: Any, **flags: Any
    ) -> None:
        described = {key: _describe(value) for key, value in args.items()}
        result = _describe(output) if isinstance(output, torch.Tensor) else None
        key = (name, call.name, call.site, call.layer, *described.values(), *flags.values())
        if self._held is None and not self._is_new_op(key):
            return
        event = {
            "name": name,
            "call": call.name,
            "site": call.site,
            "args": {key: _plain(value) for key, value in described.items()},
            "output": _plain(result),
            "phase": self.events.stage,
            "layer": call.layer and {"kind": call.layer[0], "site": call.layer[1]},
            "by_optimizer": call.by_optimizer,
            **flags,
        }
        if self._held is None:
            self.events.emit("op", **event)
        else:
            self._held.setdefault(key, event)

    def _is_new_op(self, key: tuple[Any, ...]) -> bool:
        """An offset that moves on with each step would make the record grow for ever."""
        if key in self._recorded:
            return False
        kind = tuple(None if type(part) is int else part for part in key)
        if self._variants[kind] >= _MOST_VARIANTS:
            return False
        self._variants[kind] += 1
        self._recorded.add(key)
        return self.events.is_new(key)

    @contextlib.contextmanager
    def trial(self) -> Iterator[None]:
        """Holds ops back until it is known whether the model takes these guessed inputs."""
        held = self._held = {}
        accepted = False
        try:
            yield
            accepted = True
        finally:
            self._held = None
            incidents, self._held_incidents = self._held_incidents, []
            for incident in incidents if accepted else ():
                self.incident(incident)
            for key, event in held.items():
                # A refused trial can still fill a cache, whose ops will never run again.
                if self.events.is_new(key if accepted else key[:4]):
                    self.events.emit("op", **event, tentative=not accepted)

    def dtype(self, tensor: Any, site: Site) -> None:
        tag = self._tags.get(tensor)
        if tag and self.events.is_new(tensor.dtype, tag.typed, tag.holder):
            self.events.emit(
                "dtype",
                dtype=dtype_name(tensor.dtype),
                made=tag.typed,
                site=site,
                holder=_holder(tag.holder),
                from_numpy=tag.from_numpy,
            )

    def mismatch(self, call: TorchCall, expected: str, stray: Tag, generator: bool = False) -> None:
        if self.events.is_new("mismatch", stray.born, stray.holder, call.site):
            self.events.emit(
                "mismatch",
                call=call.name,
                expected=expected,
                found=stray.device,
                site=call.site,
                made=self.optimizer_site if call.by_optimizer else stray.born,
                holder=None
                if call.by_optimizer
                else _holder(self._container_of(stray) or stray.holder),
                generator=generator,
                by_optimizer=call.by_optimizer,
            )

    def incident(self, incident: Incident) -> None:
        if self._held is not None:  # a wrong guess at an input's dtype or shape can cause one
            self._held_incidents.append(incident)
        elif self.events.is_new(incident):
            self.events.incident(incident)

    def device_request(self, device: str, made: Site) -> None:
        self._at_this_site("device_request", device=device, made=made)

    def numpy(self, implicit: bool) -> None:
        self._at_this_site("numpy", implicit=implicit)

    def autocast(self, device_type: str, dtype: Any, enabled: bool) -> None:
        name = dtype_name(dtype) if dtype else None
        self._at_this_site("autocast", device_type=device_type, dtype=name, enabled=enabled)

    def _at_this_site(self, event: str, **fields: Any) -> None:
        site = sites.here()
        if self.events.is_new(event, site, *fields.values()):
            self.events.emit(event, site=site, **fields)

    def _container_of(self, stray: Tag) -> HeldBy | None:
        """The plain list or dict that hid this tensor, or its module, from Module.to."""
        for holder, container in list(self.containers.values()):
            for item in container.values() if isinstance(container, dict) else container:
                if isinstance(item, torch.nn.Module):
                    if stray.holder and stray.holder.owner_id in map(id, item.modules()):
                        return holder
                elif isinstance(item, torch.Tensor):
                    tag = self._tags.get(item)
                    if tag and tag.born == stray.born and tag.device == stray.device:
                        return holder._replace(kind="tensor list")
        return None


@functools.lru_cache(maxsize=None)
def dtype_name(dtype: Any) -> str:
    return str(dtype)[len("torch.") :]


def _holder(holder: HeldBy | None) -> dict[str, Any] | None:
    if holder is None:
        return None
    return {"kind": holder.kind, "owner": holder.owner, "name": holder.name, "site": holder.site}


def _describe(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        if value.is_nested or torch.nn.parameter.is_lazy(value):
            return None
        dense = value.layout is torch.strided
        return _Described(
            dtype_name(value.dtype),
            tuple(value.shape),
            dense and value.is_contiguous(),
            dense and value.is_contiguous(memory_format=torch.channels_last),
            value.requires_grad,
            not dense,
        )
    if isinstance(value, (list, tuple)):
        return tuple(map(_describe, value[:_LONGEST_LIST]))
    if isinstance(value, float):
        # No limit needs more than the sign, and a learning rate would make each step's ops new.
        return math.copysign(1.0, value) if value else 0.0
    if isinstance(value, torch.dtype):
        return dtype_name(value)
    return value if isinstance(value, (int, str)) else None


def _plain(value: Any) -> Any:
    if isinstance(value, _Described):
        return value._asdict()
    return list(map(_plain, value)) if isinstance(value, tuple) else value
