"""Findings from libraries that were imported and failed."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.advice.commands import install_fix
from torchdoctor.facts import Environment, Finding, Fix, Import, Skipped, Trace
from torchdoctor.facts.lines import grouped
from torchdoctor.knowledge import packages as index
from torchdoctor.knowledge.companions import COMPANIONS
from torchdoctor.rules.shared.findings import fault

from .usage import unless_unused

NUMPY_ABI = r"_ARRAY_API|numpy\.dtype size changed|multiarray failed to import|using NumPy 1\.x"
_NEEDS_A_GPU = r"libcuda\.so|NVIDIA driver|No CUDA GPUs|0 active drivers|CUDA_HOME|nvcuda\.dll"
_BY_ERROR = {
    "numpy-abi": NUMPY_ABI,
    "extension-mismatch": r"undefined symbol|Symbol not found|DLL load failed",
    "cuda-library-mismatch": r"lib(cu|nv|nccl)\w*\.so[\d.]*: cannot open",
}


def import_findings(
    rule: str, environment: Environment, trace: Trace | None
) -> Iterator[Finding | Skipped]:
    """The failed imports whose error is this rule's, one for each cause."""
    failed = [tried for tried in environment.imports if tried.error and _rule_of(tried) == rule]
    for group in grouped(failed, lambda tried: (tried.importer, tried.provider, tried.missing)):
        first = next((tried for tried in group if tried.package == tried.importer), group[0])
        error = first.error or ""
        if not environment.gpus and re.search(_NEEDS_A_GPU, error):
            yield Skipped(rule, f"{first.package} cannot be imported without a GPU.")
        elif first.ended == "timeout":
            yield Skipped(
                rule, f"Importing {first.package} did not finish.", blocking=environment.deep
            )
        elif environment.deep or rule == "extension-mismatch":
            finding = _finding(rule, first, [tried.package for tried in group], environment)
            yield unless_unused(finding, environment, trace, *finding.symptom_of)


def _rule_of(tried: Import) -> str:
    if tried.missing:
        return "requirement-conflict"
    named = (rule for rule, sign in _BY_ERROR.items() if re.search(sign, tried.error or ""))
    rule = next(named, "known-bad-version")
    if tried.ended in ("crash", "killed") and rule != "numpy-abi":
        rule = "extension-mismatch"
    is_companion = tried.importer in COMPANIONS and tried.provider in (None, "torch")
    return "companion-mismatch" if is_companion and rule != "numpy-abi" else rule


def _finding(rule: str, tried: Import, failing: list[str], environment: Environment) -> Finding:
    provider = {"numpy-abi": "numpy", "extension-mismatch": "torch"}.get(rule, tried.provider)
    names = tuple(
        n for n in dict.fromkeys((tried.importer, provider)) if n and n in environment.packages
    )
    found = {name: str(environment.packages[name].version) for name in names}
    who = " with ".join(f"{name} {version}" for name, version in found.items())
    others = [name for name in failing if name != tried.importer]
    also = f". That stops {', '.join(others)} too." if others else ""
    message = f"{who} fails on import: {tried.error}{also}"
    fixes = import_fixes(rule, tried, names, environment)
    finding = fault(rule, message, *fixes, packages=found, error=tried.error, failing=failing)
    return replace(finding, packages=names, symptom_of=tuple(dict.fromkeys((*failing, *names[:1]))))


def import_fixes(
    rule: str, tried: Import, names: tuple[str, ...], environment: Environment
) -> Iterator[Fix]:
    """`names` are the installed packages that disagree."""
    if tried.missing:
        # A module's name on PyPI can be anyone's, so no command is made from it.
        yield Fix("advice", f"Install the package that provides the module {tried.missing}")
    elif rule == "numpy-abi":
        yield install_fix("Use NumPy 1", environment, ["numpy<2"])
    elif rule == "extension-mismatch":
        yield Fix(
            "advice",
            f"Install a build of {tried.importer} for this torch, or compile it here with "
            "pip's --no-build-isolation --no-cache-dir --force-reinstall --no-deps",
        )
    elif len(names) < 2:
        yield Fix("advice", f"Reinstall {tried.importer}, or act on its message")
    else:
        yield from _contemporaries(names, environment)
        yield Fix(
            "advice", f"Use releases of {' and '.join(names)} that came out at about one time"
        )


def _contemporaries(names: tuple[str, ...], environment: Environment) -> Iterator[Fix]:
    """No release is known to be fixed. But the older of the two was tested with its own day's."""
    known = [index.release_of(name, environment.packages[name].version) for name in names]
    dated = sorted(filter(None, known), key=lambda release: release.date)
    if len(dated) == 2 and dated[1].name != "torch":
        older, newer = dated
        then = index.current_on(newer.name, older.date)
        python = environment.interpreter.version
        if then and then.version < newer.version and then.installs_on(python):
            title = (
                f"Not proved: go back to the {newer.name} of the day when {older.name} "
                f"{older.version} came out"
            )
            yield install_fix(title, environment, [f"{newer.name}=={then.version}"])
