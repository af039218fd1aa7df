"""Follows where tensors and modules are, and which dtype they have."""

import ast

from ...facts.source import Machines
from ...knowledge.machines import ALL, WITH
from . import devices
from .definitions import lineage
from .names import last_name, words_of
from .values import (
    LIKELY,
    TARGET,
    UNKNOWN,
    Const,
    Device,
    Dotted,
    Instance,
    Items,
    Tensor,
    Value,
    exactly,
    gathered,
    pairs,
)
from .walk import Call, Walk, line_of

PLACE = "<place>"  # among a module's attributes
CASTS = {
    "double": "float64", "float": "float32", "half": "float16", "bfloat16": "bfloat16",
    "cdouble": "complex128", "cfloat": "complex64", "long": "int64", "int": "int32", "bool": "bool",
}  # fmt: skip
_DTYPES = {
    **CASTS,
    **{name: name for name in (*CASTS.values(), "uint8", "int8", "int16")},
    "DoubleTensor": "float64",
    "FloatTensor": "float32",
    "LongTensor": "int64",
}
_EVERYWHERE = {None, "float32", "float16", "int64", "int32", "int16", "int8", "uint8", "bool"}
_ELSEWHERE = "The tensor is taken to be on the target's device."


def dtype_of(thing: object) -> str | None:
    name = thing.name if isinstance(thing, Dotted) else getattr(thing, "value", None)
    if name == "builtins.float":
        return "float64"
    return _DTYPES.get(name.rpartition(".")[2]) if isinstance(name, str) else None


def as_tensor(thing: object) -> Tensor:
    return thing if isinstance(thing, Tensor) else Tensor()


def on_device(place: str | None) -> tuple[Machines, str | None]:
    """The machines on which this place is the accelerator, and what had to be guessed."""
    if place in (TARGET, LIKELY):
        return ALL & ~WITH["cpu"], _ELSEWHERE if place == LIKELY else None
    return (WITH.get(place.partition(":")[0], 0) & ~WITH["cpu"] if place else 0), None


def landed(walk: Walk, value: Value, node: ast.expr) -> Value:
    """Records a dtype that has reached a device, once: what is made from it follows from that."""
    cases = []
    for machines, thing in value.known:
        if isinstance(thing, Tensor) and thing.dtype not in _EVERYWHERE:
            there, doubt = on_device(thing.place)
            if there:
                details = {"from_numpy": thing.from_numpy}
                walk.see(
                    "dtype", str(thing.dtype), node, machines & there, thing.line, doubt, **details
                )
                thing = Tensor(thing.place)
        cases.append((machines, thing))
    return gathered(cases)


def converted(
    walk: Walk, value: Value, node: ast.expr, device: Value | None, dtype: Value | None
) -> Value:
    """None leaves the device or the dtype as it is."""
    if device:
        devices.ask_for(walk, device, node)
        cases = pairs(value, device)
        value = gathered((some, _moved(as_tensor(old), new)) for some, old, new in cases)
    if dtype:
        cases = pairs(value, dtype)
        value = gathered((some, _cast(as_tensor(old), new, node)) for some, old, new in cases)
    return landed(walk, value, node)


def _moved(tensor: Tensor, device: object) -> Tensor:
    if device == Const(None):
        return tensor
    named = devices.as_device(device)
    return Tensor(named.name if named else LIKELY, tensor.dtype, tensor.line, tensor.from_numpy)


def _cast(tensor: Tensor, dtype: object, node: ast.expr) -> Tensor:
    return tensor if dtype == Const(None) else Tensor(tensor.place, dtype_of(dtype), line_of(node))


def conversion(name: str, call: Call) -> tuple[Value | None, Value | None] | None:
    """The device and the dtype that a method converts to, or None for another method."""
    line = line_of(call.node)
    if name == "cpu":
        return exactly(Device("cpu")), None
    if name == "cuda":
        fits = len(call.arguments) < 3 and set(call.keywords) <= {
            "device",
            "non_blocking",
            "memory_format",
        }
        return (devices.numbered(call.argument(0, "device"), line), None) if fits else None
    if name in CASTS and not call.arguments:
        return None, exactly(Dotted(name))
    if name == "type" and (given := call.argument(0, "dtype")):
        device = devices.of_type(given, line)
        return device.map(lambda named: named or Const(None)), given
    if name not in ("to", "to_empty"):
        return None
    device_, dtype = call.keywords.get("device"), call.keywords.get("dtype")
    for argument, node in zip(call.arguments[:2], call.node.args, strict=False):
        words, things = words_of(last_name(node)), [thing for _, thing in argument.known]
        if any(map(devices.as_device, things)) or words & {"device", "dev", "rank", "gpu"}:
            device_ = argument
        elif any(map(dtype_of, things)) or "dtype" in words or device_:
            dtype = argument
        else:  # another tensor, perhaps, which gives both
            return exactly(Device("")), UNKNOWN
    return device_, dtype


def is_module(instance: Instance) -> bool:
    names = [base.name for base in lineage(instance.of) if isinstance(base, Dotted)]
    return isinstance(instance.of, str) or any(
        name.startswith("torch.nn.")
        or name.endswith(("LightningModule", "PreTrainedModel", "ModelMixin"))
        for name in names
    )


def convert_module(
    walk: Walk, module: Instance, node: ast.expr, device: Value | None, dtype: Value | None
) -> None:
    """In place, with its buffers and its parts."""
    own = module.attributes.get(PLACE) or exactly(Tensor("cpu"))
    walk.store(module.attributes, PLACE, converted(walk, own, node, device, dtype))
    for name, held in list(module.attributes.items()):
        if name in module.registered:
            walk.store(module.attributes, name, converted(walk, held, node, device, dtype))
        # An older object may be its parent, which would lead round in a circle.
        elif (
            isinstance(part := held.sole, Instance)
            and part.attributes.serial > module.attributes.serial
            and is_module(part)
        ):
            convert_module(walk, part, node, device, dtype)


def place_of(values: list[Value]) -> Value:
    """Of the first tensor among a call's arguments, with no dtype."""
    for value in values:
        if isinstance(value.sole, Items):
            value = place_of(list(value.sole.values))
        if any(isinstance(thing, Tensor) and thing.place for _, thing in value.known):
            return value.map(lambda thing: Tensor(as_tensor(thing).place))
    return UNKNOWN


def guessed(value: Value) -> Value:
    """What unseen code makes of a tensor is probably on the same device."""
    return value.map(lambda thing: Tensor(LIKELY) if on_device(as_tensor(thing).place)[0] else None)


def combined(left: Value, right: Value) -> Value:
    """The result of arithmetic."""

    def result(one: object, other: object) -> Tensor | None:
        tensors = [thing for thing in (one, other) if isinstance(thing, Tensor)]
        if not tensors:
            return None
        if any(isinstance(thing, Const) for thing in (one, other)):
            return tensors[0]
        if placed := next((t for t in tensors if on_device(t.place)[0]), None):
            return Tensor(placed.place)
        if tensors[1:] == tensors[:1]:
            return tensors[0]
        return Tensor("cpu") if tensors[0].place == "cpu" else None

    return gathered((some, result(one, other)) for some, one, other in pairs(left, right))
