"""Whatever a user's file, name or error holds, each format's reader gets it back as text."""

import os
import re
from urllib.parse import unquote

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.reports import readers
from tests.reports.samples import finding, part, report
from torchdoctor.base.redaction import redacted
from torchdoctor.facts import Fix, Move, Plan, Related, Section, Skipped
from torchdoctor.reports import render

pytestmark = pytest.mark.usefixtures("project")
EXAMPLES = int(os.environ.get("TORCHDOCTOR_TEST_EXAMPLES", 40))
MARKS = [
    *"\n\r\t\0\x0b\x1b\x85\u2028\u202e\ufffe\uffff\ud800\udc80 %,:|`\\{}[]()<>&*_~#$!=+-\"'.aé1😀",
    "\r\n", "::", "\n::error::", "##[error]", "%0A", "%25", "```", "\n~~~\n", "\\|", "    ", "1. ",
    "---", "<b>", "</td>", "<!--", "]]>", "&amp;", "&#10;", "{0}", "[a](1)", "![a](b)", "[^1]",
    "[x] ", "[a]: b", "@team", "#12", "GH-3", ":tada:", "a@b.invalid", "www.a.invalid", "__init__",
    "https://a.invalid",
]  # fmt: skip
TEXT = st.lists(
    st.sampled_from(MARKS) | st.characters(exclude_characters="/"), min_size=1, max_size=8
).map("".join)
UNSHOWABLE = "[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff\ufffd]"


def for_any_text(test):
    test = given(TEXT.filter(lambda text: visible(text) and redacted(text) == text))(test)
    for start in range(3):
        test = example("".join(MARKS[start::3]))(test)
    shares_project = [HealthCheck.function_scoped_fixture]
    return settings(max_examples=EXAMPLES, suppress_health_check=shares_project)(test)


def visible(text):
    """Spaces may change, and what cannot be shown may be replaced."""
    return re.sub(rf"{UNSHOWABLE}|\s", "", text)


def file_named(text):
    return "f" + re.sub("[/\0\ud800-\udc7f\udd00-\udfff]", "", text)  # no file's name has these


def everywhere(text):
    fixes = (Fix("patch", text, patch=text), Fix("command", text, text))
    found = finding(
        text, text, at=(file_named(text), 3, text), related=(Related("r.py", 4, text),), fixes=fixes
    )
    return report(
        part(found, name=text, skipped=[Skipped("rehearsal", text, True)]),
        part(name="other target", assumptions=(text,)),
        plan=Plan((Move(text, "1", "2"),), text, (text,)),
        sections=(Section("key", text, (("", text),), None),),
    )


def located(text):
    return visible(f"On {text}: {text} See r.py:4: {text} Fix: {text} Or: {text} {text}")


@for_any_text
def test_annotations(text):
    gap, fault, notice = readers.annotations(render(everywhere(text), "github"))
    assert (gap.name, fault.name, notice.name) == ("error", "error", "notice")
    assert set(fault.properties) == {"file", "line", "title"}
    assert visible(fault.properties["file"]) == visible(file_named(text))
    assert visible(fault.properties["title"]) == visible(f"torchdoctor ({text})")
    assert visible(fault.message) == located(text)
    assert visible(gap.message) == visible(f"On {text}: {text}")


@for_any_text
def test_sarif(text):
    run = readers.sarif_run(render(report(*everywhere(text).targets), "sarif"))
    [result] = run["results"]
    shown, links = readers.sarif_message(result["message"])
    assert links == [str(line["id"]) for line in result["relatedLocations"]]
    assert visible(shown) == located(text)
    for notification in run["invocations"][0]["toolExecutionNotifications"]:
        shown, links = readers.sarif_message(notification["message"])
        assert visible(text) in visible(shown) and not links
    if not re.search(UNSHOWABLE, text):
        assert unquote(readers.sarif_place(result["locations"][0])[0]) == file_named(text)


@for_any_text
def test_junit(text):
    suite, _ = readers.junit(render(everywhere(text), "junit"))
    failed, gap = suite
    assert visible(suite.name) == visible(f"torchdoctor.{text}")
    for shown in (failed.name, failed.result[0].message, gap.result[0].message):
        assert visible(shown) == visible(text)
    assert located(text).removeprefix(visible(f"On {text}:")) in visible(failed.result[0].text)


def outline(page):
    return [element.tag for element in page.iter() if element.tag != "code"]


@for_any_text
def test_markdown(text):
    page, plain = (readers.page(render(everywhere(t), "markdown")) for t in (text, "QQ"))
    assert outline(page) == outline(plain)
    shown, expected = (visible(readers.words(parsed)) for parsed in (page, plain))
    assert shown == re.sub(
        "(?<=at)fQQ|QQ",
        lambda slot: visible(text if slot[0] == "QQ" else file_named(text)),
        expected,
    )
    for element in page.iter():
        outside_code = f"{element.text if element.tag != 'code' else ''} {element.tail}"
        assert not re.search(r"[@$]|#\d|GH-\d|:tada:", outside_code)
