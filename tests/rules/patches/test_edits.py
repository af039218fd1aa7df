import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchdoctor.facts import Finding, Fix, Location, Related
from torchdoctor.repair.editing.context import Sources, patches_for
from torchdoctor.repair.editing.edits import Edit, Overlap, edited, lines_of
from torchdoctor.repair.mend import _diff
from torchdoctor.repair.search import Draft
from torchdoctor.rules.builtin import RULES

PATCHERS = {rule.id: rule.patcher for rule in RULES}
FLOAT64 = dict(dtype="float64", limit="float64")


def proposals(path, rule, evidence):
    """For a file whose lines are marked `# here`, or `# see: ROLE`."""
    lines = list(enumerate(lines_of(path.read_bytes().decode("latin-1")), 1))
    [line] = [number for number, text in lines if "# here" in text]
    related = [
        Related(str(path), n, "", t.partition("# see: ")[2].strip())
        for n, t in lines
        if "# see: " in t
    ]
    finding = Finding(
        rule,
        "error",
        "observed",
        "",
        Location(str(path), line),
        tuple(related),
        evidence,
        (Fix("advice", ""),),
    )
    sources = Sources()
    return sources, list(patches_for(finding, PATCHERS[rule], sources))


def texts(tmp_path, source, rule, **evidence):
    (path := tmp_path / "model.py").write_text(source)
    sources, patches = proposals(path, rule, evidence)
    found = [Draft(sources, patch.edits).texts[str(path.resolve())] for patch in patches]
    for text in found:
        compile(text, "model.py", "exec")
    return found


@pytest.mark.parametrize(
    ("rule", "evidence", "source", "expected"),
    [
        (
            "dtype-unsupported",
            FLOAT64,
            "import torch as T\nx = T.from_numpy(a)  # here",
            "T.from_numpy(a).float()",
        ),
        (
            "dtype-unsupported",
            FLOAT64,
            "import torch\nx = torch.tensor(a,\n  device=d,)  # here",
            "device=d, dtype=torch.float32,)",
        ),
        (
            "dtype-unsupported",
            FLOAT64,
            "import numpy as np\nx = a.astype(np.double)  # here",
            "np.float32",
        ),
        (
            "dtype-unsupported",
            FLOAT64,
            "b = [v.to(d) for v in b]  # here",
            "(v.float() if v.dtype == torch.float64 else v).to(d)",
        ),
        ("numpy-on-device", {}, "y = (a + b).numpy()  # here", "(a + b).cpu().numpy()"),
        (
            "numpy-on-device",
            {},
            "import numpy as np\ny = np.mean(a - b)  # here",
            "np.mean((a - b).detach().cpu())",
        ),
        (
            "device-hardcoded",
            dict(device="cuda"),
            "def forward(self, x):\n  m = m.cuda(non_blocking=True)  # here",
            "m.to(x.device, non_blocking=True)",
        ),
        (
            "device-hardcoded",
            dict(device="cuda:0"),
            "import torch\ndevice = torch.device('cuda:0')  # here",
            'torch.device("cuda:0" if torch.cuda.is_available() else "mps" if',
        ),
        (
            "device-hardcoded",
            dict(device="cuda"),
            "import torch\nD = 'cuda'\nx = x.to(D)  # here",
            'D = "cuda" if torch.cuda',
        ),
        (
            "device-hardcoded",
            dict(device="cuda"),
            '"""Doc."""\nnet.cuda()  # here',
            '"""Doc."""\nimport torch\n\nDEVICE = "cuda" if',
        ),
        (
            "device-ordinal",
            dict(device="cuda:1", gpus=1),
            "import torch\ndev = 'cuda:1'\nx.to(dev)  # here",
            'device_count() > 1 else "cuda:0"',
        ),
        (
            "device-mismatch",
            dict(held_as="container", tensor="a"),
            "from torch import nn\nself.a = {'b': c}  # here",
            "nn.ModuleDict({'b': c})",
        ),
        (
            "device-mismatch",
            dict(held_as="attribute", tensor="a"),
            "def __init__(self):\n  self.a: T = (1,\n 2)  # here",
            'self.register_buffer("a", (1,\n 2), persistent=False)',
        ),
        (
            "device-mismatch",
            dict(argument="lengths", call="_pack_padded_sequence"),
            "pack_padded_sequence(x, n)  # here",
            "(x, n.cpu())",
        ),
        (
            "op-unsupported",
            dict(call="linalg_eig"),
            "import torch\na, b = torch.linalg.eig(m)  # here",
            "(part.to(m.device) for part in torch.linalg.eig(m.cpu()))",
        ),
        (
            "op-unsupported",
            dict(call="tril_indices"),
            "import torch\ni = torch.tril_indices(n, n, device=d)  # here",
            'device="cpu").to(d)',
        ),
        (
            "wrapper-hides-attribute",
            dict(name="loss"),
            "if hasattr(m, 'loss'):  # here\n  m.loss()  # see: used",
            'getattr(m, "module", m).loss()',
        ),
        (
            "worker-unpicklable",
            dict(what="<lambda>"),
            "def f(n):\n  L(collate_fn=lambda b: g(b, n))  # here",
            "def _collate_fn(b, n):\n    return g(b, n)".replace("    ", "  "),
        ),
        (
            "main-guard-missing",
            {},
            "N = 2\ndef f():\n  return N\ns = '''a\nb'''\nf()  # here",
            "N\nif __name__ == \"__main__\":\n  s = '''a\nb'''\n  f()",
        ),
    ],
)
def test_the_first_guess(tmp_path, rule, evidence, source, expected):
    assert expected in texts(tmp_path, source, rule, **evidence)[0]


