"""Guesses how the code at some place could name the device that the program works on."""

import re
from collections.abc import Iterator

import libcst as cst

from .names import bindings, bound_before, reads, scope_of
from .source import Source, callee, keyword

_DEVICE = re.compile(r"(.*[._])?(device|dev)", re.IGNORECASE)
_MOST = 3


def device_names(source: Source, node: cst.CSTNode, but: str = "") -> list[str]:
    """`but` is an expression that is no guide, since it is the one to be moved."""
    inputs = [f"{name}.device" for name in input_names(source, node) if name != but]
    function = source.enclosing(node, cst.FunctionDef)
    if function and function.name.value == "forward":  # its replicas run on several devices
        found = [*inputs[:2], *_named(source, node), *_of_a_model(source, node)]
    else:
        found = [*_named(source, node), *_of_a_model(source, node), *inputs]
    return list(dict.fromkeys(found))[:_MOST]


def input_names(source: Source, node: cst.CSTNode) -> list[str]:
    """The function's required parameters that could be tensors, those in `node` first."""
    function = source.enclosing(node, cst.FunctionDef)
    if function is None or function.name.value == "__init__":
        return []
    required = [
        param.name.value
        for param in (*function.params.posonly_params, *function.params.params)
        if param.default is None and param.name.value not in ("self", "cls")
    ]
    used = {name.value for name in reads(source, node)}
    tensors = (name for name in required if not _DEVICE.fullmatch(name))
    return sorted(tensors, key=lambda name: name not in used)


def _named(source: Source, node: cst.CSTNode) -> Iterator[str]:
    scope, known = scope_of(source, node), list(bound_before(source, node))
    if scope is not source.module:
        shadowed = {name for name, _ in bindings(source, scope)}
        known += [name for name, _ in bindings(source, source.module) if name not in shadowed]
    yield from filter(_DEVICE.fullmatch, known)
    # Such as self.device or args.device, where the code around uses it so.
    for call in source.walk(source.enclosing(node, cst.ClassDef) or scope, cst.Call):
        moves = callee(call) == "to" and call.args
        argument = keyword(call, "device") or (call.args[0] if moves else None)
        text = source.code(argument.value) if argument else ""
        is_a_device = re.fullmatch(r"[\w.]+", text) and _DEVICE.fullmatch(text)
        if is_a_device and text.partition(".")[0] in known:
            yield text


def _of_a_model(source: Source, node: cst.CSTNode) -> Iterator[str]:
    function, owner = source.enclosing(node, cst.FunctionDef), source.enclosing(node, cst.ClassDef)
    is_module = owner and "def forward(" in source.code(owner)
    if is_module and function and function.name.value != "__init__":
        yield "next(self.parameters()).device"
    for name in bound_before(source, node):
        if re.fullmatch(r"(.*_)?(model|net|network)", name):
            yield f"next({name}.parameters()).device"
