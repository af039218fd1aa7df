import json
import os
import subprocess
import sys

import pytest

from tests.support.cli import ROOT, check, errors, torchdoctor, write_model
from tests.support.machines import RULES

EXAMPLE = ("--model", "examples/model.py", "--torch", "2.13.0")
STATIC = ("check", "--static", "--python", sys.executable)


def test_the_example_has_a_verdict_for_each_target():
    report = check(*EXAMPLE, "--device", "mps", "--device", "a100", "--device", "cpu", cwd=ROOT)
    assert [target["verdict"] for target in report["targets"]] == ["fail", "fail", "pass"]
    assert [(f["target"], f["rule"], f["location"]) for f in errors(report)] == [
        ("mps", "dtype-unsupported", {"file": "examples/model.py", "line": 11}),
        ("mps", "device-mismatch", {"file": "examples/model.py", "line": 17}),
        ("mps", "op-unsupported", {"file": "examples/model.py", "line": 19}),
        ("a100", "device-mismatch", {"file": "examples/model.py", "line": 17}),
    ]
    assert report["rehearsal"]["steps"] == 1


def test_output_gets_the_format_and_the_terminal_gets_text(tmp_path):
    output = tmp_path / "report.json"
    flags = ("--device", "mps", "--format", "json", "--output", output, "--fail-on", "never")
    done = torchdoctor("check", "--python", sys.executable, *EXAMPLE, *flags, cwd=ROOT)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(errors(json.loads(output.read_text()))) == 3
    assert "  --> examples/model.py:11\n   11 | self.register_buffer(" in done.stdout
    assert "\x1b" not in done.stdout
    assert done.stdout.endswith("; --fail-on never keeps the exit code at 0\n")


def test_a_pass_says_what_was_not_checked_and_verbose_what_was():
    short, long = (torchdoctor(*STATIC, "--device", "a100", *more) for more in ([], ["--verbose"]))
    assert (short.returncode, long.returncode) == (0, 0)
    assert "not checked  No model was rehearsed (see --model).\n" in short.stdout
    assert "  checked" not in short.stdout
    assert "cuda-arch-missing" in long.stdout.split("  checked")[1].splitlines()[0]


def test_a_real_step_is_taken_where_the_device_is_present(tmp_path):
    path = write_model(tmp_path, "model = nn.Linear(2, 2)")
    report = check("--model", path, "--device", "cpu")
    assert report["verdict"] == "pass"
    assert report["rehearsal"]["real_device"]
    assert [entry.name for entry in tmp_path.iterdir()] == ["model.py"]


def test_the_real_step_stands_in_when_the_virtual_device_fails(tmp_path):
    source = (
        "assert not torch.overrides.has_torch_function([torch.ones(1)])\nmodel = nn.Linear(2, 2)"
    )
    report = check("--model", write_model(tmp_path, source), "--device", "cpu")
    assert report["verdict"] == "pass"
    assert any("stands in" in skip["reason"] for skip in report["skipped"])


def test_the_tool_itself_never_imports_torch():
    code = "import sys, torchdoctor.cli, torchdoctor.rules; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_a_spinner_and_colour_unless_no_color_is_set(no_color):
    import pty

    reader, writer = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "torchdoctor",
        "check",
        "--python",
        sys.executable,
        "--device",
        "cpu",
    ]
    variables = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    with subprocess.Popen(command, stdout=writer, stderr=writer, env=variables):
        os.close(writer)
        shown = b""
        try:
            while chunk := os.read(reader, 4096):
                shown += chunk
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(reader)
    assert b"Importing torch" in shown
    assert (b"\x1b[1;32mpass" in shown) == (not no_color)


def test_rules_are_listed_and_each_has_a_page():
    assert [line.split()[0] for line in torchdoctor("rules").stdout.splitlines()] == [
        r.id for r in RULES
    ]
    page = torchdoctor("rules", "device-mismatch").stdout
    assert "Before:" in page
    assert "register_buffer" in page
