import os
import signal
import subprocess
import sys

import pytest

from torchdoctor.repair.writing import Refused, replace_files

OLD, NEW = b"old\n" * 5000, b"new\n" * 9000
# Dies at its n-th call into C, which is finer than any real kill could be aimed.
KILLED = """
import os, signal, sys
from torchdoctor.repair.writing import replace_files
changes = {name: (b"old\\n" * 5000, b"new\\n" * 9000) for name in sys.argv[1:]}
for limit in range(1, 10**4):
    for name, (old, _) in changes.items():
        with open(name, "wb") as file:
            file.write(old)
    if os.fork() == 0:
        calls = iter(range(limit))
        sys.setprofile(lambda _, event, __: event == "c_return" and next(calls, None) is None and os.kill(os.getpid(), signal.SIGKILL))
        replace_files(changes)
        sys.setprofile(None)
        os._exit(0)
    status = os.wait()[1]
    print(status, *({old: "old", new: "new"}.get(open(name, "rb").read(), "torn") for name, (old, new) in changes.items()), flush=True)
    if status == 0:
        break
"""


@pytest.fixture
def files(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(OLD)
    return [tmp_path / "a", tmp_path / "b"]


@pytest.mark.skipif(os.name == "nt", reason="forks")
def test_a_kill_at_any_moment_leaves_each_file_whole(files):
    said = subprocess.check_output([sys.executable, "-c", KILLED, *files], text=True)
    kill = int(signal.SIGKILL)
    assert set(said.splitlines()) == {
        f"{kill} old old",
        f"{kill} new old",
        f"{kill} new new",
        "0 new new",
    }


def test_the_mode_is_kept_and_nothing_is_left_behind(files):
    files[0].chmod(0o750)
    mode = files[0].stat().st_mode
    replace_files({str(file): (OLD, NEW) for file in files})
    assert (files[0].stat().st_mode, files[0].read_bytes()) == (mode, NEW)
    assert sorted(files[0].parent.iterdir()) == files


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda file: file.write_bytes(b"edited"), "has changed since it was read"),
        (lambda file: file.chmod(0o444), "is read-only"),
    ],
)
def test_one_refused_file_leaves_all_as_they_are(files, spoil, words):
    spoil(files[1])
    before = [file.read_bytes() for file in files]
    with pytest.raises(Refused, match=words):
        replace_files({str(file): (OLD, NEW) for file in files})
    assert [file.read_bytes() for file in files] == before
    assert sorted(files[0].parent.iterdir()) == files
