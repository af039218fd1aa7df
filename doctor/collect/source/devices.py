"""Finds the places that ask for a device by name."""

import ast

from ...knowledge import table
from ...knowledge.machines import ALL, WITH
from .conditions import CONSTANTS, device_kind
from .names import HARDWARE, Hint, hint_of, kind_named, last_name, word_set, words_of
from .values import (
    LIKELY,
    TARGET,
    UNKNOWN,
    Const,
    Device,
    Dotted,
    Items,
    Value,
    exactly,
    gathered,
    pairs,
)
from .walk import Call, Walk

_KEYWORDS = ("device", "map_location", "device_map", "accelerator")
# Their `device` argument is used, and not just kept.
_OPENERS = {
    *("torch", "torchvision", "torchaudio", "transformers", "diffusers", "safetensors"),
    *("sentence_transformers", "whisper", "open_clip", "clip", "lightning", "pytorch_lightning"),
}
_ONLY_NAME_IT = word_set("autocast GradScaler custom_fwd custom_bwd custom_op")
_ONLY_KEEP_IT = word_set("config dict namespace param parametrize format defaults args arguments")
_BY_POSITION = {
    "torch.Generator": 0,
    "torch.load": 1,
    "torch.jit.load": 1,
    "torch.distributed.device_mesh.init_device_mesh": 0,
}
_TAKE_AN_INDEX = {"set_device", "get_device_name", "get_device_properties", "get_device_capability"}
_ALIASES = (
    ("torch.utils.data.dataloader.", "torch.utils.data."),
    ("torch.multiprocessing.", "multiprocessing."),
)


def imported(name: str) -> Value:
    for alias, usual in _ALIASES:
        if name.startswith(alias):
            name = usual + name.removeprefix(alias)
    if name in CONSTANTS:
        return CONSTANTS[name]
    module, _, last = name.rpartition(".")
    hint = hint_of(last)
    if not hint.level and module.startswith("torch.") and kind_named(module):
        hint = Hint(HARDWARE)  # whatever torch.cuda is asked, the answer is about the hardware
    return exactly(Dotted(name))._replace(hint=hint)


def as_device(thing: object) -> Device | None:
    if isinstance(thing, Const) and device_kind(thing.value):
        return Device(thing.value.rstrip(":"), thing.line)
    return thing if isinstance(thing, Device) else None


def make_device(call: Call) -> Value:
    """torch.device(...) asks for nothing yet."""
    first = call.node.args[0] if call.node.args else None
    from_the_user = isinstance(first, ast.Subscript) and last_name(first.value) == "argv"
    named = call.argument(0, "type") or call.argument(None, "device") or UNKNOWN

    def made(kind: object, index: object) -> Device:
        device = as_device(kind) or Device(TARGET if from_the_user else LIKELY)
        return _with_index(device, index) if device.name == "cuda" else device

    cases = pairs(named, call.argument(1, "index") or UNKNOWN)
    return gathered((machines, made(kind, index)) for machines, kind, index in cases)


def numbered(index: Value | None, line: int) -> Value:
    """The device of .cuda(index)."""
    return (index or UNKNOWN).map(lambda thing: _as_cuda(thing, line))


def _as_cuda(thing: object, line: int) -> Device:
    named = as_device(thing)
    if named and named.name.startswith("cuda"):
        return named
    return _with_index(Device("cuda", line), thing)


def _with_index(device: Device, index: object) -> Device:
    if isinstance(index, Const) and type(index.value) is int and index.value >= 0:
        return Device(f"cuda:{index.value}", device.line)
    return device


def ask_for(walk: Walk, device: Value, node: ast.expr, doubt: str | None = None) -> None:
    for machines, thing in device.known:
        named = as_device(thing)
        if named and named.name.startswith(("cuda", "mps")):
            walk.see("device", named.name, node, machines, named.line, doubt)


def set_default(walk: Walk, device: Value, node: ast.expr) -> None:
    ask_for(walk, device, node)
    walk.store(walk.settings, "device", device.map(lambda it: as_device(it) or Device(LIKELY)))


def of_type(legacy: Value, line: int) -> Value:
    """The device of torch.cuda.FloatTensor, or of its name."""

    def device(thing: object) -> Device | None:
        name = thing.name if isinstance(thing, Dotted) else getattr(thing, "value", None)
        is_cuda = isinstance(name, str) and name.startswith("torch.cuda.")
        return Device("cuda", line) if is_cuda else None

    return legacy.map(device)


def watch_call(walk: Walk, name: str, call: Call) -> None:
    """A call of something imported, by its full name, or of an unknown method, by its own."""
    node, last = call.node, name.rpartition(".")[2]
    if name.startswith(("torch.cuda.", "torch.mps.")):
        _watch_device_module(walk, name, call)
    elif name == "torch.set_default_device":
        set_default(walk, call.argument(0, "device") or UNKNOWN, node)
    elif name == "torch.set_default_tensor_type" and call.arguments:
        set_default(walk, of_type(call.arguments[0], node.lineno), node)
    elif name == "torch.distributed.init_process_group":
        for machines, backend in (call.argument(0, "backend") or UNKNOWN).known:
            if isinstance(backend, Const) and str(backend.value).lower() == "nccl":
                walk.see("device", "cuda", node, machines, backend.line, through="nccl")
    elif name in _BY_POSITION and (given := call.argument(_BY_POSITION[name], "")):
        ask_for(walk, given, node)
    elif last not in _ONLY_NAME_IT and call.keywords:
        _watch_keywords(walk, name, call)


def _watch_device_module(walk: Walk, name: str, call: Call) -> None:
    calls, last = table("device_calls"), name.rpartition(".")[2]
    kind = calls["needs"].get(name) or calls["needs_the_build"].get(name)
    if kind is None:
        return
    node, device = call.node, exactly(Device(kind))
    if last in _TAKE_AN_INDEX:
        index = call.argument(0, "device")
        number = index and index.constant
        if last == "set_device" and isinstance(number, int) and number < 0:
            return  # which does nothing
        device = numbered(index, node.lineno)
    # A CUDA build lets some of them pass with no GPU, and a Mac never has one.
    machines = ALL if name in calls["needs"] else WITH["mps"]
    for some, named in device.cases(machines):
        if isinstance(named, Device):
            walk.see("device", named.name, node, some, through=name)


def _watch_keywords(walk: Walk, name: str, call: Call) -> None:
    package, last = name.partition(".")[0], name.rpartition(".")[2]
    is_used = package in _OPENERS or last == "from_pretrained" or last.startswith("new_")
    if words_of(last) & _ONLY_KEEP_IT:
        return
    doubt = None if is_used else f"What {last or 'the callee'} does with it is not in this file."
    for keyword in _KEYWORDS:
        if keyword in call.keywords:
            ask_for(walk, call.keywords[keyword], call.node, doubt)
    ids = call.keywords.get("device_ids", UNKNOWN).sole
    if package == "torch" and isinstance(ids, Items):
        # Without CUDA, DataParallel just calls its module.
        for index in ids.values:
            device = numbered(index, call.node.lineno)
            ask_for(walk, gathered(device.cases(WITH["cuda"])), call.node)
