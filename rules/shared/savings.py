"""Ways to make a job fit, each with the peak that it would leave."""

import bisect
from collections.abc import Iterator
from typing import Any, NamedTuple

from torchdoctor.facts import Capacity, Fix, Target
from torchdoctor.knowledge import gpus, kernels
from torchdoctor.knowledge.backends import backend_of
from torchdoctor.knowledge.memory import Fit, shown_size

_WORTHWHILE = 0.95  # of the peak
_MOST_NAMED = 3
_GPU_COUNTS = (2, 4, *range(8, 16385, 8))  # whole nodes, beyond one
_EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
_QUANTIZE = "Quantize the weights to 4 bits", "Quantize to 4 bits and train adapters, as QLoRA does"


class Saving(NamedTuple):
    fix: Fix
    suffices: bool
    evidence: dict[str, Any]


def savings(fit: Fit, capacity: Capacity, target: Target, batch_is_known: bool) -> list[Saving]:
    """Those that suffice come first."""
    found = [
        *(_smaller_batch(fit, capacity) if batch_is_known else ()),
        *_less_cached(fit, capacity),
        *_smaller_tensors(fit, target),
        *_more_gpus(fit, target),
        *_larger_gpu(fit, capacity),
    ]
    if not any(saving.suffices for saving in found):
        title = (
            "Shard the model and shorten its inputs, or train fewer weights, as LoRA does: "
            f"{shown_size(fit.use.floor)} is needed at any batch"
        )
        found.append(Saving(Fix("advice", title), True, {}))
    return sorted(found, key=lambda saving: not saving.suffices)


def _smaller_batch(fit: Fit, capacity: Capacity) -> Iterator[Saving]:
    use = fit.use
    for room in (fit.room, capacity.size):
        batch = bisect.bisect_right(range(1, use.batch or 0), room, key=use.peak_at)
        if batch and use.peak > room:
            spare = "" if room < capacity.size or fit.backend.is_host else ", with nothing to spare"
            title = (
                f"Lower the batch from {use.batch} to {batch}, about the largest that fits: "
                f"{shown_size(use.peak_at(batch))}{spare}. Accumulate gradients to make up for it"
            )
            evidence = {"largest_batch": batch, "peak_at_largest_batch_bytes": use.peak_at(batch)}
            yield Saving(Fix("advice", title), not spare, evidence)
            return


def _less_cached(fit: Fit, capacity: Capacity) -> Iterator[Saving]:
    needed = fit.use.peak + fit.context
    if fit.use.reserved and needed < capacity.size * _WORTHWHILE:
        title = f"Let the allocator's segments grow, which leaves about {shown_size(needed)}"
        yield Saving(Fix("env", title, env=_EXPANDABLE), True, {})


def _more_gpus(fit: Fit, target: Target) -> Iterator[Saving]:
    use = fit.use
    counts = (count for count in _GPU_COUNTS if count > use.shards)
    # NCCL's buffers come with the second GPU.
    room = fit.room - (0 if use.shards > 1 else gpus.collectives_bytes())
    count = next((count for count in counts if use.peak_over(count) <= room), None)
    if count and target.gpus:
        peak, way = use.peak_over(count), "it" if use.shards > 1 else "the model with FSDP"
        title = (
            f"Shard {way} over {count} such GPUs, the fewest that would do: about "
            f"{shown_size(peak)} on each, with the same batch on each"
        )
        yield Saving(Fix("advice", title), True, {"fewest_gpus": count, "peak_sharded_bytes": peak})


def _smaller_tensors(fit: Fit, target: Target) -> Iterator[Saving]:
    use, capability = fit.use, target.gpu and target.gpu.capability
    has_bfloat16 = not capability or capability >= kernels.NATIVE_BFLOAT16
    # Data stays. Of the rest, only autocast's copies of the weights can go.
    kept = use.activations - use.weights
    ways = (
        ("in_bfloat16", "Hold the model in bf16", use.in_bfloat16 if has_bfloat16 else None),
        ("checkpointed", f"Checkpoint each {use.layer_kind}", use.checkpointed),
        (
            "quantized",
            _QUANTIZE[bool(use.gradients or use.optimizer)],
            target.gpus and use.quantized and max(use.quantized, kept),
        ),
    )
    for key, way, peak in ways:
        if peak and peak < use.peak * _WORTHWHILE:
            suffices = peak <= fit.room
            verdict = "" if suffices else ", which is not enough by itself"
            title = (
                f"{way}: it saves about {shown_size(use.peak - peak)} "
                f"and leaves {shown_size(peak)}{verdict}"
            )
            yield Saving(Fix("advice", title), suffices, {f"peak_{key}_bytes": peak})


def _larger_gpu(fit: Fit, capacity: Capacity) -> Iterator[Saving]:
    enough = [
        (size, name)
        for name, size in gpus.worth_moving_to(fit.backend.cards)
        if fit.use.peak <= backend_of("cuda").room_for_tensors(size)
        and (size > capacity.size or not fit.use.reserved)
    ]
    if enough and not fit.backend.is_host:
        least = min(size for size, _ in enough)
        names = [name for size, name in enough if size == least][:_MOST_NAMED]
        title = f"Use the smallest known GPU that would do, with {shown_size(least)}: "
        yield Saving(Fix("advice", title + " or ".join(names)), True, {"smallest_gpu": names[0]})
