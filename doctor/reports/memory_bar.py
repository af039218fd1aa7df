"""Peak memory, as a bar against the device's capacity and as data."""

from typing import Any

from ..facts import TargetReport
from ..knowledge.memory import Fit, fullest, shown_size
from .terminal import LABEL_WIDTH, Page

_WIDTH = 32
# Each part has a sign of its own, so that the bar can be read without colour.
_MARKS = {
    "weights": ("#", "blue"),
    "gradients": ("=", "cyan"),
    "optimizer": ("+", "magenta"),
    "activations": ("~", "yellow"),
}


def print_memory(page: Page, part: TargetReport) -> None:
    fit = fullest(part.target, part.trace) if part.trace else None
    if not (fit and fit.use.peak and part.trace):
        return
    use, indent = fit.use, (" " * LABEL_WIDTH, "")
    so_far = "at least " if part.trace.failure else ""
    total = f" of {shown_size(fit.capacity.size)}" if fit.capacity else ""
    where = f" on {use.device}, the fullest" if len(part.trace.memory) > 1 else ""
    page.line(
        ("  memory".ljust(LABEL_WIDTH), "dim"),
        *bar(fit),
        (f" {so_far}{shown_size(use.peak)}{total}{where}", ""),
    )
    legend = [
        (_MARKS[name], f" {name} {shown_size(size)}".ljust(24)) for name, size in use.parts.items()
    ]
    for (left, left_words), (right, right_words) in (legend[:2], legend[2:]):
        page.line(indent, left, (left_words, ""), right, (right_words.rstrip(), ""))
    if note := _note(fit):
        page.prose("", "", note, indent=LABEL_WIDTH)


def bar(fit: Fit) -> list[tuple[str, str]]:
    """What does not fit stands outside the closing bracket."""
    size = fit.capacity.size if fit.capacity else fit.use.peak
    scale = _WIDTH / max(size, fit.use.peak)
    cells: list[tuple[str, str]] = []
    filled = 0
    for name, part in fit.use.parts.items():
        filled += part
        cells += [_MARKS[name]] * (round(filled * scale) - len(cells))
    cells += [(".", "dim")] * (_WIDTH - len(cells))
    end = min(round(size * scale), _WIDTH - (fit.use.peak > size))
    return [("[", ""), *cells[:end], ("]", ""), *((sign, "red") for sign, _ in cells[end:])]


def _note(fit: Fit) -> str | None:
    if fit.backend.context_bytes and fit.capacity:
        return (
            f"Allow besides {shown_size(fit.backend.context_bytes)} for the CUDA context and "
            f"{shown_size(fit.allocator)} for the allocator."
        )
    if fit.working_set:
        return f"macOS gives the GPU about {shown_size(fit.working_set)} of that unified memory."
    return None


def memory_data(part: TargetReport) -> dict[str, Any] | None:
    fit = fullest(part.target, part.trace) if part.trace else None
    if not (fit and part.trace):
        return None
    return {
        "device": fit.use.device,
        "peak_bytes": fit.use.peak,
        **{f"{name}_bytes": size for name, size in fit.use.parts.items()},
        "capacity_bytes": fit.capacity and fit.capacity.size,
        "context_allowance_bytes": fit.backend.context_bytes,
        "allocator_allowance_bytes": fit.allocator,
        "working_set_bytes": fit.working_set,
        "batch": fit.use.batch,
        "peak_bytes_by_device": {use.device: use.peak for use in part.trace.memory},
    }
