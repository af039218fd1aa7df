"""Records what a release does, as the promise that later releases keep.

python -m tests.promises.record NAME CHECKOUT

CHECKOUT is a git checkout of the release, which pip installs beside the tests' torch. First copy
the newest folder of releases/ to NAME, and add what is new to its scenarios.toml and its project/.
A folder that has been committed is never recorded again, nor edited.
"""

import argparse
import json
import re
import shutil
import socket
import tempfile
from pathlib import Path

from tests.promises.playing import RELEASES, call, copy_project, play, read_toml
from tests.support.installs import scratch_environment

FACTS = """
import importlib.metadata as m, importlib.resources as r, json, sys
print(json.dumps({
    "rules": sorted(x.id for e in m.entry_points(group="torchdoctor.rules") for x in e.load()),
    "schema": json.loads((r.files("torchdoctor") / "reports/report.schema.json").read_text()),
    "folders": [sys.prefix, sys.base_prefix],
}))
"""


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def output_of(command, cwd, python):
    done = call(command, cwd, python)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def flags_in(help_text):
    """Each flag, with its choices where it has some."""
    found = re.findall(r"(?m)^\W*(--[a-z-]+)(?: +\W?([a-z]+(?:\|[a-z]+)+))?", help_text)
    return {
        flag: re.findall(r"\w+", choices) for flag, choices in sorted(found) if flag != "--help"
    }


def record_stored(release, plan, scratch, python):
    """Into the project, where the scenarios find them as a user's would."""
    for name in plan["stored"]:
        (release / "project" / name).unlink(missing_ok=True)
    project = copy_project(release, scratch)
    for name, commands in plan["stored"].items():
        for command in commands:
            output_of(command, project, python)
        shutil.copy(project / name, release / "project" / name)


def record(release, checkout, scratch):
    python = str(scratch_environment(scratch / "venv", "numpy", f"git+{checkout.as_uri()}"))
    plan, recorded = read_toml(release / "scenarios.toml"), release / "recorded"
    shutil.rmtree(recorded, ignore_errors=True)
    facts = json.loads(output_of(f"python -c '{FACTS}'", scratch, python))
    helps = {c: output_of(f"torchdoctor {c} --help", scratch, python) for c in plan["commands"]}
    write_json(recorded / "flags.json", {name: flags_in(text) for name, text in helps.items()})
    write_json(recorded / "rules.json", facts["rules"])
    write_json(recorded / "report.schema.json", facts["schema"])
    record_stored(release, plan, scratch, python)
    for name, scenario in plan["scenarios"].items():
        result, output = play(release, scenario, scratch / name, python)
        print(name, result["exit_code"], output if result["exit_code"] == 2 else "", flush=True)
        text = json.dumps(result).replace(str(scratch / name), "/home/user")
        for folder in facts["folders"]:
            text = text.replace(folder, "/opt/venv")
        text = re.sub(rf"\b{re.escape(socket.gethostname())}\b", "node", text)
        write_json(recorded / "scenarios" / f"{name}.json", json.loads(text))


if __name__ == "__main__":
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("name")
    cli.add_argument("checkout", type=Path)
    options = cli.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        record(RELEASES / options.name, options.checkout.resolve(), Path(folder).resolve())
