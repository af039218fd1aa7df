"""One process holds every case, each on a virtual GPU of its own."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from tests.agent.memory.support import MIB, by_gpu, model_trace, program_trace
from tests.support.cli import write_model
from tests.support.commands import write_program
from tests.support.rehearsal import environment, judged, located, needs_torch

pytestmark = needs_torch("2.3")

# By name: the code, and the most MiB that CUDA would hold. q takes 1/16 MiB, and its scores 2.
# Fused attention holds q, k, v and its output, and their gradients.
CASES = {
    "fused attention": ("attend(qkv())", 8 / 16),
    "fused attention with dropout": ("attend(qkv(), dropout_p=0.5)", 8 / 16),
    "fused attention in half precision": (
        "attend(qkv(dtype=torch.bfloat16), dropout_p=0.5)",
        8 / 32,
    ),
    "fused attention that the CPU cannot fuse": (
        "attend([*qkv()[:2], *qkv(width=16)[:1]])",
        12 / 16,
    ),
    "a back end that the CPU lacks": (
        "with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION): attend(qkv())",
        8 / 16,
    ),
    "dropout's mask": ("kept = F.dropout(ones(2**20, requires_grad=True))", 4 + 4 + 1),
    "a product in half precision": ("x = ones(512, 1024).half(); y = x @ x.t()", 2 + 1),
    "autocast's one copy of a weight": (
        "layer = nn.Linear(1024, 1024, bias=False).cuda(); x = ones(1, 1024)\n"
        "    with torch.autocast('cuda'): outputs = [layer(x) for _ in range(10)]",
        4 + 2,
    ),
    "a tensor that out= resizes": ("torch.ones(2**20, out=ones(0))", 4),
}
UNFUSED = {
    "float64": "attend(qkv(dtype=torch.float64))",
    "an odd head size": "attend(qkv(width=7))",
    "the math back end": "with sdpa_kernel(SDPBackend.MATH): attend(qkv())",
}
RMS_NORM = "if hasattr(F, 'rms_norm'): y = F.rms_norm(ones(1024, 1024, requires_grad=True), [1024]); y.backward(ones(1024, 1024))"
PROGRAM = """
from torch.nn.attention import SDPBackend, sdpa_kernel
def ones(*shape, **options): return torch.ones(*shape, device="cuda", **options)
def qkv(width=8, **options): return [ones(1, 256, 8, width, **options).transpose(1, 2).requires_grad_() for _ in range(3)]
def attend(tensors, **options):
    output = F.scaled_dot_product_attention(*tensors, **options)
    output.backward(torch.ones_like(output))
def training():
    model = nn.Linear(1024, 1024, bias=False).cuda()
    average, optimizer = copy.deepcopy(model), torch.optim.AdamW(model.parameters())
    for _ in range(2):
        model(ones(4, 1024)).sum().backward(), optimizer.step(), optimizer.zero_grad()
def gradients_stay_right():
    torch.manual_seed(0)
    given = [torch.randn(1, 2, 4, width) for width in (8, 8, 16)]
    found = []
    for place in ("cpu", "cuda"):
        q, k, v = leaves = [t.clone().to(place).requires_grad_() for t in given]
        F.scaled_dot_product_attention(q, k, v, is_causal=True).square().sum().backward()
        found.append([t.grad.cpu() for t in leaves])
    assert all(map(torch.allclose, *found))
def many_steps():
    data = ones(1000)
    for at in range(300): data[at : at + 2] * 2
"""
BODIES = [code for code, _ in CASES.values()] + list(UNFUSED.values())
BODIES += [RMS_NORM, "gradients_stay_right(); many_steps()", "training()"]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    source = PROGRAM + "".join(
        f"def case():\n    {code}\nwith torch.cuda.device({gpu}): case()\n"
        for gpu, code in enumerate(BODIES)
    )
    path = write_program(tmp_path_factory.mktemp("counting"), source)
    return program_trace(path, f"{len(BODIES)}xa100", steps=100)


@pytest.mark.parametrize("name", CASES)
def test_it_counts_what_cuda_holds(trace, name):
    code, expected = CASES[name]
    assert by_gpu(trace)[BODIES.index(code)].peak / MIB == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("name", UNFUSED)
def test_attention_that_cuda_cannot_fuse_holds_its_scores(trace, name):
    assert by_gpu(trace)[BODIES.index(UNFUSED[name])].peak > 3 * 2 * MIB


@needs_torch("2.9")
def test_rms_norm_keeps_its_input_alone(trace):
    assert by_gpu(trace)[BODIES.index(RMS_NORM)].peak == 4 * 4 * MIB  # with their gradients


def test_the_peak_is_split_by_role(trace):
    parts = by_gpu(trace)[len(BODIES) - 1].parts
    # Two copies of the weights. AdamW has two moments, and its foreach step one temporary.
    assert parts == dict(weights=8 * MIB, gradients=4 * MIB, optimizer=12 * MIB, activations=0)
    assert trace.peak_memory_bytes == max(use.peak for use in trace.memory)


def test_the_record_does_not_grow_with_the_steps(trace):
    assert 0 < sum(op.base == "slice" for op in trace.ops) < 100


def test_a_model_is_counted_as_in_its_second_step_and_without_refused_guesses(tmp_path):
    source = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.refusals = nn.Linear(512, 512, bias=False), 1
        def forward(self, x):
            if self.refusals:
                self.refusals -= 1
                ballast = x.new_empty(2**26)
                raise RuntimeError("not these")
            q = self.layer(x).sum().expand(1, 4, 512, 8).contiguous()
            return F.scaled_dot_product_attention(q, q, q)
    """
    trace = model_trace(write_model(tmp_path, source), "mps")
    (use,) = trace.memory
    assert "sympy" not in trace.imported or environment().torch.minor < Version("2.13")
    assert (use.weights, use.optimizer) == (MIB, 2 * MIB)
    assert 3 * 4 * MIB <= use.activations < 32 * MIB  # MPS trains attention unfused
    assert not located(judged(trace, "mps", "2.5.1"))  # whose softmax has other parts


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=1), st.integers(0, 40))
def test_the_kept_moments_give_the_peak_at_any_batch(moments, quarters):
    from torchdoctor.agent.virtual.memory.replay import hull

    def peak(pairs):
        return max(4 * fixed + quarters * scaling for fixed, scaling in pairs)

    assert peak(hull(moments)) == peak(moments)


CAUGHT = """
import gc, weakref
gc.disable()
x = torch.ones(2**20, device="cuda")
def outlives_its_frame(attempt):
    held = x + 1
    try:
        attempt()
    except Exception:
        return weakref.ref(held)
    return weakref.ref(held)
for attempt in [
    torch.xpu.current_device,
    torch.mps.empty_cache,
    lambda: torch.ones(1, device="cuda:5"),
    lambda: x + torch.ones(2**20),
    lambda: x.numpy(),
    lambda: x[:4].long().view(2, 2).mm(x[:4].long().view(2, 2)),
    lambda: x.new_empty(2**34),
    lambda: ~x[:4],
    lambda: x.unique(),
]:
    outlives_its_frame(attempt)  # an import, the first time, can make cycles of its own
    assert outlives_its_frame(attempt)() is None, attempt
train()
"""


@pytest.mark.parametrize("shapes_only", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_error_that_is_caught_keeps_no_tensor_of_its_callers(tmp_path, shapes_only):
    trace = program_trace(write_program(tmp_path, CAUGHT), "a100", shapes_only=shapes_only)
    assert trace.steps == 1
