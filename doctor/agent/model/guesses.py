"""First guesses at an input, from its name and from the layers that could receive it."""

from __future__ import annotations

import re
from typing import Any, Iterator

from torch import nn

from ..protocol.rehearsal import FLOAT, Spec
from .specs import LENGTHS, forward_parameters

BATCH, STEPS = 2, 16
_MOST_LAYERS = 4
_SIZE_NAMES = ("img_size", "image_size", "sample_size", "input_size", "input_resolution")
_SCALARS = {"bool": False, "int": 1, "float": 0.5}
_TIME = re.compile(r"(t|ts|time|times|time_?steps?|sigmas?|noise_level)$")
_LABEL = re.compile(r"(y|(\w+_)?(labels?|targets?|classes))$")
_STATE = re.compile(r"(h|h0|hx|hc|hidden|state|states|hidden_state|carry)$")
_IDS = re.compile(r"(\w+_)?(ids?|idx|tokens?|indices|text)$")
_GRAPH = re.compile(r"(\w+_)?(adj|laplacian|support)")
_IMAGE = re.compile(r"pixel|im(a)?g")


def guesses(model: Any, name: str, first: Spec | None) -> list[Spec]:
    """`first` is the current guess at the first input, which the others must agree with."""
    parameter = forward_parameters(model).get(name)
    annotation = getattr(parameter, "annotation", None)
    scalar = getattr(annotation, "__name__", annotation)
    if scalar in _SCALARS:
        return [Spec(name, None, value=_SCALARS[scalar])]
    word = name.rpartition(".")[2]
    forms = sorted(_from_layers(model), key=lambda form: _would_pass_unbatched(model, form[0]))
    if _IDS.match(word):
        forms.insert(0, ((BATCH, STEPS), "int64"))
    elif _IMAGE.search(word):
        forms.sort(key=lambda form: len(form[0]) < 4)
    specs = [Spec(name, shape, dtype) for shape, dtype in forms]
    if first is not None and first.shape:
        batch = first.shape[0]
        specs = [spec._replace(shape=(batch, *(spec.shape or ())[1:])) for spec in specs]
        twin = [Spec(name, first.shape, first.dtype)]
        beside = list(_beside(model, name, word, first.shape))
        telling = _IDS.match(word) or _IMAGE.search(word)
        specs = beside + (specs[:1] if telling else []) + twin + specs
        specs += [Spec(name, (batch,), "int64"), Spec(name, (batch,)), Spec(name, (batch, 1))]
    return list(dict.fromkeys(specs))


def _would_pass_unbatched(model: Any, shape: tuple[int, ...]) -> bool:
    """A first convolution with as many channels as the batch has rows takes it for one sample."""
    first = next((layer for layer in model.modules() if _forms(layer, model)), None)
    is_conv = isinstance(first, nn.modules.conv._ConvNd)
    return bool(
        first and is_conv and (first.in_channels, len(first.kernel_size) + 1) == (BATCH, len(shape))
    )


def _beside(model: Any, name: str, word: str, first: tuple[int, ...]) -> Iterator[Spec]:
    batch, steps = first[0], first[1] if len(first) > 1 else 1
    if "mask" in word:
        shapes = [
            (batch, steps), (steps, steps), (batch, 1, *first[2:]), (batch, 1, steps),
            (batch, 1, 1, steps), (batch, steps, steps), (batch, steps, 1), (batch, first[-1]),
        ]  # fmt: skip
        dtypes = ("int64", "bool") if word == "attention_mask" else ("bool", FLOAT)
        yield from (Spec(name, shape, dtype) for dtype in dtypes for shape in shapes)
    elif _TIME.match(word) or LENGTHS.search(word):
        yield from (Spec(name, (batch,), "int64"), Spec(name, (batch,)), Spec(name, (batch, 1)))
    elif _LABEL.match(word):
        yield from (Spec(name, (batch,), "int64"), Spec(name, (batch, steps), "int64"))
        if len(first) == 4:
            yield Spec(name, (batch,), form="detections")
    elif word == "edge_index":
        yield Spec(name, (2, 4), "int64")
    elif _GRAPH.match(word):
        yield from (Spec(name, (batch, batch)), Spec(name, (batch, steps, steps)))
        yield Spec(name, (batch, batch), form="sparse")
    elif _STATE.match(word):
        for layer in model.modules():
            if isinstance(layer, nn.RNNBase):
                depth = layer.num_layers * (2 if layer.bidirectional else 1)
                shape = (depth, batch if layer.batch_first else steps, layer.hidden_size)
                yield Spec(name, shape, copies=2 if isinstance(layer, nn.LSTM) else 0)
            elif isinstance(layer, nn.RNNCellBase):
                copies = 2 if isinstance(layer, nn.LSTMCell) else 0
                yield Spec(name, (batch, layer.hidden_size), copies=copies)
    elif word in ("encoder_hidden_states", "context", "memory"):
        yield Spec(name, (batch, STEPS, _attribute(model, ("cross_attention_dim",)) or first[-1]))


