"""Scores torchdoctor on the bug reports of tests/data/cases, and names each case that it misses.

python -m tools.score fix | scan | explain [GLOB]
"""

import argparse
import fnmatch
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from torchdoctor.base.text_file import parse_toml

CASES = Path(__file__).parent.parent / "tests/data/cases"
Case = dict[str, Any]


def _findings(folder: Path, command: str, *words: str) -> tuple[str, list[dict[str, Any]]]:
    """The verdict, and the errors and warnings."""
    argv = [sys.executable, "-m", "torchdoctor", command, "--no-config", "--format=json", *words]
    report = json.loads(subprocess.run(argv, cwd=folder, stdout=subprocess.PIPE).stdout)
    return report["verdict"], [f for f in report["findings"] if f["severity"] != "note"]


def _target(case: Case) -> list[str]:
    return ["--device", case["device"], *(["--torch", case["torch"]] if "torch" in case else [])]


def _place(name: str, kind: str, folder: Path) -> Path:
    """Under a name that gives nothing away."""
    return shutil.copyfile(CASES / kind / f"{name}.py", folder / "train.py")


def _fix(name: str, case: Case, folder: Path) -> dict[str, bool]:
    program, plain = _place(name, "broken", folder), [sys.executable, "train.py"]
    before, words = program.read_bytes(), [*_target(case), "--", *plain, case["argument"]]
    _findings(folder, "run", "--fix", *words)
    if program.read_bytes() == before:
        return {"mended": False, "unharmed": True}
    verdict, left = _findings(folder, "run", *words)
    on_cpu = subprocess.run([*plain, "cpu"], cwd=folder, capture_output=True, timeout=300)
    cured = verdict == "pass" and not any(finding["rule"] in case["rules"] for finding in left)
    return dict.fromkeys(("mended", "unharmed"), cured and on_cpu.returncode == 0)


def _scan(name: str, case: Case, folder: Path) -> dict[str, bool]:
    broken, fixed = (
        _findings(folder, "check", _place(name, kind, folder).name, *_target(case))[1]
        for kind in ("broken", "fixed")
    )
    caught = any(f["rule"] in case["rules"] and f["severity"] == "error" for f in broken)
    return {"caught": caught, "quiet once fixed": not fixed}


def _explain(name: str, case: Case, folder: Path) -> dict[str, bool]:
    log = case.get("error") or (CASES / f"logs/{name}.txt").read_text(encoding="utf-8")
    (folder / "log.txt").write_text(log, encoding="utf-8")
    likeliest = _findings(folder, "explain", "log.txt")[1][:2]
    return {"explained": any(finding["rule"] in case["rules"] for finding in likeliest)}


def _main() -> None:
    judges = {"fix": _fix, "scan": _scan, "explain": _explain}
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("kind", choices=judges)
    cli.add_argument("glob", nargs="?", default="*", help="the names of the cases to score")
    options = cli.parse_args()
    cases = parse_toml((CASES / "cases.toml").read_text(encoding="utf-8"))
    names = [name for name, case in cases.items() if "device" in case or options.kind == "explain"]
    if not (names := fnmatch.filter(names, options.glob)):
        cli.error(f"no case matches '{options.glob}'")
    passed = Counter[str]()
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            marks = judges[options.kind](name, cases[name], Path(folder))
        passed.update(marks)
        if missed := [mark for mark, earned in marks.items() if not earned]:
            print(f"{name}: not {', not '.join(missed)}", flush=True)
    print(", ".join(f"{mark} {count:d} of {len(names)}" for mark, count in passed.items()))


if __name__ == "__main__":
    _main()
