"""torch.cuda, torch.mps and torch.accelerator behave as the target's would."""

import json
import subprocess

import pytest

from tests.support.commands import command_trace, write_program
from tests.support.rehearsal import PYTHON, environment, judged, located, marked, needs_torch


def healthy(folder, source, device):
    trace = command_trace(write_program(folder, source), device)
    assert trace.failure is None
    report = judged(trace, device)
    assert located(report) == located(report, "warning") == []
    assert "optimizer" in trace.phases
    return trace


# Each line is one call. It prints how the call ended, by its line.
SWEEP = """
import json, re, warnings
warnings.simplefilter("ignore")
ended = {}
def attempt(call):
    line = call.__code__.co_firstlineno
    try:
        call()
        ended[line] = "works"
    except Exception as error:
        ended[line] = "needs it" if re.search(%r, str(error)) else repr(error)
def enter(made):
    if hasattr(made, "__enter__"):
        with made:
            pass
"""
# They need a library, a pointer or a file, or their class is C++'s own.
NOT_SWEPT = ("Storage", "MemPool", "Allocator", "GreenContext", "allocator", "_mem_pool", "Error")


def sweep(folder, kinds):
    """A program that makes every public call, and how each ends under the real torch."""
    from tools import device_calls_probe as probe

    known = json.loads(subprocess.check_output([PYTHON, probe.__file__]))["refuses"]
    names = [n for n in known if n.split(".")[1] in kinds and not any(w in n for w in NOT_SWEPT)]
    calls = [
        f"{name}({', '.join(map(repr, given))})" for name in names for given in probe.ARGUMENTS
    ]
    lines = [f"attempt(lambda: enter({call}))" for call in calls]
    source = SWEEP % f"{probe.NO_DEVICE.pattern}|compiled without CUDA" + "\n".join(lines)
    path = write_program(folder, source + "\nprint(json.dumps(ended))\ntrain()")
    ended = json.loads(subprocess.check_output([PYTHON, path], cwd=folder).splitlines()[-1])
    return path, {
        int(line): (call, how) for call, (line, how) in zip(calls, ended.items(), strict=True)
    }


@pytest.mark.slow
@pytest.mark.parametrize(("device", "lacked"), [("mps", "cuda"), ("a100", "mps")])
def test_a_call_is_a_finding_exactly_where_a_build_without_the_device_raises(
    tmp_path, device, lacked
):
    if getattr(environment().torch, lacked):
        pytest.skip(f"needs a build without {lacked}")
    path, real = sweep(tmp_path, [lacked])
    trace = command_trace(path, device)
    assert trace.failure is None
    found = {frame.line for request in trace.device_requests for frame in request.site}
    works = {call for line, (call, how) in real.items() if how == "works" and line in found}
    # Later trials of a function can be refused for their arguments first.
    first = {
        call.partition("(")[0]: line
        for line, (call, how) in reversed(real.items())
        if how == "needs it"
    }
    raises = {name for name, line in first.items() if line not in found}
    assert (works, raises) == (set(), set())
    assert {"works", "needs it"} <= {how for _, how in real.values()}


def test_the_finding_names_the_call_in_any_build(tmp_path):
    source = """
    torch.cuda.empty_cache(), torch.cuda.manual_seed_all(0), torch.cuda.max_memory_allocated()
    assert torch.version.cuda is None and not torch.backends.cuda.is_built()
    assert not torch.backends.cudnn.is_available() and not torch.cuda.is_initialized()
    torch.cuda.reset_peak_memory_stats()  # -> device-hardcoded
    torch.cuda.synchronize(torch.device(device))  # -> device-hardcoded
    start = torch.cuda.Event(enable_timing=True)  # -> device-hardcoded
    start.record(), start.synchronize()
    with torch.cuda.device(0):  # -> device-hardcoded
        train()
    torch.cuda.nvtx.range_push("step")  # -> device-hardcoded
    print(torch.cuda.memory_summary())  # -> device-hardcoded
    torch.mps.empty_cache(), torch.mps.synchronize(), torch.mps.set_rng_state(torch.mps.get_rng_state())
    torch.set_default_tensor_type("torch.cuda.FloatTensor")  # -> device-hardcoded
    torch.ones(2) + torch.ones(2, device="cpu")
    """
    path = write_program(tmp_path, source)
    trace = command_trace(path, "mps")
    report = judged(trace)
    assert trace.failure is None
    assert located(report) == marked(path)
    assert report.findings[0].message.startswith("torch.cuda.reset_peak_memory_stats needs cuda")


