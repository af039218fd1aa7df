"""Defaults and assertions, within one file."""

import pytest

from tests.collect.source.marked import expect, snippets

DEFAULTS = snippets("""
    parser.add_argument("-d", "--device", default="cuda:0")  # warning
    args = parser.parse_args()
    model.to(args.device)

    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    model.to(args.device if torch.cuda.is_available() else "cpu")

    parser.add_argument("--device", default="cuda")
    args, _ = parser.parse_known_args()
    if args.device.startswith("cuda") and not torch.cuda.is_available():
        args.device = "cpu"
    model.to(args.device)

    parser.add_argument("--device", default="cuda")
    model.to(parser.parse_args(["--device", "cpu"]).device)

    parser.add_argument("--device")
    options = vars(parser.parse_args())
    model.to(options["device"] or "cuda")  # warning

    parser.add_argument("--no-cuda", action="store_true")
    args = parser.parse_args()
    if not args.no_cuda:
        model.cuda()  # warning

    parser.add_argument("--no-cuda", action="store_true")
    args = parser.parse_args()
    args.cuda = not args.no_cuda and torch.cuda.is_available()
    if args.cuda:
        model.cuda()

    parser.add_argument("--no-cuda", dest="cuda", action="store_false")
    args = parser.parse_args()
    model.to("cuda" if args.cuda else "cpu")  # warning

    parser.add_argument("--cuda", action="store_true")
    parser.set_defaults(cuda=True)
    if parser.parse_args().cuda:
        model.cuda()  # warning

    parser.add_argument("--gpu", type=int, default="0")
    if parser.parse_args().gpu >= 0:
        model.cuda()  # warning

    parser.add_argument("--gpu", type=int, default=-1)
    parser.add_argument("--distributed", action="store_true")
    parser.add_argument("--backend", default="nccl")
    args = parser.parse_args()
    if args.gpu >= 0:
        model.cuda()
    if args.distributed:
        torch.cuda.set_device(args.rank)
        torch.distributed.init_process_group(args.backend)

    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--do-train", action="store_true")
    args = parser.parse_args()
    if args.profile:
        torch.cuda.synchronize()  # warning
    if args.do_train:
        model.cuda()  # error

    parser.add_argument("--world-size")
    args = parser.parse_args()
    if args.world_size is None:
        parser.error("give it")
    model.cuda()  # error

    parser.add_argument("--gpus", type=int, nargs="+", default=[0])
    if len(parser.parse_args().gpus) > 0:
        model.cuda()  # warning

    USE_CUDA = True
    model.to("cuda" if USE_CUDA else "cpu")  # warning

    import click
    @click.command()
    @click.option("--gpu/--no-gpu", default=True)
    @click.option("--where", default="cuda")  # warning
    def main(gpu, where):
        model.to(where)
        if gpu:
            x.cuda()  # warning
    main()

    import typer
    @app.command()
    def train(device: str = typer.Option("cuda", "--device")):  # warning
        model.to(device)

    import fire
    def train(device="cuda"):  # warning
        model.to(device)
    fire.Fire(train)

    from absl import app, flags
    FLAGS = flags.FLAGS
    flags.DEFINE_string("device", "cuda", "")  # warning
    def main(_):
        model.to(FLAGS.device)
    app.run(main)

    import tyro
    @dataclass
    class Args:
        device: str = "cuda"  # warning
        cuda: bool = True
    args = tyro.cli(Args)
    model.to(args.device)
    x.to("cuda" if torch.cuda.is_available() and args.cuda else "cpu")

    from dataclasses import dataclass, field
    @dataclass
    class Inner:
        device: str = field(default="cuda")  # error
    @dataclass
    class Outer:
        inner: Inner = field(default_factory=Inner)
    model.to(Outer().inner.device)

    @dataclass
    class Config:
        device: str = "cuda"
        def place(self, x):
            return x.to(self.device)
    model.to(Config(device="cpu").device)

    @dataclass
    class Config:
        device: str = "cuda"
        def __post_init__(self):
            if not torch.cuda.is_available():
                self.device = "cpu"
    model.to(Config().device)

    from pydantic_settings import BaseSettings
    class Settings(BaseSettings):
        device: str = "cuda"  # warning
    model.to(Settings().device)

    from transformers import HfArgumentParser
    @dataclass
    class Mine:
        where: str = "cuda"  # warning
    mine, theirs = HfArgumentParser((Mine, Theirs)).parse_args_into_dataclasses()
    model.to(mine.where)

    model.to(os.environ.get("DEVICE", "cuda"))  # warning
    x.to(os.getenv("DEVICE") or "cpu")

    if int(os.environ.get("RANK", -1)) != -1 or "WORLD_SIZE" in os.environ:
        torch.distributed.init_process_group("nccl")

    def gather(x):
        if torch.distributed.is_initialized():
            return x.cuda()
    gather(x)

    def gather(x):
        if torch.distributed.is_initialized():
            return x.cuda()  # warning
    torch.distributed.init_process_group("gloo")
    gather(x)

    config = {"train": {"device": "cuda"}}  # error
    model.to(config["train"]["device"])

    config = dict(device="cuda")  # warning
    config.update(given)
    model.to(config.get("device"))

    config = {"device": "cuda"}
    if not torch.cuda.is_available():
        config["device"] = "cpu"
    torch.zeros(1, **config)

    kind = "cuda" if torch.cuda.is_available() else "cpu"
    torch.distributed.init_process_group({"cuda": "nccl", "cpu": "gloo"}[kind])

    device = "cuda"  # warning
    exec(open("settings.py").read())
    x.to(device)

    class Settings:
        def __init__(self, given):
            self.device = "cuda"  # warning
            self.__dict__.update(given)
    x.to(Settings(given).device)

    model.to(sys.argv[1] if len(sys.argv) > 1 else "cuda")  # warning

    options = {"device": "cuda"} if torch.cuda.is_available() else others()
    torch.zeros(1, **options).to(options["device"]).to(options.device)

    class Net(nn.Module):
        def forward(self, x):
            return x.cuda()  # error
        def timed(self):
            torch.cuda.synchronize()  # warning
    def main():
        fit(Net())
    main()

    def old(x):
        return x.cuda()  # warning
    def listed(x):
        return x.cuda()  # error
    STEPS = {"a": listed}
    if __name__ == "__main__":
        pass
""")

