"""Expressions for a real device to settle. It imports nothing that the recorder may lack."""

import re
from typing import NamedTuple

from tests.hardware import limit_cases


class Group(NamedTuple):
    prelude: str  # it is given the device as `d`
    expressions: list


# `t` makes a tensor on the device, and `cpu` one on the CPU.
PRELUDE = """
cpu = torch.ones
def t(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device=d)
sdpa, grid, at = F.scaled_dot_product_attention, t(1, 2, 2, 2), t(2, dtype=torch.int64)
def lstm():
    return nn.LSTM(2, 4).to(d)(t(3, 1, 2))
def cast(code):
    with torch.autocast(d.type, torch.bfloat16 if d.type == "cpu" else torch.float16):
        return code()
"""
MAY_NOT_MIX = [
    "t(2) + cpu(2)",
    "t(2) * cpu(1)",
    "t(2, 2) @ cpu(2, 2)",
    "torch.cat([t(2), cpu(2)])",
    "torch.where(cpu(2) > 0, t(2), t(2))",
    "cpu(()).add_(t())",
    "cpu(3)[at]",
    "t(3).gather(0, cpu(2).long())",
    "t(3).index_select(0, cpu(2).long())",
    "t(2).masked_fill(cpu(2) > 0, 1)",
    "F.linear(t(2), cpu(2, 2))",
    "F.conv2d(grid, cpu(1, 2, 1, 1))",
    "F.embedding(cpu(2).long(), t(3, 2))",
    "F.cross_entropy(t(2, 3), at, weight=cpu(3))",
    "nn.LSTM(2, 2).to(d)(t(3, 1, 2), (cpu(1, 1, 2), cpu(1, 1, 2)))",
    "torch.rand(2, device=d, generator=torch.Generator())",
    "t(2).numpy()",
    "np.asarray(t(2))",
]
MAY_MIX = [
    "t(2) + cpu(())",
    "cpu(()) * t(2)",
    "torch.where(t(2) > 0, t(2), cpu(()))",
    "t(3)[cpu(2).long()]",
    "t(2)[cpu(2) > 0]",
    "t(3).index_put((cpu(1).long(),), t(1))",
    "t(2).copy_(cpu(2))",
    "cpu(2).copy_(t(2))",
    "t(2).fill_(cpu(()))",
    "t(2).masked_fill(t(2) > 0, cpu(()))",
    "t(4).tensor_split(cpu(1).long())",
    "cpu(2).to(t(2)), cpu(2).type_as(t(2)), t(2).new_tensor([1])",
    "torch.tensor([t(), t()])",
    "torch.zeros_like(t(2)), torch.zeros_like(t(2), device='cpu')",
    "nn.utils.rnn.pack_padded_sequence(t(3, 1, 2), cpu(1).long())[:2]",
    "torch.rand(2, device=d, generator=torch.Generator(d))",
    "t(2).numpy(force=True), t(2).cpu().numpy(), t(2).tolist()",
]
DTYPES = [
    *(
        f"t(2).to(torch.{name}) * 2"
        for name in ("float64", "float16", "bfloat16", "complex64", "int8")
    ),
    "torch.from_numpy(np.ones(2)).to(d)",
    "torch.from_numpy(np.ones(2)).to(d, torch.float32)",
    "t(2).cpu().double()",
]
# `low` is in autocast's lower precision, since a matrix product made it.
UNDER_AUTOCAST = [
    f"cast(lambda: (lambda low: ({code}))(t(2, 2) @ t(2, 2)))"
    for code in (
        "low",
        "F.linear(t(2), t(2, 2))",
        "F.conv2d(grid, t(1, 2, 1, 1))",
        "torch.einsum('ij,jk', t(2, 2), t(2, 2))",
        "sdpa(grid, grid, grid)",
        "nn.LSTMCell(2, 2).to(d)(t(1, 2))",
        "lstm()[0]",
        "low.softmax(0), low.log_softmax(0)",
        "low.sum(), low.mean(), low.cumsum(0)",
        "low.exp(), low.log(), low ** 2, low.sin()",
        "low.norm()",
        "F.layer_norm(low, (2,))",
        "F.cross_entropy(low, at), F.mse_loss(low, t(2, 2))",
        "F.binary_cross_entropy_with_logits(low, t(2, 2))",
        "F.binary_cross_entropy(t(2).sigmoid(), t(2))",
        "low + t(2), low + cpu(()), low.relu()",
        "torch.addcmul(low, t(2), low), torch.cat([low, t(2, 2)])",
        "F.interpolate(low[None, None], scale_factor=2)",
    )
]
RUNTIME_PRELUDE = """
import copy, io, pickle
api = getattr(torch, d.type)
def within(context, code):
    with context:
        return code()
def reloaded(value, **options):
    torch.save(value, saved := io.BytesIO())
    return torch.load(io.BytesIO(saved.getvalue()), **options)
def leaves_the_cpus_stream(draw):
    before = torch.get_rng_state()
    draw()
    return torch.equal(before, torch.get_rng_state())
def grows_by(make):
    count = getattr(api, "memory_allocated", None) or api.current_allocated_memory
    before, kept = count(), make()
    return count() - before
def gradient_of(leaf, loss):
    loss(leaf.requires_grad_()).backward()
    return leaf.grad
class Boxes(torch.Tensor):
    pass
"""
MOVES = [
    "type(Boxes([1]).to(d)).__name__, Boxes([1]).to(d)",
    "nn.Parameter(cpu(2)).to(d).is_leaf, torch.tensor(1.0, device=d, requires_grad=True).is_leaf",
    "gradient_of(cpu(2), lambda leaf: leaf.to(d).sum())",
    "gradient_of(t(2), lambda leaf: leaf.cpu().sum())",
    "grid.to(d) is grid, grid.to(d, copy=True) is grid",
    "t(2).untyped_storage().device.type, t(2).untyped_storage().cpu().device.type",
    "repr(t(2)), t(2).type()",
    "copy.deepcopy(t(2)), pickle.loads(pickle.dumps(t(2)))",
    "reloaded(t(2)), reloaded(t(2), map_location='cpu'), reloaded(cpu(2), map_location=d)",
    "torch.from_dlpack(t(2))",
    "t(2, 2).to_sparse(), cpu(2, 2).to_sparse().to(d)",
    "torch.nested.nested_tensor([cpu(1, 2), cpu(2, 2)], layout=torch.jagged).to(d).values()",
    "within(d, lambda: (torch.ones(2), nn.Linear(2, 2).weight, torch.from_numpy(np.ones(2))))",
    "leaves_the_cpus_stream(lambda: torch.rand(2, device=d))",
    "leaves_the_cpus_stream(lambda: F.dropout(t(2)))",
]
RUNTIME = [
    "cpu(2).pin_memory().is_pinned(), cpu(2).pin_memory().clone().is_pinned(), t(2).is_pinned()",
    "t(2).pin_memory()",
    "torch.ones(2, device=d, pin_memory=True)",
    "t(2).to('cpu', non_blocking=True).is_pinned()",
    "grows_by(lambda: t(2**20)), grows_by(lambda: t(1)), grows_by(lambda: grid[0])",
    "api.get_rng_state()",
    "api.synchronize(), api.empty_cache()",
    "torch.ones(2, device=torch.device(d.type, 99))",
    "torch.accelerator.current_accelerator().type",
    "torch.cuda.is_available(), torch.backends.mps.is_available(), torch.backends.cudnn.is_available()",
    "torch.mps.empty_cache()",
    "torch.cuda.reset_peak_memory_stats()",
    "within(torch.cuda.stream(None), lambda: t(2))",
    "(lambda side: within(torch.cuda.stream(side), torch.cuda.current_stream) == side)(torch.cuda.Stream())",
    "cpu(2).record_stream(torch.cuda.current_stream())",
    "api.Event(enable_timing=True).elapsed_time(api.Event(enable_timing=True))",
    "torch.cuda.FloatTensor(2), torch.cuda.FloatStorage(2).device.type",
    "within(torch.cuda.graph(torch.cuda.CUDAGraph()), lambda: grid * 2)",
    "within(torch.cuda.graph(torch.cuda.CUDAGraph()), lambda: grid.sum().item())",
    "F.embedding(at + 5, t(3, 2)).cpu()",
    "F.cross_entropy(t(2, 3), at + 5).cpu()",
]
# Whether `view` works on a result depends on how the device's kernel lays it out.
LAYOUT_PRELUDE = """
def order(result):
    return "".join(map(str, sorted(range(result.dim()), key=lambda dim: -result.stride(dim))))
def last(*shape, **options):
    return t(*shape, **options).movedim(1, -1).contiguous().movedim(-1, 1)
def heads(dtype, width=64, **options):
    x = t(2, 16, 4, width, dtype=dtype).transpose(1, 2)
    return sdpa(x, x, x, **options)
"""
LAYOUTS = [
    f"order({code})"
    for code in (
        *(
            f"heads(torch.{dtype}{more})"
            for dtype in ("float32", "float16", "float64")
            for more in ("", ", 7", ", dropout_p=0.1", ", attn_mask=t(16, 16) > 0")
        ),
        *(
            f"sdpa(*[t(2, 4, 16, 64, dtype=torch.{dtype})] * 3{more})"
            for dtype in ("float32", "float16")
            for more in ("", ", dropout_p=0.1", ", attn_mask=t(16, 16) > 0")
        ),
        *(
            f"nn.{kind}(4, 5, batch_first={first}).to(d)(t(2, 3, 4))[0]"
            for kind in ("LSTM", "GRU", "RNN")
            for first in (True, False)
        ),
        *(
            f"nn.{layer}.to(d)(last(2, 4, *[6] * {dims}))"
            for dims in (1, 2, 3)
            for layer in (
                *(f"{kind}{dims}d(4, 8, 3)" for kind in ("Conv", "ConvTranspose")),
                f"Conv{dims}d(4, 4, 3, groups=4)",
                *(f"{kind}{dims}d(4)" for kind in ("BatchNorm", "InstanceNorm")),
                *(f"{kind}Pool{dims}d(2)" for kind in ("Max", "Avg", "AdaptiveAvg", "AdaptiveMax")),
                *(f"{kind}Pad{dims}d(1)" for kind in ("Reflection", "Replication", "Zero")),
                *("GroupNorm(2, 4)", "Upsample(8)", "Dropout()", "PReLU()", "Softmax(1)"),
            )
        ),
        "F.pixel_shuffle(last(2, 8, 3, 3), 2)",
        "F.pixel_unshuffle(last(2, 8, 4, 4), 2)",
        "F.interpolate(last(2, 4, 3, 3), 6, mode='bilinear')",
        "F.interpolate(last(2, 4, 3, 3), 6, mode='bicubic')",
        "F.interpolate(last(2, 3, 3, 3), 6)",
        "torch.fft.rfft2(t(2, 4, 6))",
        "torch.fft.fft(t(2, 4, 6), dim=1)",
        "torch.stft(t(2, 64), 16, return_complex=True)",
        "torch.linalg.svd(t(4, 4)).Vh",
        "t(3, 4).nonzero()",
        "t(3, 4).T.sort().values",
    )
]
# One rank is enough for a back end to refuse an argument.
COLLECTIVE_PRELUDE = """
import torch.distributed as dist
os.environ.update(NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
nccl, gloo, Op = None, dist.new_group(backend="gloo"), dist.ReduceOp
"""
COLLECTIVES = [
    f"dist.{call}, group={group})"
    for group in ("nccl", "gloo")
    for call in (
        *(
            f"{name}(t(2).to(torch.{dtype}){more}"
            for name, more in (("all_reduce", ""), ("broadcast", ", 0"))
            for dtype in ("bool", "int16", "uint8", "bfloat16", "complex64", "float8_e4m3fn")
        ),
        *(f"all_reduce(at, Op.{name}" for name in ("AVG", "BAND", "BOR", "PRODUCT", "MAX")),
        "all_reduce(t(2) > 0, Op.AVG",
        "all_reduce(t(2).cfloat(), Op.MAX",
        "all_reduce(at, dist._make_nccl_premul_sum(2.0)",
        "all_reduce(t(2).bfloat16(), dist._make_nccl_premul_sum(2.0)",
        "all_reduce(cpu(2)",
        "all_reduce(t(2, 3).T",
        "all_reduce(t(4)[::2]",
        "all_reduce(t(2).to_sparse()",
        "broadcast(t(2, 3).T, 0",
        "reduce(t(2, 3).T, 0",
        "all_gather([t(3, 2)], t(2, 3).T",
        "all_gather([t(2, 3).T], t(3, 2)",
        "all_gather([cpu(2)], t(2)",
        "all_gather([t(2).half()], t(2)",
        "all_gather_into_tensor(t(2), t(2)",
        "all_gather_into_tensor(t(2).half(), t(2)",
        "all_gather_into_tensor(t(3, 2), t(2, 3).T",
        "all_gather_object([None], t(2)",
        "gather(t(2), [t(2)]",
        "scatter(t(2), [t(2)]",
        "reduce_scatter(t(2), [t(2)]",
        "reduce_scatter_tensor(t(2), t(2)",
        "reduce_scatter_tensor(t(2).half(), t(2)",
        "all_to_all([t(2)], [t(2)]",
        "all_to_all_single(t(2), t(2)",
        "all_to_all_single(t(3, 2), t(2, 3).T",
        "monitored_barrier(timeout=None",
    )
]
ATTENTION_PRELUDE = """
from torch.nn.attention import SDPBackend, sdpa_kernel
def forced(kernel, dtype=torch.float16, width=64, keys=16, heads=4, value=None, **options):
    q, k = t(2, 4, 16, width, dtype=dtype).requires_grad_(), t(2, heads, keys, width, dtype=dtype)
    with sdpa_kernel(getattr(SDPBackend, kernel + "_ATTENTION")):
        result = sdpa(q, k, t(2, heads, keys, value or width, dtype=dtype), **options)
    result.sum().backward()
    return result
"""
ATTENTION = [
    f"forced({kernel!r}, {options})"
    for kernel in ("FLASH", "EFFICIENT", "CUDNN")
    for options in (
        *(f"torch.{dtype}" for dtype in ("float16", "bfloat16", "float32", "float64")),
        *(f"width={width}" for width in (7, 12, 128, 256, 264)),
        *("value=32", "keys=1", "dropout_p=0.1", "is_causal=True", "keys=32, is_causal=True"),
        *("attn_mask=t(16, 16) > 0", "attn_mask=t(16, 16).half()", "attn_mask=t(16, 16)"),
        *("heads=2, enable_gqa=True", "heads=1"),
    )
]
OPTIMIZER_PRELUDE = """
def stepped(kind, dtype=torch.float32, moved=d, **options):
    weight = nn.Parameter(t(2, 2, dtype=dtype))
    optimizer = getattr(torch.optim, kind)([weight], lr=0.1, **options)
    for place in (d, moved):
        weight.data = weight.data.to(place)
        weight.grad = torch.ones_like(weight)
        optimizer.step()
    return list(optimizer.state[weight].values())
"""
OPTIMIZERS = [
    f"stepped({kind!r}, {options})"
    for kind in ("Adam", "AdamW", "Adagrad", "RMSprop", "NAdam", "ASGD", "Adafactor", "SGD")
    for options in (
        *("", "fused=True", "capturable=True", "moved='cpu'"),
        *("torch.bfloat16, fused=True", "torch.complex64, fused=True"),
    )
]
# These need more memory than a small device has, or leave CUDA unusable.
TOO_DEAR = re.compile("32|batch|pairs|height|long-sequence|strided-dimensions")
PAIRS = {**limit_cases.CUDA_CASES, **limit_cases.MPS_CASES}
LIMITS = [code for name, pair in PAIRS.items() if not TOO_DEAR.search(name) for code in pair]
LARGE = [code for name, pair in PAIRS.items() if TOO_DEAR.search(name) for code in pair]
GROUPS = {
    "mixing": Group(PRELUDE, MAY_NOT_MIX + MAY_MIX),
    "dtypes": Group(PRELUDE, DTYPES),
    "autocast": Group(PRELUDE, UNDER_AUTOCAST),
    "moves": Group(PRELUDE + RUNTIME_PRELUDE, MOVES),
    "runtime": Group(PRELUDE + RUNTIME_PRELUDE, RUNTIME),
    "limits": Group(limit_cases.PRELUDE, LIMITS),
    "layouts": Group(PRELUDE + LAYOUT_PRELUDE, LAYOUTS),
    "optimizers": Group(PRELUDE + OPTIMIZER_PRELUDE, OPTIMIZERS),
}
CUDA_GROUPS = {
    "attention": Group(PRELUDE + ATTENTION_PRELUDE, ATTENTION),
    "collectives": Group(PRELUDE + COLLECTIVE_PRELUDE, COLLECTIVES),
}
LARGE_GROUP = Group(limit_cases.PRELUDE, LARGE)
