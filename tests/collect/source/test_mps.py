import pytest

from tests.collect.source.marked import expect, snippets
from torchdoctor.facts import TorchBuild
from torchdoctor.knowledge import mps_calls, mps_ops, table

FLOAT64 = snippets("""
    torch.zeros(3, dtype=torch.float64, device="mps")  # error

    x.to("mps", torch.double)  # error

    torch.tensor([1], dtype=float, device="mps")  # error

    x.double().to("mps")  # error

    accelerator = torch.accelerator.current_accelerator()
    torch.ones(3, dtype = float).to(accelerator)  # error

    torch.ones(3, dtype = float).to(accelerator)  # warning

    x.to("mps").double()  # error

    x.to("mps").type(torch.float64)  # error

    x = torch.DoubleTensor(3)  # error
    x.to("mps")

    device = "mps" if torch.backends.mps.is_available() else "cpu"
    x = torch.ones(3, dtype=torch.float64)  # error
    y = (x * 2).to(device)

    x.to(args.device, dtype=torch.float64)  # error

    table = np.linspace(0, 1, 8)  # error
    torch.from_numpy(table).to("mps")

    torch.tensor(np.array([0.5, 1]), device="mps")  # error

    torch.as_tensor(np.random.rand(3)).to(args.device)  # error

    nn.Linear(2, 2).double().to("mps")  # error

    torch.set_default_dtype(torch.float64)
    torch.zeros(3, device="mps")  # error

    class Net(nn.Module):
        def __init__(self):
            self.register_buffer("table", torch.from_numpy(np.zeros(3)))  # error
    Net().to("mps")

    class Net(nn.Module):
        def forward(self, x):
            return x.double().sum()  # error
    Net().to("mps")(batch)

    class Net(nn.Module):
        def forward(self, x):
            return x.double().sum()  # warning

    class Net(nn.Module):
        def __init__(self):
            self.register_buffer("table", torch.zeros(3, dtype=torch.float64))  # warning

    def f(x):
        return torch.zeros(3, dtype=torch.float64, device=x.device)  # warning

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.zeros(3, dtype=torch.float64, device=device)

    x = torch.zeros(3, dtype=torch.float64)
    x.float().to("mps")
    x.to("mps", torch.float32)
    x.to("mps", dtype=other.dtype)
    x.to(other)
    y.double()
    y.to("mps").cpu().double()
    torch.from_numpy(np.zeros(3, dtype=np.float32)).to("mps")
    torch.from_numpy(np.zeros(3, np.float32)).to("mps")
    torch.from_numpy(np.zeros(3).astype("float32")).to("mps")
    torch.tensor(np.zeros(3), dtype=torch.float32, device="mps")
    torch.tensor([0.5], device="mps")
    torch.Tensor(np.zeros(3)).to("mps")

    class Net(nn.Module):
        def forward(self, x):
            dtype = torch.float32 if x.device.type == "mps" else torch.float64
            if x.is_mps:
                y = x.cpu()
            else:
                y = x
            return x.to(dtype), y.double()

    class Net(nn.Module):
        def __init__(self):
            self.table = torch.zeros(3, dtype=torch.float64)
            self.register_buffer("other", self.table)
    Net().float().to("mps")

    model = load().to("mps")
    model.cpu()
    model.double()

    try:
        x.to("mps").double()
    except TypeError:
        pass
""")

OPS = snippets("""
    torch.linalg.eig(torch.ones(3, 3, device="mps"))  # error

    from torch.linalg import qr as decompose
    decompose(x.to("mps"))  # error

    x.to("mps").kthvalue(1)  # error

    pool = nn.MaxPool3d(2)  # error
    pool(x.to("mps"))

    net = nn.Sequential(
        nn.AvgPool3d(2),  # error
    ).to("mps")
    net(x)

    def f(x):
        return F.ctc_loss(x)  # warning

    os.environ["PYTORCH_ENABLE_MPS_FALLBACK"] = "1"
    torch.linalg.eig(x.to("mps"))  # note

    torch.linalg.eig(x.cpu())
    torch.linalg.eig(torch.ones(3, 3))
    torch.linalg.inv(x.to("mps"))
    np.linalg.eig(x)
    frame.mode()

    try:
        torch.linalg.eig(x.to("mps"))
    except NotImplementedError:
        pass
""")


@pytest.mark.parametrize("source", FLOAT64)
def test_float64(tmp_path, source):
    expect(tmp_path, source, "dtype-unsupported")


@pytest.mark.parametrize("source", OPS)
def test_missing_ops(tmp_path, source):
    expect(tmp_path, source, "op-unsupported")


def test_cuda_has_float64_and_every_op(tmp_path):
    expect(tmp_path, "torch.linalg.eig(x.to(args.device).double())", device="a100")


@pytest.mark.parametrize(
    ("source", "rule", "lacking", "having"),
    [
        ('F.max_pool3d(x.to("mps"), 2)', "op-unsupported", "2.8.0", "2.9.0"),
        ('x.to("mps", torch.bfloat16)', "dtype-unsupported", "2.2.2", "2.3.1"),
        ('torch.autocast("mps")', "autocast-unsupported", "2.4.1", "2.5.1"),
        ('nn.ConvTranspose3d(1, 1, 1)(x.to("mps"))', "op-limit", "2.7.1", "2.8.0"),
        ('F.grid_sample(x.to("mps"), g, padding_mode="border")', "op-limit", "2.7.1", "2.11.0"),
    ],
)
def test_the_release_decides(tmp_path, source, rule, lacking, having):
    expect(tmp_path, f"{source}  # error", rule, torch=lacking)
    expect(tmp_path, source, torch=having)


def test_an_undecided_test_of_the_version_is_a_guard(tmp_path):
    source = """
        if torch.__version__.split(".")[1] == "9":
            F.max_pool3d(x.to("mps"), 2)  # warning
    """
    expect(tmp_path, source, "op-unsupported")


def test_the_table_of_calls_agrees_with_the_table_of_ops():
    for minor in mps_ops.versions():
        build = TorchBuild(str(minor))
        named = filter(None, mps_calls.missing_calls(build).values())
        assert {mps_ops.status(op, build) for op in named} == {"-"}
    lengths = {len(marks) for _, marks in table("mps_calls")["calls"].values()}
    assert lengths == {len(mps_ops.versions())}


@pytest.mark.parametrize(
    ("setting", "severity"),
    [
        ('os.environ[\n    "NAME"\n] = str(1)', "note"),
        ('print("#"); os.environ.setdefault("NAME", "1")', "note"),
        ('os.environ.update({"NAME": "1"})', "note"),
        ('os.environ.update(NAME="1")', "note"),
        ('os.putenv("NAME", "1")', "note"),
        ('os.environ["NAME"] = "0"', "error"),
        ('"""Run it with NAME=1."""', "error"),
        ('os.environ.get("NAME", "1")', "error"),
    ],
)
def test_only_code_turns_the_fallback_on(tmp_path, setting, severity):
    setting = setting.replace("NAME", "PYTORCH_ENABLE_MPS_FALLBACK")
    expect(tmp_path, f'{setting}\ntorch.linalg.eig(x.to("mps"))  # {severity}', "op-unsupported")