def test_a_tensor_that_is_trained_is_not_made_a_buffer_or_moved(tmp_path):
    source = "def __init__(self, device):\n  self.a = make(requires_grad=True)  # here"
    assert not texts(
        tmp_path, source, "device-mismatch", held_as="attribute", tensor="a", found="cpu"
    )


def test_a_data_set_stays_on_the_cpu(tmp_path):
    source = "import torch\ndevice = 1\nrows = torch.randn(9)  # here\nfor x in DataLoader(rows):\n  net(x)  # see: used"
    [patched] = texts(tmp_path, source, "device-mismatch", found="cpu")
    assert "randn(9)" in patched and "net(x.to(device))" in patched


@pytest.mark.parametrize("folder", ["lib/site-packages/thop", "dist-packages", ".cache/hub"])
def test_installed_code_is_never_patched_even_through_a_link(tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    (installed := tmp_path / folder / "a.py").write_text("x.double()  # here\n")
    (link := tmp_path / "a.py").symlink_to(installed)
    assert not proposals(installed, "dtype-unsupported", FLOAT64)[1]
    assert not proposals(link, "dtype-unsupported", FLOAT64)[1]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("ending", ["", "\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_every_other_byte_is_kept(tmp_path, monkeypatch, newline, ending, encoding):
    def written(cast):
        text = f"# coding: {encoding.removesuffix('-sig')}\n\x0c\nif a:  # café\n\tb = 'é', x.{cast}( )  # here{ending}"
        return text.replace("\n", newline).encode(encoding)

    (path := tmp_path / "my model.py").write_bytes(written("double"))
    sources, [patch] = proposals(path, "dtype-unsupported", FLOAT64)
    assert list(Draft(sources, patch.edits).files.values()) == [written("float")]
    if shutil.which("git") and encoding != "latin-1":
        monkeypatch.chdir(tmp_path)
        subprocess.run(["git", "apply"], input=_diff(sources, patch.edits).encode(), check=True)
        assert path.read_bytes() == written("float")


@given(st.lists(st.sampled_from(["", "a", "bb"]), min_size=1, max_size=8), st.data())
def test_each_line_knows_where_it_came_from(words, data):
    lines = [f"{number}:{word}\n" for number, word in enumerate(words, 1)]
    starts = [len("".join(lines[:at])) for at in range(len(lines))]
    places = data.draw(st.sets(st.sampled_from(starts)))
    added = st.sampled_from(["  ", "new\n", "new\n\n"])
    text, origins = edited("".join(lines), [Edit("", at, at, data.draw(added)) for at in places])
    assert len(origins) == len(lines_of(text))
    numbered = [
        (int(line.split(":")[0]), origin)
        for line, origin in zip(lines_of(text), origins, strict=True)
        if ":" in line
    ]
    assert numbered == [(number, number) for number in range(1, len(lines) + 1)]


def test_edits_of_the_same_text_collide():
    with pytest.raises(Overlap):
        edited("abcd", [Edit("", 0, 3, "x"), Edit("", 2, 4, "y")])
