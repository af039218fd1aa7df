import pytest

from tests.reports.samples import finding, part, report
from tests.support.machines import machine
from torchdoctor.base.redaction import redacted
from torchdoctor.facts import Fix, Move, Plan, Related, Section, Skipped
from torchdoctor.reports import render

HOMES = {
    "/home/kim/p/x.py": "~/p/x.py",
    "in '/Users/kim.lee/x', or /home/kim.": "in '~/x', or ~.",
    "PATH=/usr/bin:/home/kim/bin:/root/bin": "PATH=/usr/bin:~/bin:~/bin",
    "/nfs/lab/home/kim/x /var/home/kim/x /home2/kim": "~/x ~/x ~",
    "file:///home/kim/x -I/home/kim/include": "file://~/x -I~/include",
    "--- a//home/kim/x\n+++ b/home/kim/x": "--- a/~/x\n+++ b~/x",
    r"C:\Users\kim\x.py and d:/users/kim/y": r"~\x.py and ~/y",
    r"'C:\\Users\\Kim O'Lee\\x.py'": r"'~\\x.py'",
    r"C:\Users\kim is full, as is a/b": "~ is full, as is a/b",
    "/mnt/c/Users/Kim Lee/x": "~/x",
    "/odd place/kim/x, not /odd place/kimono": "~/x, not /odd place/kimono",
    "pip install -i https://kim:pw@index.invalid/simple": "pip install -i https://<secret>@index.invalid/simple",
}
NOT_HOMES = [
    "src/home/views.py",
    "https://site.invalid/home/page/x",
    "/rootfs/x",
    "/opt/app/home/views.py",
    "/home",
    "ssh://git@site.invalid/x",
]


@pytest.fixture(autouse=True)
def home(monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, "/odd place/kim")


def test_homes_of_every_system_go():
    assert {text: redacted(text) for text in HOMES} == HOMES


def test_other_paths_stay(monkeypatch):
    assert list(map(redacted, NOT_HOMES)) == NOT_HOMES
    monkeypatch.setenv("HOME", "/")  # as in a container with no user
    assert list(map(redacted, NOT_HOMES)) == NOT_HOMES


@pytest.mark.parametrize("name", ["sarif", "github", "junit", "markdown"])
@pytest.mark.parametrize("path", ["/odd place/kim/x.py", "/Users/kim/x.py", "C:\\Users\\kim\\x.py"])
@pytest.mark.parametrize("folder", [".", "/"])
def test_no_field_of_any_format_shows_a_home_or_a_secret(project, monkeypatch, name, path, folder):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HUB_TOKEN", "kim-made-up")
    said = f"See {path} with kim-made-up."
    fixes = (
        Fix("patch", said, patch=said, proof=said),
        Fix("command", said, said),
        Fix("env", said, env={"A": path}),
    )
    found = finding(said, at=(path, 1, said), related=(Related(path, 2, said),), fixes=fixes)
    everywhere = report(
        part(found, skipped=[Skipped("x", said, True), Skipped("y", said)], assumptions=(said,)),
        environment=machine(source=path, assumptions=(said,)),
        plan=Plan((Move("x", "1", path),), said, (said,), proof=said),
        sections=(Section("key", said, ((said, said),), None),),
    )
    document = render(everywhere, name)
    assert "x.py" in document
    assert "kim" not in document
