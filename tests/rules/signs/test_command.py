"""The real command line."""

import gzip
import json
import os
import subprocess
import sys

import jsonschema
import pytest

from tests.rules.signs.support import MISMATCH, PROGRESS, traceback
from tests.support.cli import SCHEMA, torchdoctor
from torchdoctor.base.errors import UsageError
from torchdoctor.collect.log import read_log

LOG = traceback(MISMATCH)
COMMAND = [sys.executable, "-m", "torchdoctor", "explain"]


def test_stdin_gives_a_valid_report():
    done = subprocess.run([*COMMAND, "--format", "json"], input=LOG.encode(), capture_output=True)
    report = json.loads(done.stdout)
    jsonschema.validate(report, SCHEMA)
    assert (done.returncode, report["findings"][0]["rule"]) == (1, "device-mismatch")
    assert report["log"]["lines"] == 4


def test_nothing_of_this_machine_is_read_or_named(tmp_path):
    (tmp_path / "train.py").write_text("local_text = 1\n")
    (tmp_path / "log").write_text(
        'File "train.py", line 1, in <module>\nRuntimeError: Numpy is not available \x1b[2J\x07\n'
    )
    done = torchdoctor("explain", "log", "--python", sys.executable, cwd=tmp_path)
    assert done.returncode == 1
    assert "train.py:1" in done.stdout
    assert " python -m pip install" in done.stdout
    for foreign in ("local_text", sys.executable, "\x1b", "\x07"):
        assert foreign not in done.stdout


def test_an_unknown_error_exits_with_3(tmp_path):
    (tmp_path / "log").write_text(traceback("KeyError: 'label'"))
    done = torchdoctor("explain", tmp_path / "log")
    assert done.returncode == 3
    assert "not recognised: KeyError: 'label'" in done.stdout


@pytest.mark.skipif(os.name == "nt", reason="It needs a pty.")
def test_no_log_on_a_terminal_is_wrong_usage():
    ours, theirs = os.openpty()
    done = subprocess.run(COMMAND, stdin=theirs, capture_output=True, text=True, timeout=60)
    os.close(ours)
    os.close(theirs)
    assert done.returncode == 2
    assert "needs a log" in done.stderr


def test_the_log_is_not_overwritten_and_must_not_be_empty(tmp_path):
    (tmp_path / "log").write_text(" \n")
    assert (
        "one of the inputs" in torchdoctor("explain", "log", "--output", "log", cwd=tmp_path).stderr
    )
    assert "is empty" in torchdoctor("explain", "log", cwd=tmp_path).stderr


@pytest.mark.parametrize(
    "data",
    [
        *(LOG.replace("\n", "\r\n").encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        "caf\xe9\n".encode("cp1252") + LOG.encode(),
        PROGRESS.encode() + LOG.encode("utf-16-le"),
        b"\0" * 64 + LOG.encode(),
        gzip.compress(LOG.encode(), mtime=0),
    ],
    ids=range(8),
)  # fmt: skip
def test_encodings(tmp_path, data):
    (tmp_path / "log").write_bytes(data)
    assert [str(found) for found in read_log(str(tmp_path / "log")).complaints] == [MISMATCH]


@pytest.mark.parametrize(
    ("data", "words"),
    [(None, "cannot read"), (b"\x89PNG\r\n", "an image"), (gzip.compress(LOG.encode())[:-9], "cannot read")],
    ids=["absent", "screenshot", "cut gzip"],
)  # fmt: skip
def test_what_is_no_log_is_refused(tmp_path, data, words):
    if data:
        (tmp_path / "log").write_bytes(data)
    with pytest.raises(UsageError, match=words):
        read_log(str(tmp_path / "log"))
