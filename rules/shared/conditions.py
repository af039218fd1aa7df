"""When each entry of the table of MPS limits applies to an op's arguments."""

from collections.abc import Callable

from torchdoctor.facts import OpUse, TensorInfo

Condition = Callable[[OpUse], bool]
_HALF = ("float16", "bfloat16")
_LARGEST_CONV = 65536


def _first(op: OpUse) -> TensorInfo:
    return op.tensors[0]


def _output(op: OpUse) -> TensorInfo:
    return op.output or _first(op)


def _is_conv3d(op: OpUse, transposed: bool) -> bool:
    return len(op.args["weight"].shape) == 5 and op.args["transposed"] == transposed


def _pool_sizes(op: OpUse) -> list[tuple[int, int]]:
    pairs = zip(_first(op).shape[-2:], _output(op).shape[-2:], strict=True)
    return [(size, pooled) for size, pooled in pairs if size and pooled]


def _pool_is_mixed(op: OpUse) -> bool:
    sizes = _pool_sizes(op)
    return any(size > pooled for size, pooled in sizes) and any(s < p for s, p in sizes)


def _pool_is_indivisible(op: OpUse) -> bool:
    return any(max(pair) % min(pair) for pair in _pool_sizes(op))


def _windows_differ(size: int, pooled: int) -> bool:
    """MPS pools with one fixed stride and kernel, where the adaptive windows can vary."""
    stride = size // pooled
    kernel = size - (pooled - 1) * stride
    return any(
        (index * stride, index * stride + kernel)
        != (index * size // pooled, -(-(index + 1) * size // pooled))
        for index in range(pooled)
    )


def _is_padded_lstm(op: OpUse) -> bool:
    """A packed sequence has other arguments, and takes the generic path."""
    return isinstance(op.args["hx"], tuple)


def _attention_needs_grad(op: OpUse) -> bool:
    return op.args["grad_enabled"] and any(tensor.requires_grad for tensor in op.tensors[:3])


def _is_strided(tensor: TensorInfo) -> bool:
    return not tensor.contiguous and not tensor.channels_last


CONDITIONS: dict[str, Condition] = {
    "always": lambda op: True,
    "complex": lambda op: _first(op).dtype.startswith("complex"),
    "integer": lambda op: "int" in _first(op).dtype,
    "int64": lambda op: (op.args.get("dtype") or _first(op).dtype) == "int64",
    "int64_min_max": lambda op: (
        _first(op).dtype == "int64" and op.args["reduce"] in ("amin", "amax")
    ),
    "trunc_half": lambda op: (
        op.args.get("rounding_mode") == "trunc" and _output(op).dtype == "float16"
    ),
    "conv3d": lambda op: _is_conv3d(op, transposed=False),
    "conv_transpose3d": lambda op: _is_conv3d(op, transposed=True),
    "conv_transpose3d_half": lambda op: (
        _is_conv3d(op, transposed=True) and _first(op).dtype in _HALF
    ),
    "conv_many_channels": lambda op: _output(op).shape[1] > _LARGEST_CONV,
    "conv_large_output": lambda op: (
        not op.args["transposed"] and max(_output(op).shape) > _LARGEST_CONV
    ),
    "conv2d_strided_weight": lambda op: op.call == "conv2d" and _is_strided(op.args["weight"]),
    "pool_mixed": _pool_is_mixed,
    "pool_indivisible": lambda op: _pool_is_indivisible(op) and not _pool_is_mixed(op),
    "pool_windows_differ": lambda op: any(
        s > p and _windows_differ(s, p) for s, p in _pool_sizes(op)
    ),
    "lstm_projected": lambda op: (
        _is_padded_lstm(op) and op.args["hx"][0].shape != op.args["hx"][1].shape
    ),
    "lstm_dropout": lambda op: (
        _is_padded_lstm(op)
        and op.args["num_layers"] > 1
        and op.args["dropout"] > 0
        and op.args["train"]
    ),
    "attention_dropout_without_grad": lambda op: (
        op.args.get("dropout_p", 0) > 0 and not _attention_needs_grad(op)
    ),
    "attention_strided": lambda op: not all(tensor.contiguous for tensor in op.tensors[:3]),
    "strided_weight": lambda op: not op.args["weight"].contiguous,
    "strided_self": lambda op: not _first(op).contiguous,
    "strided_input_4d": lambda op: (
        len(op.args["input"].shape) == 4 and not op.args["input"].contiguous
    ),
    "non_blocking": lambda op: op.args["non_blocking"],
    "bmm_huge": lambda op: max(tensor.numel for tensor in (*op.tensors, _output(op))) > 2**32,
    "output_huge": lambda op: _output(op).numel > 2**32,
    "rank_above_16": lambda op: op.output is not None and len(op.output.shape) > 16,
    "border_padding": lambda op: op.args["padding_mode"] == 1,
    "nearest": lambda op: op.args["interpolation_mode"] == 1,
    "bicubic": lambda op: op.args["interpolation_mode"] == 2,
    "sparse_grad": lambda op: bool(op.args.get("sparse_grad")),
    "large_matrix": lambda op: min(_first(op).shape[-2:]) > 512,
}
