"""What users stored with a release opens whole. The scenarios show that it still has its effect."""

import json
import re

import pytest

from tests.promises.playing import RELEASES, call, copy_project, read_json, read_toml
from torchdoctor.collect.recorded.snapshot import read_snapshot, write_snapshot

each_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda f: f.name)


def values(value, path=()):
    if not value or not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {p: leaf for key, item in items for p, leaf in values(item, (*path, key)).items()}


@each_release
@pytest.mark.parametrize("name", ["snapshot.json", "broken-snapshot.json", "gpu-snapshot.json"])
def test_every_value_of_a_snapshot_survives_a_read(release, name):
    text = (release / "project" / name).read_text(encoding="utf-8")
    stored = values(json.loads(text)["environment"] | {"origin": "recorded", "source": name})
    again = values(json.loads(write_snapshot(read_snapshot(text, name)))["environment"])
    assert {path: again.get(path, "lost") for path in stored} == stored


@each_release
def test_every_entry_of_a_baseline_survives_a_rewrite(tmp_path, release):
    project = copy_project(release, tmp_path)
    stored = read_json(project / "torchdoctor-baseline.json")["findings"]
    done = call("torchdoctor check legacy.py --device cpu --write-baseline", project)
    assert done.returncode == 0, done.stderr
    again = read_json(project / "torchdoctor-baseline.json")["findings"]
    assert len(again) > len(stored)
    assert [old for old in stored if not any(old.items() <= new.items() for new in again)] == []


@each_release
def test_the_configuration_of_the_scenarios_uses_every_key(release):
    flags = re.findall(r'"--([a-z-]+)"', (release / "recorded/flags.json").read_text())
    keys = {*flags, "severity", "models"} - {"no-config", "write-baseline"}
    table = read_toml(release / "project/configured/pyproject.toml")["tool"]["torchdoctor"]
    assert set(table) == keys
