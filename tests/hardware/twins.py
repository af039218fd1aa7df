"""Runs expressions on a real device and on a virtual one, and says where the two differ."""

import json
from dataclasses import dataclass, replace

from tests.hardware.bench import last_words, plain
from tests.rules.test_op_limits import PRELUDE
from tests.support.cli import write_model
from torchdoctor.collect.rehearsal.model import rehearse
from torchdoctor.collect.rehearsal.model_request import parse_model_request
from torchdoctor.collect.rehearsal.options import RehearsalOptions

HELPERS = """
import json, os, sys
CHOSEN = None

def note(*fields):
    with open(os.path.join(os.path.dirname(__file__), "log", "notes"), "a") as log:
        print(json.dumps(fields), file=log)

def tensors(value):
    if isinstance(value, (tuple, list)):
        return [tensor for item in value for tensor in tensors(item)]
    return [value] if isinstance(value, torch.Tensor) else []

def case(number, code):
    if CHOSEN in (None, number):
        note(number, "gave", [f"{t.dtype} on {t.device.type}" for t in tensors(code())])

def autocast(dtype, device, code):
    with torch.autocast(device.type, dtype):
        return code()
"""
START = """\
        if not self.training:
            return
        d, cpu = x.device, torch.ones
        def cast(code, dtype=h if d.type != "cpu" else torch.bfloat16):
            return autocast(dtype, d, code)
"""
REAL_RUN = """
if __name__ == "__main__":
    device = sys.argv[1]
    for CHOSEN in range(int(sys.argv[2]), int(sys.argv[3])):
        note(CHOSEN, "began", None)
        try:
            Net()(torch.empty(1, device=device))
            torch.ones(1, device=device).cpu()  # a device reports some errors late
        except Exception as error:
            note(CHOSEN, "raised", f"{type(error).__name__}: {error}"[:300])
            if "device-side assert" in str(error):  # CUDA stays broken in this process
                break
"""
RECORDS = ("ops", "dtypes", "mismatches", "device_requests", "numpy_uses", "autocasts", "incidents")


@dataclass(frozen=True)
class Outcome:
    results: list | None = None  # each tensor's dtype and device
    error: str | None = None
    unsure: bool = False  # the rehearsal only warned


class Twins:
    def __init__(self, folder, expressions, helpers=""):
        self.expressions, self.log = list(expressions), folder / "log/notes"
        lines = (
            f"        case({n}, lambda: ({code}))\n" for n, code in enumerate(self.expressions)
        )
        self.path = write_model(
            folder, HELPERS + helpers + PRELUDE + START + "".join(lines) + REAL_RUN
        )
        self.log.parent.mkdir(exist_ok=True)

    def on_device(self, kind):
        """A case that kills the process is that case's error, and the rest still run."""
        outcomes = []
        while (first := len(outcomes)) < len(self.expressions):
            self.log.write_text("")
            done = plain(self.path, kind, first, len(self.expressions))
            notes = self._notes()
            assert notes, done.stderr
            for what, detail in notes.values():
                error = {"gave": None, "raised": detail, "began": f"died: {last_words(done)}"}[what]
                outcomes.append(Outcome(None if error else detail, error))
        return outcomes

    def rehearsed(self, bench):
        self.log.write_text("")
        model = parse_model_request(f"{self.path}:Net", (), ["1"])
        options = RehearsalOptions(allow_write=(str(self.log.parent),))
        trace = rehearse(bench.environment, bench.target, model, 600, lambda _: None, options)
        assert trace.failure is None, trace.failure
        source, notes = self.path.read_text().splitlines(), self._notes()
        first = next(n for n, line in enumerate(source, 1) if line.strip().startswith("case(0,"))
        return [
            _foreseen(bench, self._at_line(trace, first + number), notes[number][1])
            for number in range(len(self.expressions))
        ]

    def differences(self, bench, kind=None):
        """By expression."""
        both = zip(
            self.expressions, self.rehearsed(bench), self.on_device(kind or bench.kind), strict=True
        )
        return {code: said for code, *pair in both if (said := difference(*pair))}

    def _notes(self):
        return {n: rest for n, *rest in map(json.loads, self.log.read_text().splitlines())}

    def _at_line(self, trace, line):
        def is_there(record):
            return any((f.file, f.line) == (str(self.path), line) for f in record.site.frames)

        return replace(
            trace, **{name: tuple(filter(is_there, getattr(trace, name))) for name in RECORDS}
        )


def _foreseen(bench, trace, results):
    """A warning, or a claim of wrong values, allows the device to raise or not."""
    found = [f for f in bench.findings(trace) if f.location and f.severity != "note"]
    sure = [f for f in found if f.severity == "error" and f.raises]
    if sure:
        return Outcome(error=f"{sure[0].rule}: {sure[0].message}")
    return Outcome(results, unsure=bool(found))


def difference(virtual, real):
    if virtual.error and not real.error:
        return f"false alarm: {virtual.error}"
    if real.error and not (virtual.error or virtual.unsure):
        return f"missed: {real.error}"
    if not real.error and virtual.results != real.results:
        return f"the rehearsal gave {virtual.results}, and the device {real.results}"
    return None