REFUSALS = snippets("""
    assert torch.cuda.is_available(), "needs a GPU"  # error
    def f(x):
        return x.cuda()

    if torch.cuda.device_count() == 0:  # error
        raise RuntimeError
    model.cuda()

    def stop():
        sys.exit(1)
    def insist():
        if not torch.cuda.is_available():  # error
            stop()
    if __name__ == "__main__":
        insist()
        model.cuda()

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    assert device.type == "cuda"  # error

    parser.add_argument("--cpu", action="store_true")
    args = parser.parse_args()
    if not args.cpu and not torch.cuda.is_available():  # warning
        raise SystemExit

    if args.compile:
        assert torch.cuda.is_available()
    if args.fast and not torch.cuda.is_available():
        raise ValueError
    assert torch.cuda.is_available() or torch.backends.mps.is_available()

    try:
        assert torch.cuda.is_available()
    except AssertionError:
        pass

    import pytest
    if not torch.cuda.is_available():
        pytest.skip(allow_module_level=True)

    def kernel(x):
        assert x.is_cuda
""")


@pytest.mark.parametrize("source", [*DEFAULTS, *REFUSALS])
def test_on_a_mac_and_on_a_gpu(tmp_path, source):
    expect(tmp_path, source, "device-hardcoded")
    expect(tmp_path, source.replace("# error", "").replace("# warning", ""), device="a100")


def test_a_count_of_gpus(tmp_path):
    source = "assert torch.cuda.device_count() >= 2"
    expect(tmp_path, f"{source}  # error", "device-ordinal", device="a100")
    expect(tmp_path, source, device="2xa100")


def test_a_default_does_not_hide_what_the_chosen_device_refuses(tmp_path):
    source = """
        parser.add_argument("--device", default="cpu")
        x.double().to(parser.parse_args().device)  # error
    """
    expect(tmp_path, source, "dtype-unsupported")


@pytest.mark.parametrize(
    "test",
    [
        'torch.__version__ >= "2.7"',
        "torch.__version__ >= (2, 7)",
        'version.parse(torch.__version__) > version.parse("2.6.9")',
        'is_torch_greater_or_equal("2.7", accept_dev=True)',
        'not is_torch_version("<", "2.7")',
        "_TORCH_GREATER_EQUAL_2_7",
    ],
)
def test_a_test_of_torch_s_version_is_decided(tmp_path, test):
    source = f"stream = torch.Stream() if {test} else torch.cuda.Stream()"
    expect(tmp_path, source, torch="2.10.0")
    expect(tmp_path, f"{source}  # error", "device-hardcoded", torch="2.6.0")
