"""Proposes changes to the user's source. They are guesses until the proof has tried them."""

from collections.abc import Callable, Iterable, Iterator

from torchdoctor.rules.patches import devices, dtypes, mismatches, ops, parallel, workers

from ...facts import Finding
from .context import PatchContext, Sources
from .edits import Patch

_PATCHERS: dict[str, Callable[[PatchContext], Iterable[Patch]]] = {
    "dtype-unsupported": dtypes.narrow,
    "device-mismatch": mismatches.bring_together,
    "device-hardcoded": devices.follow_the_device,
    "device-ordinal": devices.follow_the_device,
    "target-unused": devices.choose_mps_too,
    "numpy-on-device": devices.copy_to_host,
    "op-unsupported": ops.run_on_cpu,
    "op-limit": ops.run_on_cpu,
    "autocast-unsupported": ops.skip_autocast_on_mps,
    "main-guard-missing": workers.add_main_guard,
    "worker-unpicklable": workers.hoist_lambda,
    "wrapper-hides-attribute": parallel.unwrap,
    "gather-loss-not-scalar": parallel.reduce_loss,
    "replica-has-no-parameters": parallel.device_from_input,
    "ddp-unused-parameters": parallel.find_unused,
}


def patches_for(finding: Finding, sources: Sources) -> Iterator[Patch]:
    """The likeliest first, and each once."""
    patcher, seen = _PATCHERS.get(finding.rule), {frozenset()}  # type: ignore[var-annotated]
    for patch in patcher(PatchContext(finding, sources)) if patcher else ():
        if (edits := frozenset(patch.edits)) not in seen:
            seen.add(edits)
            yield patch
