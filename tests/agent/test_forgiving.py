"""A script that is run to learn from goes on past what fails, and is otherwise unchanged."""

import builtins
import random
import textwrap

import pytest

from torchdoctor.agent.model.learning.forgiving import Forgiver
from torchdoctor.agent.model.learning.unknown import SIZE, NotKnown, Unknown


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(builtins, "__torchdoctor__", None, raising=False)
    monkeypatch.setattr(Unknown, "cause", "")
    monkeypatch.setattr(Unknown, "spreads", True)

    def run(source):
        forgiver, names = Forgiver(lambda: None), {}
        exec(forgiver.compile(textwrap.dedent(source), "script.py"), names)
        return names, forgiver.count

    return run


def test_what_a_failed_statement_would_have_set_is_unknown(run):
    names, _ = run("""
        import absent_package as tracker, types
        tracker.init(project="x")
        args = types.SimpleNamespace(width=8, classes=None)
        with open("absent.csv") as file:
            rows, labels = file.read()
        args.classes = labels.max().item() + 1
        width = args.width * 2
    """)
    assert isinstance(names["rows"], Unknown) and names["width"] == 16
    assert names["args"].classes == SIZE + 1
    assert "ModuleNotFoundError" in Unknown.cause


def test_a_failed_wrapping_leaves_the_value(run):
    names, _ = run("model = [1]\nmodel = absent(model)\nother = None\nother = absent()")
    assert names["model"] == [1] and isinstance(names["other"], Unknown)


def test_the_scripts_own_handlers_come_first_unless_they_give_up(run):
    names, count = run("""
        def read():
            return {}["width"]
        try:
            width = read()
        except KeyError:
            width = 5
        try:
            depth = read()
        except Exception:
            raise SystemExit(1)
    """)
    assert (names["width"], count) == (5, 1) and isinstance(names["depth"], Unknown)


def test_loops_end_and_take_one_turn_over_what_cannot_be_read(run):
    names, _ = run("""
        def batches():
            yield open("absent.bin")
        seen = []
        for step, (x, y) in enumerate(batches()):
            seen.append(x)
        while True:
            1 / 0
        done = True
    """)
    assert [type(x) for x in names["seen"]] == [Unknown] and names["done"]


def test_no_branch_is_chosen_on_an_unknown(run):
    names, _ = run(
        "data = absent()\nif data.is_regression:\n    loss = 'mse'\nelse:\n    loss = 'ce'"
    )
    assert isinstance(names["loss"], Unknown)


def test_nothing_is_forgiven_once_the_script_is_over(run):
    names, _ = run("import absent\ndef fails():\n    return 1 / 0\ndef uses():\n    absent.call()")
    Unknown.spreads = False
    with pytest.raises(ZeroDivisionError) as raised:
        names["fails"]()
    assert raised.traceback[-1].lineno + 1 == 3
    with pytest.raises(NotKnown, match="absent"):
        names["uses"]()


def test_a_healthy_script_computes_what_it_did(run):
    heads = [
        "for a, b in [(1, 2), (3, n % 5)]:",
        "if n % 3:",
        "with nullcontext():",
        "for _ in 'x':",
    ]
    leaves = [
        "n += a",
        "n = f(n)",
        "a, *rest = b, n",
        "n += sum(g(a))",
        "n += len([x for x in 'ab'])",
    ]
    start = "from contextlib import nullcontext\nn = a = b = 1\ndef g(k): yield k\n"
    start += "def f(k):\n    global b\n    b += 1\n    return k % 97\n"
    for seed in range(40):
        chance, depth, source = random.Random(seed), 0, start
        for _ in range(14):
            source += (
                f"{' ' * depth}{chance.choice(heads)}\n {' ' * depth}{chance.choice(leaves)}\n"
            )
            depth = chance.randint(0, depth + 1)
        exec(source, plain := {})
        names, count = run(source)
        assert (count, *map(names.get, "nab")) == (0, *map(plain.get, "nab")), source
