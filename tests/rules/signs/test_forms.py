"""One traceback, in every form in which it is pasted, and in logs of any size."""

import html
import io
import json
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from rich.traceback import Frame, Stack, Trace, Traceback

from tests.rules.signs.support import (
    FLOAT64,
    MISMATCH,
    OOM,
    PROGRESS,
    SITE,
    explained,
    findings,
    parsed,
    rules,
    traceback,
)
from torchdoctor.collect.log import excerpt
from torchdoctor.reports import json_report, text_report

PLAIN = traceback(MISMATCH, "model.py:forward:return x + self.table", "torch/nn/modules/module.py:__call__:return f(x)")  # fmt: skip


def prefixed(prefix):
    return lambda text: re.sub(r"(?m)^(?=.)", prefix, text)


FORMS = {
    "plain": str,
    "rank": prefixed("[rank3]: "),
    "torchrun --tee": prefixed("[default1]:[rank1]:"),
    "mpirun": prefixed("[1,2]<stderr>:"),
    "srun -l": prefixed("12: "),
    "ray": prefixed("\x1b[36m(Worker pid=41, ip=10.0.0.2)\x1b[0m "),
    "CI": prefixed("2025-03-01T10:11:12.1234567Z "),
    "time": prefixed("[2025-03-01 10:11:12,345] "),
    "journal": prefixed("Mar  1 10:11:12 box train[41]: "),
    "compose": prefixed("trainer-1  | "),
    "glog": prefixed("E0301 10:11:12.345000 41 api.py:12] "),
    "quoted": prefixed("> "),
    "fenced": lambda text: f"It fails:\n```python\n{text}```\nThanks",
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "unindented": lambda text: re.sub(r"(?m)^ +", "", text),
    "flattened": lambda text: " ".join(text.split()),
    "coloured": lambda text: re.sub(r"(Error|\d\d)", "\x1b[1;35m\\1\x1b[0m", text),
    "tqdm": lambda text: " 10%|#| 1/10 [1it/s]\r 20%|##| 2/10 [1it/s]" + text,
    "JSON": lambda text: json.dumps({"level": "error", "message": text}),
    "HTML": lambda text: html.escape(text).replace("\n", "<br>"),
    "bold underscores": lambda text: text.replace("__", "**"),
    "eaten underscores": lambda text: text.replace("__", ""),
    "escaped underscores": lambda text: text.replace("_", "\\_"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_finding_at_the_same_line(form):
    [finding] = findings(FORMS[form](PLAIN))
    assert (finding.rule, finding.severity) == ("device-mismatch", "error")
    place = finding.location
    assert (place.file, place.line, place.text) == (
        "/home/me/model.py",
        11,
        "return x + self.table",
    )


@pytest.mark.parametrize(
    ("frame", "file"),
    [
        ("Cell In[4], line 7", "Cell In[4]"),
        ("File ~/model.py:7, in Net.forward(self, x)", "~/model.py"),
        ("<ipython-input-4-9f2c> in <cell line: 3>()", "<ipython-input-4-9f2c>"),
        ("[/content/model.py](https://localhost:8080/#) in forward(self, x)", "/content/model.py"),
    ],
)
def test_notebooks(frame, file):
    [finding] = findings(
        f"{'-' * 75}\nRuntimeError{' ' * 30}Traceback (most recent call last)\n{frame}\n"
        "      6 except ImportError:\n----> 7 y = x + table\n      8 return y\n\n"
        f"File {SITE}/torch/_tensor.py:40, in wrapped(*args)\n---> 40 return f(*args)\n\n{MISMATCH}"
    )
    place = finding.location
    assert (place.file, place.line, place.text) == (file, 7, "y = x + table")


@pytest.mark.parametrize("width", [60, 73, 200])
def test_a_box_that_rich_draws(tmp_path, width):
    path = tmp_path / f"{'long_' * 12}model.py"
    path.write_text("x = 1\ny = x.to(device)\n")
    stack = Stack(*FLOAT64.split(": ", 1), frames=[Frame(str(path), 2, "forward")])
    console = Console(file=io.StringIO(), width=width, force_terminal=True, legacy_windows=False)
    console.print(Traceback(Trace([stack]), width=width))
    [finding] = findings(console.file.getvalue())
    place = finding.location
    assert (finding.rule, place.file, place.line) == ("dtype-unsupported", str(path), 2)
    assert place.text == "y = x.to(device)"


def test_an_op_that_markdown_has_eaten_is_still_looked_up():
    said = "The operator 'aten::{}' is not currently implemented for the MPS device."
    assert findings(said.format("ctc_loss"))[0].fixes
    whole, eaten = (findings(said.format(op))[0].fixes[0] for op in ("_fft_r2c", "fft_r2c"))
    assert eaten.command == whole.command is not None


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(excerpt, "HEAD", 2**12)
    monkeypatch.setattr(excerpt, "TAIL", 2**15)


@pytest.mark.parametrize("block", [997, 2**14, 2**20])
@pytest.mark.parametrize("before", [0, 100, 5003])
def test_an_error_anywhere_in_a_long_log_keeps_its_line(small, block, before):
    log = parsed(PROGRESS * before + PLAIN + PROGRESS * 3000, block)
    [error] = log.complaints
    assert (error.line, len(error.calls), str(error)) == (before + 8, 3, MISMATCH)
    assert (log.lines, log.abridged) == (before + 3008, True)


def test_repeats_do_not_crowd_out_a_new_error(small):
    noise = "".join(traceback(f"KeyError: 'item{n}'") for n in range(3000))
    assert rules(noise + traceback(OOM) + noise) == ["out-of-memory"]


def test_too_many_kinds_are_admitted(small, monkeypatch):
    monkeypatch.setattr(excerpt, "_MOST_KINDS", 2)
    kinds = "".join(f"ValueError: {word}\n{PROGRESS * 200}" for word in "abcdefghijklmnop")
    assert any("too many kinds" in skip.reason for skip in explained(kinds).targets[0].skipped)


@pytest.mark.parametrize("unit", [PROGRESS, "x", "Error", traceback(OOM)])
def test_memory_does_not_grow_with_the_log(small, unit):
    block, kept = unit * (2**16 // len(unit)), excerpt.Excerpt()
    tracemalloc.start()
    for _ in range(30):
        kept.add(block)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * len(block)


PIECES = [*PLAIN.splitlines(), OOM, FLOAT64, "\x1b]0;title\x07", "\x1b[2J", "\x9b", "\u202e", "\n", "\r", "[rank0]:", "│ /a", "---> 9", "torch version: 2.1", "Original Traceback"]  # fmt: skip


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=20))
def test_any_text_gives_a_printable_report_and_never_a_pass(pieces):
    report = explained("".join(pieces))
    assert report.exit_code in (1, 3)
    written = text_report.render(report) + json.dumps(json.loads(json_report.render(report)), ensure_ascii=False)  # fmt: skip
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|\\u001b", written)
