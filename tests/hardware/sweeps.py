"""torch's own samples of every op and module, for a real device to settle.

The expressions depend on the release, so the prelude lists them: `listed(sweep)`.
"""

PRELUDE = """
from itertools import islice
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_flatten, tree_unflatten
ENTRIES = {f"{entry.name} {entry.variant_test_name}".strip(): entry for entry in op_db}
MODULES = {entry.name: entry for entry in module_db}
def samples(name, dtype, gradients=False):
    entry = ENTRIES[name]
    gradients = bool(gradients and entry.supports_autograd and dtype.is_floating_point)
    for sample in entry.sample_inputs(str(d), dtype, gradients):
        # An empty one returns before any kernel is looked for.
        if not isinstance(sample.input, torch.Tensor) or sample.input.numel():
            yield (sample.input, *sample.args), sample.kwargs
def backward(result):
    first = next((part for part in tree_flatten(result)[0] if getattr(part, "grad_fn", None)), None)
    if first is not None and first.layout is torch.strided:
        first.backward(torch.ones_like(first))
    return result
def op(name, dtype=torch.float32, within=lambda code: code()):
    for args, kwargs in samples(name, dtype, True):
        return backward(within(lambda: ENTRIES[name](*args, **kwargs)))
def cast(code):
    with torch.autocast(d.type, torch.bfloat16 if d.type == "cpu" else torch.float16):
        return code()
def strictly(code):
    torch.use_deterministic_algorithms(True)
    try:
        return code()
    finally:
        torch.use_deterministic_algorithms(False)
def strays(name):
    # By a tensor's place among the arguments, and whether it has dimensions: the first such call.
    takes_floats, found = torch.float32 in ENTRIES[name].supported_dtypes("cuda"), {}
    for call in islice(samples(name, torch.float32 if takes_floats else torch.int64), 40):
        tensors = [part for part in tree_flatten(call)[0] if isinstance(part, torch.Tensor)]
        if len(tensors) > 1 and all(tensor.numel() for tensor in tensors):
            for place, tensor in enumerate(tensors[:5]):
                found.setdefault((place, "tensor" if tensor.dim() else "scalar"), (call, tensor))
    return found
def stray(name, place, kind, variant="op"):
    call, tensor = strays(name)[place, kind]
    parts, shape = tree_flatten(call)
    args, kwargs = tree_unflatten([part.cpu() if part is tensor else part for part in parts], shape)
    return getattr(ENTRIES[name], variant)(*args, **kwargs)
def module(name, dtype=torch.float32, within=lambda code: code(), place=lambda x: x):
    entry = MODULES[name]
    for sample in entry.module_inputs_func(entry, str(d), dtype, True, True):
        if (given := sample.forward_input) is not None:
            made = entry.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs)
            made.to(d, dtype)
            return backward(within(lambda: made(place(given.args[0]), *given.args[1:], **given.kwargs)))
def listed(sweep):
    if sweep.startswith("stray"):
        variant = "inplace_variant" if "place" in sweep else "op"
        names = [name for name, entry in ENTRIES.items() if getattr(entry, variant) and "jiterator" not in name]
        more = f", {variant!r}" * (variant != "op")
        return [f"stray({name!r}, {place}, {kind!r}{more})" for name in names for place, kind in strays(name)]
    calls = {
        "autocast-of-float": ["op(%r, within=cast)"],
        "autocast-of-half": ["op(%r, torch.half, cast)"],
        "deterministic": ["strictly(lambda: op(%r))"],
        "modules": ["module(%r)", "module(%r, torch.bfloat16)", "module(%r, within=cast)", "module(%r, place=torch.Tensor.cpu)"],
    }.get(sweep, [f"op(%r, torch.{sweep})"])
    return [call % name for call in calls for name in (MODULES if sweep == "modules" else ENTRIES)]
"""
SWEEPS = (
    *("complex64", "float32", "float16", "bfloat16", "int64", "uint8", "bool"),
    *(
        "autocast-of-float",
        "autocast-of-half",
        "deterministic",
        "stray",
        "stray-in-place",
        "modules",
    ),
)
