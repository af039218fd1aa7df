"""A group of expressions as one program, which a real device and a virtual one both run."""

import json

# It takes the device, the first case to run, and whether it catches errors. Where it does not,
# each case has a thread of its own, so that no handler in the program can see the error.
START = """\
import json, os, sys, threading, numpy as np, torch, torch.nn.functional as F
from torch import nn
d, FIRST, CATCHES = torch.device(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "catch"
NOTES = open(os.path.join(os.path.dirname(__file__), "log", "notes"), "w", buffering=1)
def described(value):
    if isinstance(value, (tuple, list)):
        return [part for item in value for part in described(item)]
    if isinstance(value, torch.Tensor):
        return [f"{value.dtype} on {value.device.type}"]
    return [value] if isinstance(value, (int, str)) else []
def case(number, code):
    def note(**fields):
        print(json.dumps([number, fields]), file=NOTES)
    def attempt():
        results = described(code())
        torch.ones(1, device=d).cpu()  # a device reports some errors late
        note(results=results)
    def failed(error):
        note(error=f"{type(error).__name__}: {error}"[:300])
    if number < FIRST:
        return
    note()
    if not CATCHES:
        threading.excepthook = lambda raised: failed(raised.exc_value)
        (thread := threading.Thread(target=attempt)).start()
        return thread.join()
    try:
        return attempt()
    except Exception as error:
        failed(error)
        is_broken = "CUDA error" in str(error)  # it may stay so in this process
    if is_broken:
        os._exit(0)
"""


class DidNotStartError(Exception):
    pass


class Script:
    def __init__(self, folder, prelude, expressions):
        self.path, self.notes = folder / "cases.py", folder / "log/notes"
        self.expressions, start = list(expressions), f"{START}{prelude}\n"
        self.first_line = start.count("\n") + 1
        cases = (f"case({n}, lambda: ({code}))\n" for n, code in enumerate(self.expressions))
        self.notes.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(start + "".join(cases))

    def outcomes(self, start):
        """By expression: its `results` or its `error`.

        `start(first)` runs the program from that case, and gives its last words, or None when time
        is up. A case that kills the process has that as its error, and the rest still run.
        """
        found = []
        while len(found) < len(self.expressions):
            self.notes.write_text("")
            last_words = start(len(found))
            notes = dict(map(json.loads, self.notes.read_text().splitlines())).values()
            if last_words is None:
                found += filter(None, notes)
                break
            if not notes:
                raise DidNotStartError(last_words)
            found += [note or {"error": f"died: {last_words}"} for note in notes]
        return dict(zip(self.expressions, found, strict=False))
