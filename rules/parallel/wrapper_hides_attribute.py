from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.facts import Finding, Rule, Trace, seen
from torchdoctor.facts.lines import grouped, made, used
from torchdoctor.rules.shared.findings import observed_error, raised

ID = "wrapper-hides-attribute"


def _check(trace: Trace) -> Iterator[Finding]:
    for first, *others in grouped(trace.saw(seen.HiddenAttribute), lambda asked: asked.name):
        name, probes = first.name, first.probes
        effect = (
            "So this test silently finds nothing." if probes else "So this raises AttributeError."
        )
        message = f"{first.model} has '{name}', and its {first.wrapper} wrapper does not. {effect}"
        advice = f'Read it from the unwrapped model: getattr(model, "module", model).{name}'
        finding = replace(observed_error(ID, message, first, advice), raises=not probes)
        more = (used(other.site, "and here") for other in others)
        steps = used(first.site, f"'{name}' is asked for here"), made(first.made, "wrapped here")
        yield raised(finding, "AttributeError", *steps, *more)


RULE = Rule(
    ID,
    "An attribute of the model is asked of its DataParallel or DDP wrapper.",
    why="The wrapper passes on calls, and no attributes. A plain access raises. `hasattr` turns "
    "False, and the program takes another branch without a word. Code that falls back to `.module` "
    "is not flagged.",
    before='if hasattr(model, "loss"):',
    after='if hasattr(getattr(model, "module", model), "loss"):',
    check=_check,
    patcher="torchdoctor.rules.patches.parallel:unwrap",
)
