"""Runs an op on shapes alone, unless its operands are known and its result is small."""

from __future__ import annotations

from typing import Any, Callable, Dict

import torch

from ...events import Events
from ..kernels import OpFacts
from ..tags import tensors_in
from .hollow import Hollow, Layout
from .inventions import Inventions
from .layouts import NoLayout, each_layout, mapped, result_layouts

Real = Callable[[Any, Dict[str, Any]], Any]

# Masks, positions and token ids stay real, so that the branches on them are the true ones.
_LARGEST_REAL_FLOATS, _LARGEST_REAL_INTEGERS = 2**18, 2**26
_LARGEST_FALLBACK = 2**29
_NO_VALUES = frozenset(
    """set_ t_ transpose_ squeeze_ unsqueeze_ as_strided_ detach_ _unsafe_view unsafe_split
    unsafe_split_with_sizes is_same_size is_set_to is_pinned _fused_sdp_choice
    _has_same_storage_numel""".split()  # noqa: SIM905
)
_SAME_DTYPES = frozenset({"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot", "convolution"})
_MASKS = (torch.bool, torch.uint8)
_WRONG_MASK = "the mask's shape is not the indexed tensor's"


class Shapes:
    def __init__(self, events: Events, sees_frees: bool) -> None:
        self.skips_large = False
        self.hollow = Hollow(sees_frees)
        self.inventions = Inventions(events, self.hollow)

    def run(self, op: Any, facts: OpFacts, args: Any, kwargs: dict[str, Any], real: Real) -> Any:
        tensors, base = tensors_in(*args, *kwargs.values()), facts.base
        takes_shape_only = base.startswith("new_") or base.endswith("_like")
        is_placed = takes_shape_only and kwargs.get("device") is not None  # as by to_empty
        has_meta = not is_placed and any(t.is_meta for t in tensors)
        on_meta = has_meta or str(kwargs.get("device")) == "meta"
        if facts.is_view or base in _NO_VALUES or on_meta or base.startswith(("prim::", "prof")):
            return real(args, kwargs)
        unknown = not takes_shape_only and any(map(self.hollow.holds, tensors))
        named = {**dict(zip(facts.arguments, args)), **kwargs}
        written = tensors_in(*(named.get(name) for name in facts.written))
        if unknown:
            answer = self._answer(op, facts, args, written)
            if answer is not NotImplemented:
                return answer
            if _is_refused(base, args, self.hollow):
                return self._for_real(op, facts, args, kwargs, real, written)
        elif not self.skips_large or (written and "out" not in facts.written):
            return real(args, kwargs)
        try:
            layouts = result_layouts(op, self._without_masks(base, args), kwargs)
        except NoLayout as lack:
            if not unknown:
                return real(args, kwargs)
            # A product's own kernel refuses at once, in words that the input search reads.
            is_a_product = base in _SAME_DTYPES and type(lack.__cause__) is RuntimeError
            if _is_large(tensors) and not is_a_product:
                raise lack.__cause__ or IndexError(_WRONG_MASK) from None
            return self._for_real(op, facts, args, kwargs, real, written)
        if not unknown and all(map(_is_small, each_layout(layouts))):
            return real(args, kwargs)
        return self._hollow_result(op, facts, args, named, layouts)

    def run_higher_order(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Its own ops are out of sight, and flex_attention's would fill this machine."""
        if not (op.name().startswith("flex_") and any(map(self.hollow.holds, tensors_in(args)))):
            return op(*args, **kwargs)
        with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True) as fake:
            result = op(*mapped(tuple(args), torch.Tensor, fake.from_tensor), **kwargs)
        return mapped(result, torch.Tensor, lambda tensor: self.hollow.make(Layout.of(tensor)))

    def invent(self, op: Any, facts: OpFacts, args: Any, kwargs: dict[str, Any]) -> Any:
        """A result with no values, whatever is known of the operands."""
        named = {**dict(zip(facts.arguments, args)), **kwargs}
        return self._hollow_result(op, facts, args, named, result_layouts(op, args, kwargs))

    def _hollow_result(
        self, op: Any, facts: OpFacts, args: Any, named: dict[str, Any], layouts: Any
    ) -> Any:
        if tensors_in(*map(named.get, facts.written)):
            return self._written(op, facts, named, layouts)
        likely = self.inventions.likely
        return mapped(
            layouts, Layout, lambda it: self.hollow.make(it, likely(op, facts, args, it.dtype))
        )

    def _answer(self, op: Any, facts: OpFacts, args: Any, written: list[Any]) -> Any:
        """For the ops that no meta kernel can speak for."""
        base, inventions = facts.base, self.inventions
        if base == "_local_scalar_dense":
            return inventions.number(args[0])
        if base in ("equal", "allclose"):  # loaders ask before they tie two weights
            same = base == "allclose" or args[0].shape == args[1].shape
            if same:
                inventions.report("True")
            return same
        if facts.name == "nonzero":
            return inventions.nonzero(args[0])
        if facts.name == "masked_select":
            count = inventions.selected(torch.broadcast_tensors(*args)[1])
            return self.hollow.make(Layout.dense(args[0].dtype, (count,)))
        if not op._schema.returns:  # an assertion, or a foreach op in place
            for tensor in () if base.startswith("_amp_") else written:  # nothing overflows
                self._forget_values(tensor)
            return None
        return NotImplemented

    def _without_masks(self, base: str, args: Any) -> Any:
        """A mask indexes as its nonzero places do, whose number a meta kernel cannot know."""
        if base != "index":
            return args
        indices: list[Any] = []
        for index in args[1]:
            if index is not None and index.dtype in _MASKS:
                if index.shape != args[0].shape[len(indices) :][: index.dim()]:
                    raise NoLayout
                places = Layout.dense(torch.int64, (self.inventions.selected(index),))
                indices += [places] * index.dim()
            else:
                indices.append(index)
        return (args[0], indices)

    def _written(self, op: Any, facts: OpFacts, named: dict[str, Any], layouts: Any) -> Any:
        results = []
        several = len(op._schema.returns) > 1
        places = {
            frozenset(argument.alias_info.before_set): named.get(argument.name)
            for argument in op._schema.arguments
            if argument.name in facts.written
        }
        for declared, layout in zip(op._schema.returns, layouts if several else [layouts]):
            alias = declared.alias_info
            tensor = places.get(frozenset(alias.before_set)) if alias else None
            if tensor is None:
                tensor = mapped(layout, Layout, self.hollow.make)
            elif tuple(tensor.shape) != layout.shape:
                tensor.set_(self.hollow.make(layout))
            results.append(tensor)
        for tensor in tensors_in(*places.values()):
            self._forget_values(tensor)
        return tuple(results) if several else results[0]

    def _forget_values(self, tensor: Any) -> None:
        if not self.hollow.holds(tensor):
            self.hollow.mark(tensor)

    def _for_real(
        self, op: Any, facts: OpFacts, args: Any, kwargs: Any, real: Real, written: list[Any]
    ) -> Any:
        """The CPU's kernel gives the shapes, or the very error that the program would get."""
        packs = facts.base == "_pack_padded_sequence"
        decides = torch.Tag.dynamic_output_shape in op.tags and facts.base != "index" and not packs

        def known(tensor: Any) -> Any:
            dense = tensor.layout is torch.strided and not tensor.is_nested
            if not (dense and self.hollow.holds(tensor)) or any(tensor is t for t in written):
                return tensor
            if _is_large([tensor]):
                return tensor
            value = self.hollow.value_of(tensor)
            return torch.full_like(tensor, value or decides)

        given = {name: mapped(value, torch.Tensor, known) for name, value in kwargs.items()}
        result = real(mapped(tuple(args), torch.Tensor, known), given)
        if decides and "ctc" not in facts.base:
            self.inventions.report(f"equal elements for {facts.base.strip('_')}", True)
        for tensor in (*tensors_in(result)[: 1 if packs else None], *written):
            self._forget_values(tensor)
        return result


def _is_small(layout: Layout) -> bool:
    floating = layout.dtype.is_floating_point or layout.dtype.is_complex
    return layout.nbytes <= (_LARGEST_REAL_FLOATS if floating else _LARGEST_REAL_INTEGERS)


def _is_large(tensors: list[Any]) -> bool:
    dense = (t for t in tensors if t.layout is torch.strided and not t.is_nested)
    return sum(Layout.of(tensor).nbytes for tensor in dense) > _LARGEST_FALLBACK


def _is_refused(base: str, args: Any, hollow: Hollow) -> bool:
    """Meta kernels let these faults pass."""
    if base in _SAME_DTYPES:
        return len({tensor.dtype for tensor in tensors_in(*args)}) > 1
    if base not in ("embedding", "nll_loss_forward", "nll_loss2d_forward"):
        return False
    table, indices = args[:2]
    if indices.dtype not in (torch.int64, torch.int32):
        return base == "embedding"
    if hollow.holds(indices) or not table.dim():
        return False
    rows = table.size(0 if base == "embedding" or table.dim() == 1 else 1)
    outside = (indices < 0) | (indices >= rows)
    return bool((outside if base == "embedding" else outside & (indices != args[4])).any())
