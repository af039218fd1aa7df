from collections.abc import Iterator

from torchdoctor.advice.commands import install_fix
from torchdoctor.facts import Environment, Finding, Rule, Skipped, Target, Trace
from torchdoctor.facts.rule import Weighing
from torchdoctor.rules.shared.imports import import_findings
from torchdoctor.rules.shared.pairs import pair_findings
from torchdoctor.rules.shared.usage import is_another_torch

ID = "numpy-abi"


def _check(
    environment: Environment, target: Target, trace: Trace | None = None
) -> Iterator[Finding | Skipped]:
    probe = None if is_another_torch(environment, target) else environment.probe
    works, numpy = probe.numpy_works if probe else None, environment.packages.get("numpy")
    foreseen = [] if works else list(pair_findings(ID, environment, target, trace))
    if works is False and numpy and numpy.version.major >= 2:
        message = f"torch cannot convert to or from NumPy {numpy.version}: it is built for NumPy 1."
        back = install_fix("Use NumPy 1", environment, ["numpy<2"])
        fixes = foreseen[0].fixes if foreseen else (back,)
        yield Finding(ID, "error", "observed", message, fixes=fixes, packages=("torch", "numpy"))
    else:
        yield from foreseen
    yield from import_findings(ID, environment, trace)


RULE = Rule(
    ID,
    "torch or a library was compiled for NumPy 1, and NumPy 2 is installed.",
    why="torch does not declare NumPy, so no resolver objects. Every conversion between the two "
    'then fails with "Numpy is not available".',
    before="torch==2.2.2\nnumpy==2.1.0",
    after="torch==2.2.2\nnumpy<2",
    check=_check,
    weighing=Weighing(is_of_the_whole=True),
    language="text",
)
