"""Runs every probe on this machine's GPU, and writes what happened to tests/hardware/recorded.

It needs torch and NumPy, expecttest for torch's own samples, and transformers for the training jobs.
torchdoctor need not be installed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import attrgetter
from pathlib import Path

from tests.hardware import crashes, jobs, sweeps
from tests.hardware.expressions import CUDA_GROUPS, GROUPS, LARGE_GROUP, Group
from tests.hardware.programs import HUNGRY, HUNGRY_SIZES, PROGRAMS, START
from tests.hardware.script import DidNotStartError, Script

RECORDED = Path(__file__).with_name("recorded")
FORMAT_VERSION, SECONDS = 1, 450
MACHINE = """
import json, platform, sys, torch
kind = sys.argv[1] or ("cuda" if torch.cuda.is_available() else "mps")
# On a virtual Mac, is_available() can be true while every allocation fails.
(torch.ones(8, 8, device=kind) @ torch.ones(8, 8, device=kind)).cpu()
assert "_torchdoctor_agent" not in sys.modules, "a virtual device cannot be recorded"
cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count() * (kind == "cuda")))
ops = sorted(name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
has_kernel = lambda name: torch._C._dispatch_has_kernel_for_dispatch_key(name, kind.upper())
print(json.dumps({
    "kind": kind, "torch": torch.__version__, "python": platform.python_version(),
    "system": platform.system(), "macos": platform.mac_ver()[0] or None,
    "gpus": [{"name": c.name, "capability": [c.major, c.minor], "memory": c.total_memory} for c in cards],
    "arches": torch.cuda.get_arch_list(),
    "kernels": {name[len("aten::"):]: has_kernel(name) for name in ops},
}))
"""
LARGE_GPU = 64 * 2**30  # enough for the limits on sizes, and for several jobs at once
# These would hide or change the very errors that are recorded.
UNSET = ("PYTORCH_ENABLE_MPS_FALLBACK", "CUBLAS_WORKSPACE_CONFIG", "CUDA_LAUNCH_BLOCKING")


class CannotRecordError(Exception):
    pass


def last_words(done):
    return done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"


class Recorder:
    """What has not finished when time is up is named under `unfinished`."""

    def __init__(self, python, folder, seconds=SECONDS):
        self._python, self._folder, self._end = python, folder, time.monotonic() + seconds
        self.unfinished = []

    def machine(self, kind):
        done = self._run("-c", MACHINE, kind or "")
        if done is None or done.returncode:
            why = last_words(done) if done else "it did not answer"
            raise CannotRecordError(f"torch cannot compute on {kind or 'a GPU'}: {why}")
        return json.loads(done.stdout)

    def group(self, kind, name, group):
        script = Script(self._folder / name, *group)

        def start(first):
            done = self._run(script.path, kind, first, "catch")
            return done and last_words(done)

        try:
            outcomes = script.outcomes(start)
        except DidNotStartError as error:  # which must not cost the other parts
            self.unfinished.append(f"{name} ({error})")
            return {}
        if len(outcomes) < len(set(group.expressions)):
            self.unfinished.append(name)
        return {"prelude": group.prelude, "outcomes": outcomes}

    def sweep(self, kind, name):
        listing = f"import torch\nd = 'cpu'{sweeps.PRELUDE}print(*listed({name!r}), sep='\\n')"
        done = self._run("-c", listing)
        if not (calls := done.stdout.splitlines() if done and not done.returncode else []):
            self.unfinished.append(name)
        return self.group(kind, name, Group(sweeps.PRELUDE, calls))

    def program(self, kind, name, source, variants, said=last_words, at_once=1):
        """By variant: the last line that it printed, or else what it said of its error."""
        (path := self._folder / f"{name}.py").write_text(source)
        with ThreadPoolExecutor(at_once) as pool:
            endings = pool.map(lambda variant: self._run(path, kind, *variant.split()), variants)
        outcomes = {}
        for variant, done in zip(variants, endings, strict=True):
            if done is None:
                self.unfinished.append(f"{name} {variant}")
            elif done.returncode:
                outcomes[variant] = {"error": said(done)}
            else:
                outcomes[variant] = {"results": done.stdout.splitlines()[-1:]}
        return {"source": source, "outcomes": outcomes}

    def everything(self, kind):
        """The sweeps start last. Each part keeps its source, so it outlives a change of probes."""
        machine = self.machine(kind)
        kind, cards = machine["kind"], machine["gpus"]
        is_large = bool(cards) and cards[0]["memory"] > LARGE_GPU
        with ThreadPoolExecutor(min(os.cpu_count(), 16 if is_large else 2)) as pool:
            parts = (self.group, self.program, self.sweep)
            group, program, sweep = (partial(pool.submit, part, kind) for part in parts)
            dearest = pool.submit(self._on_a_large_gpu if is_large else dict)
            cases = list(crashes.CAUSES) if cards else []
            logs = program("crashes", crashes.SOURCE, cases, attrgetter("stderr"), at_once=2)
            groups = {name: group(name, each) for name, each in GROUPS.items()}
            groups |= {name: group(name, each) for name, each in CUDA_GROUPS.items() if cards}
            programs = {
                name: program(name, START + each.source, ("sound", "faulty"))
                for name, each in PROGRAMS.items()
            }
            peaks = program("peaks", HUNGRY, () if kind == "mps" else HUNGRY_SIZES)
            swept = {name: sweep(name) for name in sweeps.SWEEPS}
        return {
            "format_version": FORMAT_VERSION,
            "unfinished": self.unfinished,
            "machine": machine,
            "groups": {name: each.result() for name, each in groups.items()},
            "programs": {
                name: {"rule": PROGRAMS[name].rule, **each.result()}
                for name, each in programs.items()
            },
            "peaks": peaks.result(),
            "crashes": logs.result(),
            **dearest.result(),
            "sweeps": {name: each.result() for name, each in swept.items()},
        }

    def _on_a_large_gpu(self):
        """One after the other, since each can fill it."""
        return {
            "jobs": self.program("cuda", "jobs", jobs.SOURCE, jobs.VARIANTS, at_once=3),
            "large": self.group("cuda", "large", LARGE_GROUP),
        }

    def _run(self, *words):
        variables = {name: value for name, value in os.environ.items() if name not in UNSET}
        options = {"capture_output": True, "text": True, "errors": "replace", "env": variables}
        try:
            left = self._end - time.monotonic()
            command = [self._python, *map(str, words)]
            return subprocess.run(command, timeout=left, **options) if left > 0 else None
        except subprocess.TimeoutExpired:
            return None


def file_name(machine):
    device = machine["gpus"][0]["name"] if machine["gpus"] else f"macos {machine['macos']}"
    return re.sub(r"[^a-z0-9.]+", "-", f"{device} torch {machine['torch']}".lower()) + ".json"


def main():
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--device", choices=["cuda", "mps"], help="by default, the one that is here")
    cli.add_argument("--folder", type=Path, default=RECORDED, help="where the file goes")
    cli.add_argument("--seconds", type=int, default=SECONDS, help="when to stop")
    options = cli.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        recorder = Recorder(sys.executable, Path(scratch), options.seconds)
        try:
            truth = recorder.everything(options.device)
        except CannotRecordError as error:
            cli.exit(2, f"{error}\n")
        # An error can name the folder of a program, or of torch.
        text = json.dumps(truth, indent=1).replace(scratch, ".").replace(sys.prefix, "ENV")
    options.folder.mkdir(parents=True, exist_ok=True)
    (path := options.folder / file_name(truth["machine"])).write_text(text + "\n")
    print(f"Wrote {path}. Not finished: {', '.join(truth['unfinished']) or 'nothing'}.")


if __name__ == "__main__":
    main()
