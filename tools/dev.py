"""Sets the project up in .venv, and runs the example or the tests. It needs only Python.

python tools/dev.py demo | lint | test | test-slow | test-torches | test-windows
    [--cpu-torch] [PYTEST_ARG...]
python tools/dev.py lock [UV_ARG...]    such as --upgrade
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
LOCK = ROOT / "tools/lock.txt"
TORCH = "torch==2.13.0"
OTHER_TORCHES = {"python3.8": "torch==2.0.1", "python3": "torch==2.7.1"}
WINDOWS_TESTS = "tests/windows"
LINT_IMPORTS = "from importlinter.cli import lint_imports_command as main; main()"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def run(*args: str, cwd: Path = ROOT) -> None:
    """Runs .venv's Python, and exits with it if it fails."""
    print("+ python", *args, flush=True)
    if code := subprocess.run([PYTHON, *args], cwd=cwd).returncode:
        sys.exit(code)


def torch_folder(python: str) -> str:
    """The folder that torch is installed in, or nothing."""
    ask = "import importlib.util as u; s = u.find_spec('torch'); print(s.origin if s else '')"
    origin = subprocess.check_output([python, "-c", ask], text=True).strip()
    return origin and str(Path(origin).parent.parent)


def set_up(extras: str, cpu_torch: bool) -> None:
    """Makes .venv, with a torch and the locked releases of everything else."""
    if not Path(PYTHON).exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    if not torch_folder(PYTHON) and (shared := torch_folder(sys.executable)):
        # A CUDA build is several GB, so one that is there is borrowed, and never changed.
        ask = "import sysconfig; print(sysconfig.get_path('purelib'))"
        site = subprocess.check_output([PYTHON, "-c", ask], text=True).strip()
        Path(site, "borrowed_torch.pth").write_text(shared + "\n", encoding="utf-8")
    if not torch_folder(PYTHON):
        run("-m", "pip", "install", "-q", TORCH, *(["--index-url", CPU_INDEX] if cpu_torch else []))
    # Named, so that pip reports a conflict with this torch and does not replace it.
    ask = "import importlib.metadata as m; print(m.version('torch'))"
    torch = "torch==" + subprocess.check_output([PYTHON, "-c", ask], text=True).strip()
    run("-m", "pip", "install", "-q", "-c", str(LOCK), torch, "numpy", "-e", f".{extras}")


def lock(for_uv: list[str]) -> None:
    """Pins all but torch, for every system and Python. A pin that still fits stays."""
    uv = shutil.which("uv") or sys.exit("uv is not on PATH")
    command = [uv, "pip", "compile", "-q", "pyproject.toml", "--extra=dev", f"--output-file={LOCK}"]
    command += ["--universal", "--python-version=3.10", "--no-annotate", "--excludes=-"]
    command += ["--custom-compile-command=python tools/dev.py lock", *for_uv]
    sys.exit(subprocess.run(command, cwd=ROOT, input=b"torch").returncode)


def check_types() -> None:
    """Runs mypy on a copy, since it cannot follow pyproject's package-dir."""
    options = [f"--config-file={ROOT / 'pyproject.toml'}", f"--cache-dir={ROOT / '.mypy_cache'}"]
    with laid_out() as folder:
        run("-m", "mypy", *options, "-p", "torchdoctor", "-p", "tools", cwd=folder)


def check_imports() -> None:
    """Holds the same copy to the contracts in .importlinter."""
    with laid_out() as folder:
        run("-c", LINT_IMPORTS, "--no-cache", f"--config={ROOT / '.importlinter'}", cwd=folder)


@contextlib.contextmanager
def laid_out() -> Iterator[Path]:
    """A temporary folder that holds the source under its import names."""
    with tempfile.TemporaryDirectory() as folder:
        skipped = shutil.ignore_patterns("__pycache__")
        for name, place in (
            ("doctor", "torchdoctor"),
            ("rules", "torchdoctor/rules"),
            ("tools", "tools"),
        ):
            shutil.copytree(ROOT / name, Path(folder, place), ignore=skipped)
        yield Path(folder)


def test_other_torches(for_pytest: list[str]) -> None:
    """Runs the agent's tests against each older torch, in a temporary environment."""
    for name, torch in OTHER_TORCHES.items():
        base = shutil.which(name) or sys.exit(f"{name} is not on PATH")
        with tempfile.TemporaryDirectory() as folder:
            python = str(Path(folder, Path(PYTHON).relative_to(VENV)))
            subprocess.run([base, "-m", "venv", folder], check=True)
            needs = [torch, "numpy", "expecttest", "hypothesis", "pytest", "pyyaml"]
            subprocess.run([python, "-m", "pip", "install", "-q", *needs], check=True)
            os.environ["TORCHDOCTOR_TEST_PYTHON"] = python
            chosen = [
                "tests/agent",
                "--ignore=tests/agent/memory",
                "-k",
                "not architectures and not frameworks",
            ]
            run("-m", "pytest", "-n", "auto", *chosen, *for_pytest)


def demo() -> None:
    """Checks the example model for a Mac."""
    flags = ["--model", "examples/model.py", "--device", "mps", "--python", PYTHON]
    # The example is broken on purpose.
    run("-m", "torchdoctor", "check", *flags, "--fail-on", "never")


def main() -> None:
    """Runs the job that the command line names."""
    cli = argparse.ArgumentParser(description=__doc__)
    suites = ["test", "test-slow", "test-torches", "test-windows"]
    cli.add_argument("job", choices=["demo", "lint", "lock", *suites])
    cli.add_argument("--cpu-torch", action="store_true", help="install torch's small CPU build")
    options, for_pytest = cli.parse_known_args()
    if options.job == "lock":
        return lock(for_pytest)
    set_up("" if options.job == "demo" else "[dev]", options.cpu_torch)
    if options.job == "demo":
        return demo()
    if options.job == "test-torches":
        return test_other_torches(for_pytest)
    if options.job == "test-windows":
        return run("-m", "pytest", "-m", "slow", "-ra", WINDOWS_TESTS, *for_pytest)
    if options.job == "test-slow":
        # A file's tests share environments of several GB, so each file stays in one process.
        workers = ["-n", "auto", "--maxprocesses", "4", "--dist", "loadfile"]
        return run("-m", "pytest", "-m", "slow", f"--ignore={WINDOWS_TESTS}", *workers, *for_pytest)
    run("-m", "ruff", "check", ".")
    run("-m", "ruff", "format", "--check", ".")
    check_imports()
    check_types()
    if options.job == "test":
        workers = ["-n", "auto", "--maxprocesses", "8", "--dist", "worksteal"]
        run("-m", "pytest", *workers, *for_pytest)
    return None


if __name__ == "__main__":
    main()