def test_streams_random_numbers_counters_and_the_build(tmp_path):
    source = """
    import io
    assert not torch.cuda.is_initialized()
    torch.manual_seed(3)
    assert not torch.cuda.is_initialized()
    assert torch.version.cuda and torch.backends.cuda.is_built()
    assert torch.backends.cudnn.is_available() and "sm_80" in torch.cuda.get_arch_list()
    with torch.backends.cudnn.flags(enabled=True):
        pass

    main, side = torch.cuda.current_stream(), torch.cuda.Stream(device="cuda:0", priority=-1)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(True)
    start.record(stream=main)
    for batch in DataLoader(torch.ones(2, 2), pin_memory=True):
        assert batch.is_pinned() and not batch.clone().is_pinned()
        with torch.cuda.stream(stream=side):
            assert torch.cuda.current_stream() == side != main
            batch = batch.cuda(non_blocking=True)
        main.wait_stream(stream=side), batch.record_stream(main)
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    end.record()
    assert start.elapsed_time(end_event=end) > 0
    with torch.cuda.device(device=1):
        assert torch.ones(1).cuda().device == torch.cuda.current_stream().device == torch.device(1)
    assert torch.cuda.current_device() == 0 and torch.cuda.can_device_access_peer(0, 1)

    host, gpu = torch.get_rng_state(), torch.cuda.get_rng_state()
    noise = torch.randn(8, device="cuda")
    assert torch.equal(torch.get_rng_state(), host)
    assert not torch.equal(torch.randn(8, device="cuda"), noise)
    torch.cuda.set_rng_state(gpu)
    assert torch.equal(torch.randn(8, device="cuda"), noise)
    torch.cuda.set_rng_state(torch.zeros(16, dtype=torch.uint8))  # as a real GPU saves it
    torch.cuda.manual_seed(41)
    assert (torch.cuda.initial_seed(), torch.initial_seed()) == (41, 3)

    saved = io.BytesIO()
    torch.save(noise, saved)
    moved = torch.load(io.BytesIO(saved.getvalue()), map_location=lambda s, _: s.cuda(1))
    assert moved.device == torch.device("cuda:1") and torch.equal(moved.cpu(), noise.cpu())
    assert torch.tensor(1.5, device="cuda", requires_grad=True).is_leaf

    graph, total = torch.cuda.CUDAGraph(), torch.zeros(8, device="cuda")
    with torch.cuda.graph(graph):
        total += (noise * 2).view(8)
    assert not total.any()
    noise.fill_(1), graph.replay(), graph.replay()
    assert total.tolist() == [4] * 8

    torch.cuda.memory_summary(), torch.cuda.profiler.start(), torch.cuda.nvtx.range_push("a")
    if torch.__version__ >= "2.2":
        before = torch.cuda.memory_allocated()
        sample = torch.empty(2**20, device="cuda")
        assert torch.cuda.memory_allocated() - before == 2**22
        del sample
        assert torch.cuda.memory_allocated() == before < torch.cuda.max_memory_allocated()
        free, whole = torch.cuda.mem_get_info()
        assert whole - free == torch.cuda.memory_reserved() > 2**22
        torch.cuda.empty_cache(), torch.cuda.reset_peak_memory_stats()
        assert torch.cuda.max_memory_allocated() == before and torch.cuda.memory_reserved() < whole - free
    if hasattr(torch, "accelerator"):
        with torch.Stream() as other:
            assert torch.accelerator.current_stream() == other and isinstance(side, torch.Stream)
        torch.accelerator.synchronize()
    train()
    """
    healthy(tmp_path, source, "2xa100")


def test_default_devices_and_legacy_types(tmp_path):
    source = """
    import numpy as np
    from torch.autograd import Variable
    x = Variable(torch.cuda.FloatTensor(np.ones((2, 2))), requires_grad=True)
    assert x.is_cuda and x.is_leaf and x.data.new(3).is_cuda and x.new([1]).is_cuda
    assert isinstance(x, torch.cuda.FloatTensor) and not isinstance(x, torch.FloatTensor)
    assert isinstance(x.type(torch.FloatTensor), torch.FloatTensor) and not torch.Tensor(2).is_cuda
    assert torch.cuda.FloatTensor(x).is_cuda and torch.cuda.LongTensor(size=(2,)).is_cuda
    torch.cuda.FloatTensor(torch.ones(2))  # -> device-mismatch
    torch.FloatTensor(x)  # -> device-mismatch

    torch.set_default_tensor_type(t=torch.cuda.FloatTensor)
    array = np.ones(2, "float32")
    for made in (torch.Tensor(array), torch.Tensor(2, 2), torch.tensor(array), torch.normal(0, 1, (2,))):
        assert made.is_cuda and made.cpu().type(torch.Tensor).is_cuda
    for kept in (torch.from_numpy(array), torch.FloatTensor(2), torch.Tensor(torch.FloatTensor(2))):
        assert not kept.is_cuda and not torch.as_tensor(kept).is_cuda
    assert nn.Linear(2, 2).weight.is_cuda and copy.deepcopy(nn.LSTM(2, 2)).bias_hh_l0.is_cuda
    list(DataLoader(range(4), shuffle=True, generator=torch.Generator("cuda")))
    list(DataLoader(range(4), shuffle=True))  # -> device-mismatch
    torch.set_default_tensor_type("torch.FloatTensor")
    assert not torch.Tensor(2).is_cuda

    torch.set_default_device("cuda")
    assert torch.as_tensor(torch.from_numpy(array)).is_cuda and not torch.Tensor(2).is_cuda
    assert torch.sparse_coo_tensor([[0]], [1.0], (2,)).is_cuda
    assert nn.Linear(2, 2).weight.is_cuda and not torch.ones(2, device="cpu").is_cuda
    train()
    """
    path = write_program(tmp_path, source)
    trace = command_trace(path, "a100")
    assert trace.failure is None
    assert located(judged(trace, "a100")) == marked(path)


