"""What people read: the short and the verbose text, and every format's closing line."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from junitparser import SystemOut

from tests.reports import readers
from tests.reports.samples import finding, part, report
from torchdoctor.facts import Capacity, MemoryUse, Section, Skipped, Trace
from torchdoctor.reports import render

SEVERITIES = st.lists(st.sampled_from(["error", "warning", "note"]), max_size=3)
TARGETS = st.lists(st.tuples(SEVERITIES, st.booleans()), min_size=1, max_size=3)


@settings(max_examples=120, deadline=None)
@given(TARGETS, st.sampled_from(["error", "warning", "never"]), st.booleans())
def test_nothing_for_people_says_pass_beside_what_fails(targets, fail_on, verbose):
    parts = [
        part(
            *(finding(severity=severity) for severity in severities),
            name=f"gpu{number}",
            skipped=[Skipped("op-limit", "It crashed.", True)] if blocked else [],
            fail_on=fail_on,
        )
        for number, (severities, blocked) in enumerate(targets)
    ]
    whole = report(*parts)
    bad = {"error", fail_on}
    faulty = [bool(bad & set(severities)) for severities, _ in targets]
    errors = sum(severities.count("error") for severities, _ in targets)

    *body, closing = render(whole, "text", verbose).splitlines()
    markdown = readers.page(render(whole, "markdown"))
    notice = readers.annotations(render(whole, "github"))[-1]
    assert closing == readers.words(markdown.find("p")) == notice.message.splitlines()[0]
    assert not [line for line in body if re.match(r"(pass|fail|incomplete|\d+ errors?)\b", line)]
    for said in (closing, readers.words(markdown.find("h2")), notice.properties["title"]):
        assert ("pass" in said) == (whole.exit_code == 0 and not any(faulty))
    assert (f"{errors} error" in closing) == bool(errors)
    assert ("exit code at 0" in closing) == (whole.exit_code == 0 and errors > 0)
    assert json.loads(render(whole, "json"))["verdict"] == whole.verdict

    for_each = [[suite.child(SystemOut).text for suite in readers.junit(render(whole, "junit"))]]
    if len(parts) > 1:
        for_each.append(notice.message.splitlines()[1 : len(parts) + 1])
        for_each.append(re.split(r"  +", body[-2])[1:])
        for_each.append([readers.words(cell) for cell in markdown.findall(".//tr")[-1][1:]])
    for lines in for_each:
        for said, judged, is_faulty in zip(lines, parts, faulty, strict=True):
            assert ("pass" in said) == (judged.verdict == "pass" and not is_faulty)
            assert whole.exit_code == 0 or "exit code" not in said


def test_errors_that_are_let_through_are_no_passed_case_in_junit():
    [[case]] = readers.junit(render(report(part(finding(), fail_on="never")), "junit"))
    assert case.is_skipped
    assert "It breaks." in case.result[0].text


def test_the_short_text_keeps_the_gaps_and_verbose_adds_the_bookkeeping():
    skipped = [
        *(Skipped(f"model-{n}", "No model.", cause="no-model") for n in range(5)),
        *(Skipped(f"stop-{n}", "It stopped.", blocking=True) for n in range(5)),
        Skipped("off-rule", "Off.", cause="turned-off"),
        Skipped("cuda-rule", "CUDA only.", applies=False, cause="elsewhere"),
    ]
    whole = report(
        part(skipped=skipped, checked=["ran-rule"], assumptions=("A new Mac.",)),
        sections=(Section("scan", "static scan", (("read", "2 files"),), {}),),
    )
    header, *rest, closing = filter(None, render(whole, "text").splitlines())
    assert header.endswith("(--verbose lists 1 assumption)")
    assert rest == [
        "  not checked  It stopped. [stop-0, stop-1, stop-2 and 2 more]",
        "  not checked  No model.",
    ]
    verbose = render(whole, "text", verbose=True)
    for words in (
        "ran-rule",
        "A new Mac.",
        "turned off   off-rule",
        "model-4",
        "stop-4",
        "2 files",
    ):
        assert words in verbose
    assert verbose.endswith(f"\n{closing}\n")


@pytest.mark.parametrize(
    "section",
    [
        Section("scan", "static scan", (("read", "2 files"), ("links", "not followed: a")), {}),
        Section("log", "log", (("read", "the start and the end"),), {"abridged": True}),
        Section("suppressed", "suppressed", (("2", "in the baseline"),), []),
    ],
)
def test_what_was_left_unread_or_hidden_is_always_said(section):
    assert section.rows[-1][1] in render(report(part(), sections=(section,)), "text")


def test_a_gap_of_several_targets_is_said_once():
    both, own = Skipped("a", "No driver."), Skipped("b", "No Mac.")
    text = render(report(part(skipped=[both, own]), part(name="t4", skipped=[both])), "text")
    assert re.findall("not checked  (.*)", text) == ["No driver. [a]", "On mps: No Mac. [b]"]


@pytest.mark.parametrize(
    ("peak", "stated", "shown"), [(2**20, False, False), (2**20, True, True), (2**31, False, True)]
)
def test_the_memory_bar_is_shown_where_it_tells_something(peak, stated, shown):
    target = replace(part().target, capacity=Capacity(2**34, stated=stated))
    trace = Trace(model="Net", memory=(MemoryUse("mps", peak, 0, 0, 0),))
    whole = report(replace(part(), target=target, trace=trace))
    assert ("of 16.0 GiB" in render(whole, "text")) == shown
    assert "of 16.0 GiB" in render(whole, "text", verbose=True)