def _from_layers(model: Any) -> Iterator[tuple[tuple[int, ...], str]]:
    """The layers defined first are the likeliest to come first, but one of each kind is tried."""
    kinds: set[type] = set()
    layers = [(layer, forms) for layer in model.modules() if (forms := _forms(layer, model))]
    for index, (layer, forms) in enumerate(layers):
        if index < _MOST_LAYERS or type(layer) not in kinds:
            yield from forms
        kinds.add(type(layer))
    sizes = [size for tensor in (*model.parameters(), *model.buffers()) for size in _shape(tensor)]
    for width in list(dict.fromkeys([*sizes[:2], 8])):
        yield from (((BATCH, width), FLOAT), ((BATCH, STEPS, width), FLOAT))
    yield from (((BATCH, 3, 32, 32), FLOAT), ((BATCH, 4096), FLOAT), ((BATCH, STEPS), "int64"))
    yield from (((BATCH, 8, 8), FLOAT), ((BATCH, 3, 8, 16, 16), FLOAT), ((BATCH,), "int64"))


def _shape(tensor: Any) -> tuple[int, ...]:
    return () if isinstance(tensor, nn.parameter.UninitializedTensorMixin) else tuple(tensor.shape)


def _forms(layer: Any, model: Any) -> list[tuple[tuple[int, ...], str]]:
    if isinstance(layer, (nn.Embedding, nn.EmbeddingBag)):
        return [((BATCH, STEPS), "int64"), ((BATCH,), "int64")]
    if isinstance(layer, nn.modules.conv._ConvNd):
        return [(shape, FLOAT) for shape in _conv_shapes(layer, model)]
    if isinstance(layer, nn.BatchNorm2d):
        return [((BATCH, layer.num_features or 3, *_image_size(model)), FLOAT)]
    if isinstance(layer, nn.BatchNorm1d) and layer.num_features:
        return [((BATCH, layer.num_features), FLOAT), ((BATCH, layer.num_features, STEPS), FLOAT)]
    if isinstance(layer, nn.Linear) and layer.in_features:
        return [((BATCH, layer.in_features), FLOAT), ((BATCH, STEPS, layer.in_features), FLOAT)]
    if isinstance(layer, (nn.RNNBase, nn.RNNCellBase)):
        return [((BATCH, STEPS, layer.input_size), FLOAT), ((BATCH, layer.input_size), FLOAT)]
    if isinstance(layer, nn.MultiheadAttention):
        return [((BATCH, STEPS, layer.embed_dim), FLOAT)]
    if isinstance(layer, nn.LayerNorm):
        return [((BATCH, STEPS, *layer.normalized_shape), FLOAT)]
    return []


def _conv_shapes(layer: Any, model: Any) -> list[tuple[int, ...]]:
    channels, rank = layer.in_channels or 3, len(layer.kernel_size)
    if rank == 1:
        bare = [(BATCH, 1024)] if channels == 1 else []
        return [(BATCH, channels, 128), *bare, (BATCH, 128, channels)]
    if rank == 3:
        size = _image_size(model, 16)
        frames = _attribute(model, ("num_frames",)) or 16
        return [(BATCH, channels, frames, *size), (BATCH, frames, channels, *size)]
    if layer.transposed:  # a generator starts from one pixel
        return [(BATCH, channels, 1, 1), (BATCH, channels, 8, 8), (BATCH, channels)]
    return [(BATCH, channels, *_image_size(model))]


def _image_size(model: Any, default: int = 64) -> tuple[int, int]:
    stated = _attribute(model, _SIZE_NAMES)
    if isinstance(stated, int):
        return stated, stated
    if stated:
        return stated[-2], stated[-1]
    # A fixed pooling grid was most likely designed around ImageNet's size.
    grids = [getattr(layer, "output_size", 1) for layer in model.modules()]
    return (224, 224) if any(grid in (6, 7, (6, 6), (7, 7)) for grid in grids) else (default,) * 2


def _attribute(model: Any, names: tuple[str, ...]) -> Any:
    for module in model.modules():
        if isinstance(module, (nn.RNNBase, nn.RNNCellBase)):
            continue
        for owner in (getattr(module, "config", None), module):
            for name in names:
                value = owner.get(name) if isinstance(owner, dict) else getattr(owner, name, None)
                sizes = value if isinstance(value, (tuple, list)) and len(value) > 1 else [value]
                if all(type(size) is int and size > 0 for size in sizes):
                    return value
    return None
