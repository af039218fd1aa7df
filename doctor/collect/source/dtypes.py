"""The ways in which torch and NumPy spell a dtype."""

from .values import text_of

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


def dtype_of(thing: object) -> str | None:
    """To torch, Python's float is float64, though torch.float is float32."""
    name = text_of(thing)
    return "float64" if name == "builtins.float" else _DTYPES.get(name.rpartition(".")[2])


def numpy_dtype_of(thing: object) -> str | None:
    """Only float64 matters, and to NumPy every float is that."""
    is_double = text_of(thing).rpartition(".")[2] in ("float", "float64", "double")
    return "float64" if is_double else None
