"""Reads every field that docs/plugins.md lists. A failed assertion costs the rule its finding."""

from torchdoctor.plugin import Environment, Finding, Fix, Location, Rule, Skipped, Target, Trace


def machine(environment: Environment, target: Target):
    assert str(environment.packages["numpy"].version) == "2.1.3"
    assert environment.packages["numpy"].version.major == 2
    assert environment.torch.version == "2.5.1+cu124"
    assert (len(environment.gpus), str(environment.driver)) == (1, "570.86.15")
    assert environment.platform.system == "Linux"
    assert str(environment.interpreter.version) == "3.11.9"
    assert target.virtual is True and target.torch.version.startswith("2.5.1")
    assert (target.name, target.kind, len(target.gpus), str(target.macos)) in (
        ("rtx4090", "cuda", 1, "None"),
        ("mps", "mps", 0, "14.5"),
    )
    yield Finding(
        "acme-machine",
        "error",
        "derived",
        "This is not the team's machine.",
        evidence={"kind": target.kind, "gpus": len(target.gpus)},
        fixes=(
            Fix("command", "Install the team's numpy", command="pip install numpy==1.26.4"),
            Fix("env", "Name the team", env={"ACME_TEAM": "vision"}),
            Fix(kind="advice", title="Ask the team"),
        ),
    )


def ops(trace: Trace):
    assert {"forward", "backward"} <= set(trace.phases)
    assert trace.steps >= 1 and trace.sizes_guessed is False and trace.peak_memory_bytes > 0
    op = next(op for op in trace.ops if op.name == "_softmax")
    assert (op.call, op.phase) == ("softmax", "forward")
    assert (op.args["self"], op.args["dim"]) == (op.tensors[0], 1)
    assert (op.tensors[0].dtype, op.tensors[0].shape) == ("float32", (2, 2))
    frame = op.site.blamed
    yield Finding(
        rule="acme-ops",
        severity="warning",
        confidence="observed",
        message="The model returns probabilities.",
        location=Location(file=frame.file, line=frame.line),
        evidence={},
        fixes=(),
    )


def either(trace=None):
    if trace is None:
        yield Skipped("acme-either", "No model was given.")
        yield Skipped(rule="acme-either", reason="Nor a command.")
    else:
        yield Finding("acme-either", "note", "suspected", "It ran.", Location("small.py", 1))


def on_a_mac():
    return [Finding("acme-mac", "note", "derived", "This is a Mac.")]


MACHINE = Rule("acme-machine", "The team's machine.", "Why.", "before", "after", machine)
RULES = [
    Rule(
        id="acme-ops",
        summary="A model returns logits.",
        why="The loss takes them.",
        before="softmax(x)",
        after="x",
        check=ops,
        devices=("cuda", "mps"),
    ),
    Rule("acme-either", "With or without a model.", "Why.", "before", "after", check=either),
    Rule("acme-mac", "For a Mac alone.", "Why.", "before", "after", on_a_mac, ("mps",)),
]
