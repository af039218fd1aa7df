"""Libraries that say themselves which versions they need."""

import re
from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchdoctor.advice.commands import install_fix
from torchdoctor.facts import Finding, Fix
from torchdoctor.facts.sign import LogContext, Signs
from torchdoctor.knowledge.libraries import is_known, is_ml, is_on_pypi

from .causes import cause

SIGNS = Signs()
_BAD, _DECLARED = "known-bad-version", "requirement-conflict"
_PIN = r"([a-z][\w.-]{1,40}) ?((?:[<>=!~]=?[\w.*+]{1,30},?){1,6})"


def _pin_fix(case: LogContext, name: str, allowed: str, title: str) -> Fix:
    """A log can name anything, so a command is made only for a package that the tables know."""
    try:
        pin = Requirement(f"{canonicalize_name(name)}{allowed.rstrip(',.')}")
    except InvalidRequirement:
        return Fix("advice", title)
    fix = install_fix(title, case.environment, [str(pin)])
    return fix if is_on_pypi(pin.name) else Fix("advice", title)


@SIGNS.on(
    r"Disabling PyTorch because PyTorch >= (\d+\.\d+)",
    loud=True,
    leads_to=(
        r"requires the PyTorch library|name '(?:torch|nn|LRScheduler)' is not defined|PyTorch"
        r"|Could not import"
    ),
)
def _torch_disabled(case: LogContext, found: re.Match[str]) -> Iterator[Finding]:
    fix = _pin_fix(case, "torch", f">={found[1]}", f"Install torch>={found[1]}")
    message = f"This transformers takes a torch before {found[1]} for none at all."
    yield cause(_BAD, message, fix, "Use an older transformers", packages=("transformers", "torch"))


@SIGNS.on(rf"(?<![\w.-]){_PIN} is required for a normal functioning")
@SIGNS.on(
    rf"requires {_PIN}(?:;[^,]{{0,99}})?,? but you(?: have|'ll have)", leads_to="import|module '"
)
@SIGNS.on(rf"Requirement\.parse\('{_PIN}")
def _declared(case: LogContext, found: re.Match[str]) -> Iterator[Finding]:
    name = canonicalize_name(found[1])
    asker = next((package for package in case.packages if package != name), "a library")
    if is_known(name) and (
        is_ml(name) or any(map(is_ml, case.packages)) or case.says("normal functioning")
    ):
        fix = _pin_fix(case, name, found[2], f"Install what {asker} asks for")
        message = (
            f"{asker} requires {name}{found[2].rstrip(',')}, and another version is installed."
        )
        yield cause(_DECLARED, message, fix, packages=(asker, name))


@SIGNS.on(
    r"(?:requires?|needs?|upgrade|install)(?: a| the)?(?: latest| newer"
    r"| recent)?(?: version of)? (?:-U )?(?:py(?=torch))?([a-z][\w-]{1,40})(?: version)?(?: to)? "
    r"?(?:>=|at least|to at least) ?v?(\d+(?:\.\d+){1,2})"
)
def _minimum(case: LogContext, found: re.Match[str]) -> Iterator[Finding]:
    name = canonicalize_name(found[1])
    if is_ml(name):
        fix = _pin_fix(case, name, f">={found[2]}", f"Install {name}>={found[2]}")
        yield cause(_BAD, f"A library refuses to work with a {name} before {found[2]}.", fix)


@SIGNS.on(r"Cannot install (.{1,300}) because these package versions have conflicting")
def _unresolvable(case: LogContext, found: re.Match[str]) -> Iterator[Finding]:
    names = map(canonicalize_name, re.findall(r"[A-Za-z][\w-]*", case.complaint.message))
    if any(map(is_ml, names)):
        advice = "Loosen one pin. torchdoctor check --requirements FILE finds a set that fits"
        yield cause(_DECLARED, "No versions meet all of these requirements at once.", advice)


SIGNS.means(
    r"quantization requires the latest version of bitsandbytes",
    _BAD,
    "transformers finds no bitsandbytes that it can use.",
    "Upgrade bitsandbytes",
)
SIGNS.means(
    r"Weights only load failed|WeightsUnpickler error",
    _BAD,
    "From torch 2.6 on, torch.load refuses a checkpoint that holds more than tensors.",
    "Allow its classes with torch.serialization.add_safe_globals, or upgrade the library "
    "that loads it",
    Fix(
        "env",
        "Only if you trust the file, which can then run any code",
        env={"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"},
    ),
)
SIGNS.means(
    r"Transformers does not recognize this architecture|did not match any variant of untagged enum"
    r"|rope_?scaling must be a dictionary with",
    _BAD,
    "The model was saved by a newer transformers than this one.",
    "Upgrade transformers",
)
SIGNS.means(
    r"Descriptors cannot (?:not )?be created directly|incompatible Protobuf Gencode",
    _BAD,
    "A library's generated code is for another protobuf.",
    "Upgrade that library, or install the protobuf that the message names",
)
SIGNS.means(
    r"Keras 3, but this is not yet supported in Transformers",
    _BAD,
    "transformers finds Keras 3, which it cannot use.",
    Fix("env", "Have it leave TensorFlow alone", env={"USE_TF": "0"}),
)
SIGNS.means(
    r"Dataset scripts are no longer supported",
    _BAD,
    "datasets 4 runs no loading scripts.",
    "Install datasets<4, or use a copy of the data set in Parquet",
)
