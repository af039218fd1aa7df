"""Rebuilds mps_calls.json: the torch functions that MPS cannot run, whatever their arguments.

Each OpInfo sample is traced by itself on the virtual device, and judged as a rehearsal is. A
function counts as missing in a release only where every one of its samples needs a missing op.
"""

import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools.opinfo_sweep import request_on, trace_in
from tools.wheels import write_table
from torchdoctor.facts import OpUse, TorchBuild
from torchdoctor.knowledge import mps_ops
from torchdoctor.knowledge.torch_sources import MISSING
from torchdoctor.rules.shared.on_mps import status_on_mps

SAMPLES = 40  # of each entry, spread evenly


def traced_samples(path: Path) -> Iterator[tuple[list[str], list[OpUse]]]:
    """The names that a function is called by, and the ops of one sample."""
    from tools import opinfo_trace as traced

    torch: Any = sys.modules["torch"]
    names: dict[str, Any] = vars(traced)
    (path / "events").mkdir()
    state = names["switched_on"](request_on("mps"), str(path))
    for entry in names["op_db"]:
        supported = entry.supported_dtypes("cpu")
        dtype = next((d for d in (torch.float32, torch.int64) if d in supported), None)
        if dtype is None or entry.name.startswith("_") or "sparse" in entry.name:
            continue
        calls = [f"torch.{call.name}" for call in (entry, *entry.aliases)]
        calls += [f"Tensor.{entry.name}"] * (entry.method_variant is not None)
        try:
            samples = list(entry.sample_inputs(state.home, dtype))
        except Exception:
            continue
        for sample in samples[:: len(samples) // SAMPLES + 1]:
            if any(not tensor.numel() for tensor in names["tensors_in"](sample.input)):
                continue  # an empty tensor takes a short cut
            folder = Path(tempfile.mkdtemp(dir=path))
            names["start_anew"](state, str(folder))
            state.events.enter("forward")
            try:
                entry(sample.input, *sample.args, **sample.kwargs)
            except Exception:
                continue
            trace = trace_in(folder, torch.__version__)
            yield calls, [op for op in trace.ops if not op.is_call and not op.is_sparse]


def main() -> None:
    warnings.simplefilter("ignore")
    builds = [TorchBuild(str(minor), installed=False) for minor in mps_ops.versions()]
    samples: dict[str, list[list[str]]] = defaultdict(list)  # by release, the first missing op
    with tempfile.TemporaryDirectory() as folder:
        for calls, ops in traced_samples(Path(folder)):
            row = [
                next((op.name for op in ops if status_on_mps(op, build) == MISSING), "")
                for build in builds
            ]
            for call in calls:
                samples[call].append(row)
    calls_table = {}
    for call, rows in sorted(samples.items()):
        lacking = [all(column) and column[0] for column in zip(*rows, strict=True)]
        if op := next(filter(None, reversed(lacking)), None):
            marks = "".join(MISSING if name == op else "?" if name else "y" for name in lacking)
            calls_table[call] = [op, marks]
    write_table(
        "mps_calls.json",
        {
            "generator": "python -m tools.generate_mps_calls",
            "legend": "An op that the call needs, and one character per version of mps_ops.json: "
            "- that op is missing, ? another one is, y some or all arguments work.",
            "calls": calls_table,
        },
    )


if __name__ == "__main__":
    main()
