"""Reads `forward` to learn which inputs it wants, and binds --input to them."""

from __future__ import annotations

import inspect
import re
from typing import Any, Collection, Sequence

from ..protocol.rehearsal import FLOAT, InputSpec, Spec
from ..stops import Misnamed
from .specs import VARIADIC, forward_parameters

_OPTION = re.compile(r"(return|output|use|is|need)_|.*cache|past_")
_NOT_A_TENSOR = re.compile(r"\b(bool|int|float|str)\b")


def bind_given(model: Any, given: Sequence[InputSpec]) -> dict[str, Spec]:
    """Those without a name take forward's free parameters, in order."""
    parameters = forward_parameters(model)
    kinds = {parameter.kind for parameter in parameters.values()}
    taken = {item.name.partition(".")[0] for item in given if item.name}
    free = [name for name in _declared(model) if name not in taken]
    if inspect.Parameter.VAR_POSITIONAL in kinds or not parameters:
        free += [f"*{index}" for index in range(len(given))]
    shown = f"{type(model).__name__}.forward({', '.join(_declared(model))})"
    for name in taken:
        if name not in parameters and inspect.Parameter.VAR_KEYWORD not in kinds:
            raise Misnamed(f"--input: {shown} has no argument '{name}'.")
    if sum(not item.name for item in given) > len(free):
        raise Misnamed(f"--input: {len(given)} inputs are too many for {shown}.")
    specs = [
        Spec(item.name or free.pop(0), item.shape, item.dtype or FLOAT, given=True)
        for item in given
    ]
    return {spec.name: spec for spec in specs}


def wanted_inputs(model: Any, given: Collection[str], passed: Sequence[str] = ()) -> list[str]:
    """The required, the given and those that a script passed, in forward's order."""
    parameters, declared = forward_parameters(model), _declared(model)
    wanted = [name for name in declared if parameters[name].default is inspect.Parameter.empty]
    if hasattr(model, "main_input_name") and not wanted:
        wanted = _hugging_face_inputs(model, declared, given)
    wanted += [name for name in passed if name not in wanted]
    if not wanted and not given and parameters:
        wanted = declared[:1] or ["*0"]
    keyed = [f"{name}{key}" for name in wanted for key in _keys_read(model, name) or [""]]
    whole = {name.partition(".")[0] for name in given}
    keyed = [name for name in keyed if "." in name or name not in whole]
    keyed = [name for name in keyed if name.partition(".")[0] not in given]
    order = {name: index for index, name in enumerate(declared)}
    names = dict.fromkeys([*keyed, *given])
    return sorted(names, key=lambda name: order.get(name.partition(".")[0], len(order)))


def omitted_inputs(model: Any, passed: Collection[str]) -> list[str]:
    """Optional tensors, as far as a signature tells them from options."""
    parameters = forward_parameters(model)
    whole = {name.partition(".")[0] for name in passed}

    def is_tensor(name: str) -> bool:
        annotation = str(parameters[name].annotation)
        return "Tensor" in annotation or not _NOT_A_TENSOR.search(annotation)

    optional = (n for n in _declared(model) if n not in whole and parameters[n].default is None)
    return [name for name in optional if is_tensor(name) and not _OPTION.match(name)]


def _declared(model: Any) -> list[str]:
    return [name for name, p in forward_parameters(model).items() if p.kind not in VARIADIC]


def _hugging_face_inputs(model: Any, declared: list[str], given: Collection[str]) -> list[str]:
    """Every argument of these models is optional, so their convention has to say."""
    main = model.main_input_name
    wanted = [*([main] if isinstance(main, str) else main), "input_ids", "pixel_values"]
    if getattr(model.config, "is_encoder_decoder", False):
        wanted.append("decoder_input_ids")
    if "input_ids" in declared:
        wanted.append("attention_mask")
    if "inputs_embeds" in given:
        wanted = [name for name in wanted if name != "input_ids"]
    return [name for name in dict.fromkeys(wanted) if name in declared]


def _keys_read(model: Any, name: str) -> list[str]:
    try:
        source = inspect.getsource(model.forward)
    except (OSError, TypeError):
        return []
    keys = re.findall(rf"""(?<![\w.]){re.escape(name)}\[["'](\w+)["']\](?!\s*=[^=])""", source)
    return [f".{key}" for key in dict.fromkeys(keys)]