@needs_torch("2.6")
def test_subclasses_wrappers_and_tracers(tmp_path):
    source = """
    import io
    from torch.nn.attention.flex_attention import flex_attention
    x = torch.ones(2, 2, device=device)
    class Boxes(torch.Tensor):
        pass
    boxes = Boxes([1, 2]).to(device)
    assert type(boxes) is type(boxes.cpu()) is type(boxes + x) is Boxes and boxes.is_cuda
    class Packed(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl
        def __new__(cls, codes):
            packed = cls._make_wrapper_subclass(cls, codes.shape, device=codes.device)
            packed.codes = codes
            return packed
        @classmethod
        def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
            return cls(op(args[0].codes, *args[1:], **kwargs))
    packed = Packed(torch.ones(2)).to(device)
    assert packed.is_cuda and packed.codes.is_cuda and packed.neg().codes.is_cuda
    rows = torch.nested.nested_tensor([torch.ones(n, 2) for n in (1, 2)], layout=torch.jagged).cuda()
    assert rows.is_cuda and rows.offsets().is_cuda and (rows * 2).values().is_cuda
    nn.Linear(2, 2).cuda()(rows).values().sum().backward()

    class Net(nn.Linear):
        def forward(self, x):
            return super().forward(x) + torch.ones(2, device=x.device)
    net = Net(2, 2).to(device)
    compiled = torch.compile(model=net)
    assert compiled._orig_mod is net and "_orig_mod.bias" in compiled.state_dict()
    saved = io.BytesIO()
    torch.jit.save(torch.jit.trace(func=net, example_inputs=x), saved)
    for twin in (compiled, torch.jit.load(io.BytesIO(saved.getvalue())), torch.export.export(net, (x,)).module()):
        torch.testing.assert_close(twin(x), net(x))
    assert torch.cond(x.sum() > 0, torch.neg, torch.abs, (x,)).tolist() == [[-1, -1]] * 2

    q = torch.randn(1, 1, 16, 16, device=device)
    assert flex_attention(q, q, q).is_cuda
    assert not torch.equal(*(F.scaled_dot_product_attention(q, q, q, dropout_p=0.5) for _ in "ab"))
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert (nn.Linear(2, 2)(x.cpu()).dtype, net(x).dtype) == (torch.bfloat16, torch.float32)
    train()
    """
    healthy(tmp_path, source, "a100")


def test_what_only_a_gpu_refuses(tmp_path):
    source = """
    x = torch.ones(2, device=device, requires_grad=True)
    torch.stack([x.sum(), x.sum() + torch.tensor(0.0)])
    torch.stack([x.sum(), torch.tensor(0.0)])  # -> device-mismatch
    torch.ones(2).record_stream(torch.cuda.current_stream())  # -> device-mismatch
    class Through(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, forgets):
            ctx.forgets = forgets
            return x.clone()
        @staticmethod
        def backward(ctx, grad):
            if ctx.forgets:
                return torch.from_numpy(grad.cpu().numpy()[...]), None  # -> device-mismatch
            return (grad.cpu() * 2).to(grad.device), None
    for forgets in (False, True):
        Through.apply(x, forgets).sum().backward()
    Through.apply(x.sum(), True).backward()
    """
    path = write_program(tmp_path, source)
    trace = command_trace(path, "a100")
    assert (trace.failure, len(trace.mismatches)) == (None, 3)
    assert located(judged(trace, "a100")) == marked(path)


def test_a_program_that_tries_the_device_sees_the_error(tmp_path):
    source = """
    try:
        torch.cuda.current_device()
        chosen = "cuda"
    except Exception:
        chosen = "mps"
    try:
        wide = torch.ones(1, device=chosen).double().dtype
    except TypeError:
        wide = torch.float32
    try:
        legacy = torch.cuda.FloatTensor(2)
    except TypeError:
        legacy = None
    assert (chosen, wide, legacy) == ("mps", torch.float32, None)
    try:
        torch.ones(1).cuda()  # -> device-hardcoded
    except ValueError:
        pass
    try:
        torch.ones(1).cuda()  # -> device-hardcoded
    except Exception:
        sys.exit(1)
    train()
    """
    path = write_program(tmp_path, source)
    trace = command_trace(path, "mps")
    assert trace.failure is None
    assert located(judged(trace)) == marked(path)
