"""Comments and spacing never change what a scan finds."""

import ast
import io
import json
import tokenize
from bisect import bisect_left
from itertools import pairwise
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.collect.source.marked import HEADER, judged, snippets
from tests.collect.source.test_devices import GUARDED, GUESSES, UNGUARDED
from tests.collect.source.test_mps import FLOAT64, OPS
from tests.collect.source.test_settings import DEFAULTS, REFUSALS
from tests.collect.source.test_workers import SENT, STARTED

# Each would depend on its layout if words were searched for, or lines counted.
FRAGILE = snippets("""
    accelerator = torch.accelerator.current_accelerator()
    torch.ones(3, dtype = float).to(accelerator)

    torch.linalg.eig(x.to("mps"))

    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    torch.linalg.eig(x.to("mps"))

    f(a.to("cuda:0"), b.to("cuda:1"), c.to("mps"), g(device="cuda"), d.cuda(), e.cuda())

    device = "cuda"
    g(h(device=device), device=device)

    def move(x, device):
        return x.to(device, non_blocking=(True))
    move(x, "cpu"); move(x, "cpu"); move(x, "cpu"); move(x, "cpu"); move(x, "cpu")
    move(x, "cuda")
""")
PROGRAMS = [*FRAGILE, *UNGUARDED, *GUARDED, *GUESSES, *FLOAT64, *OPS, *SENT, *STARTED]
PROGRAMS += [*DEFAULTS, *REFUSALS]
COMMENTS = (
    '# cuda "mps" nccl float64 DataLoader',
    "# PYTORCH_ENABLE_MPS_FALLBACK=1",
    "# if torch.cuda.is_available():",
    "# if __name__ == '__main__': x.cuda().double() \\",
    "#",
)


def logical_lines(text):
    """Of each: its depth, its tokens' texts, and the number of its last line."""
    rows, depth, words, opened = text.split("\n"), 0, [], []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        kind = tokenize.tok_name[token.type]
        depth += (kind == "INDENT") - (kind == "DEDENT")
        if kind == "FSTRING_START":  # from Python 3.12 on, it comes in parts
            opened.append(token.start[1])
        elif kind == "FSTRING_END":
            whole = rows[token.end[0] - 1][opened.pop() : token.end[1]]
            words += [] if opened else [whole]
        elif kind == "NEWLINE":
            yield depth, words, token.start[0]
            words = []
        elif kind in ("NAME", "OP", "NUMBER", "STRING") and not opened:
            words.append(token.string)


def laid_out(text, random):
    indent, laid = random.choice([" ", "  ", "    ", "        ", "\t"]), ""
    is_tight = random.random() < 0.2

    def comment():
        return random.choice(["", *COMMENTS])

    def gap(left, right, in_brackets):
        can_touch = (left in "()[]{},=:" or right in "()[]{},") and right not in "=:"
        if is_tight:
            return "" if can_touch or "." in (left, right) else " "
        breaks = ["\n", f"  {comment()}\n\n\t"] if in_brackets else []
        return random.choice(["" if can_touch else " ", " ", "   ", "\t", " \\\n  ", *breaks])

    for depth, words, _ in logical_lines(text):
        laid += "".join(
            f"{' ' * random.randrange(6)}{comment()}\n" for _ in range(random.randrange(4))
        )
        laid, brackets = laid + indent * depth + words[0], 0
        for left, right in pairwise(words):
            brackets += (left in "([{") - (left in ")]}")
            laid += gap(left, right, brackets) + right
        laid += f" {comment()}\n"
    return laid.replace("\n", random.choice(["\n", "\r\n"]))


def findings(file, text):
    """A set, since two alike on one line are one finding."""
    is_notebook = file.suffix == ".ipynb"
    book = {"cells": [{"cell_type": "code", "source": text.splitlines(keepends=True)}]}
    file.write_bytes((json.dumps(book) if is_notebook else text).encode())
    ends, found = [end for _, _, end in logical_lines(text)], set()
    for device in ("mps", "a100", "cpu"):
        report = judged(file, device)
        assert not [skip.reason for skip in report.skipped if skip.blocking]
        for f in report.findings:
            statement = bisect_left(ends, f.evidence.get("cell_line", f.location.line))
            found.add((device, f.rule, f.severity, f.confidence, f.message, statement))
    return found


def holds(folder, program, seed, suffix):
    text = f"import os, sys, torch\n{program}\n" if program in FRAGILE else f"{HEADER}\n{program}\n"
    other = laid_out(text, Random(seed))
    assert ast.dump(ast.parse(other)) == ast.dump(ast.parse(text))
    file = folder / f"laid_out{suffix}"
    assert findings(file, other) == findings(file, text), other


@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
def test_each_program_in_one_other_layout(tmp_path, program):
    holds(tmp_path, program, program, ".py")


@settings(max_examples=150)
@given(
    st.sampled_from(FRAGILE) | st.sampled_from(PROGRAMS),
    st.integers(0, 2**32),
    st.sampled_from([".py", ".ipynb"]),
)
def test_any_layout(tmp_path_factory, program, seed, suffix):
    holds(tmp_path_factory.mktemp("layout"), program, seed, suffix)
