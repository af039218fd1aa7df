import getpass
import socket
import sys
from pathlib import Path

import pytest

from tests.support.cli import ROOT, check, make_venv, torchdoctor
from torchdoctor.collect.recorded.snapshot import read_snapshot

STORED = ROOT / "tests/promises/releases/e669277/project/gpu-snapshot.json"


def test_a_snapshot_is_judged_as_the_machine_itself_is(tmp_path):
    assert (
        torchdoctor(
            "snapshot", "--python", sys.executable, "--output", tmp_path / "s.json"
        ).returncode
        == 0
    )
    flags = ("--device", "cuda", "--device", "mps", "--device", "rtx5090")
    live, stored = check(*flags), check("--env", tmp_path / "s.json", *flags)
    assert stored["targets"] == live["targets"]
    assert [f["message"] for f in stored["findings"]] == [f["message"] for f in live["findings"]]


def test_it_tells_nothing_of_whose_machine_it_is(tmp_path):
    home = tmp_path / "Ada Lovelace"
    python, site = make_venv(home / "env")
    (site / "torch").mkdir()
    said = f"{{__file__}} {getpass.getuser()}@{socket.gethostname()} https://x:pw123@corp/y hf_abcdefgh"
    (site / "torch/__init__.py").write_text(f"raise ImportError(f'libcudnn.so.9 ' f{said!r})")
    (site / "tool-1.dist-info").mkdir()
    (site / "tool-1.dist-info/METADATA").write_text(
        "Name: tool\nVersion: 1\nRequires-Dist: y @ https://x:pw123@corp/y.whl"
    )
    variables = {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "HF_TOKEN": "hf_abcdefgh",
        "LD_LIBRARY_PATH": "/data/ada/lib:/usr/local/cuda/lib64",
    }
    text = torchdoctor("snapshot", "--python", python, env=variables).stdout
    assert "libcudnn.so.9" in text
    assert "/usr/local/cuda/lib64" in text
    for private in (
        "Ada",
        "Lovelace",
        "/ada/",
        "pw123",
        "corp",
        "hf_abc",
        tmp_path.name,
        f"{getpass.getuser()}@",
        f"@{socket.gethostname()}",
    ):
        assert private not in text


def test_a_snapshot_that_went_through_a_mail(tmp_path):
    quoted = "Here {it} is:\n```json\n> " + STORED.read_text().replace("\n", "\r\n> ") + "\n```"
    assert read_snapshot(quoted, "s") == read_snapshot(STORED.read_text(), "s")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format_version": 1', '"format_version": 2', "from a newer torchdoctor"),
        ('"hidden_gpus": 1', '"hidden_gpus": "one"', "hidden_gpus"),
        ('"driver": "570.86.15"', '"driver": "new"', "damaged snapshot"),
        ('"platform": {', '"platform": ', "damaged snapshot"),
    ],
)
def test_a_damaged_one_is_refused(tmp_path, old, new, words):
    Path(tmp_path, "s.json").write_text(STORED.read_text().replace(old, new))
    done = torchdoctor("check", "--env", tmp_path / "s.json")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr
