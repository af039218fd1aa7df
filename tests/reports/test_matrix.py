from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reports.samples import finding, part, report
from torchdoctor.facts import Skipped
from torchdoctor.reports.merged import faults
from torchdoctor.reports.outcome import matrix_rows


def test_a_cell_is_ok_only_where_the_rule_was_checked():
    found = [
        finding(rule="mild", severity="note"),
        finding(severity="warning"),
        finding(),
        finding("Too."),
    ]
    rows = matrix_rows(
        report(
            part(*found, checked=["silent"]),
            part(
                name="t4", checked=["device-mismatch"], skipped=[Skipped("mild", "", applies=False)]
            ),
            part(name="cpu", skipped=[Skipped("device-mismatch", "Crashed.", True)]),
        )
    )
    assert rows == [
        ("rule", "mps", "t4", "cpu"),
        ("device-mismatch", "2 errors, 1 warning", "ok", "not checked"),
        ("mild", "1 note", "n/a", "not checked"),
        ("verdict", "fail", "pass", "incomplete"),
    ]


FINDING = st.builds(
    finding,
    st.sampled_from("xy"),
    st.sampled_from("ab"),
    st.sampled_from(["error", "note"]),
    st.sampled_from([None, ("n.py", 1), ("n.py", 2)]),
)


@settings(max_examples=60)
@given(st.lists(st.lists(FINDING, max_size=5), min_size=1, max_size=3))
def test_merging_loses_nothing_and_joins_only_what_is_alike(lists):
    parts = [part(*found, name=str(number)) for number, found in enumerate(lists)]
    merged = faults(report(*parts))
    kept = Counter((name, id(found)) for fault in merged for name, found in fault.by_target.items())
    assert kept == Counter((p.target.name, id(found)) for p in parts for found in p.findings)
    for fault in merged:
        assert len({(f.rule, f.location or f.message) for f in fault.by_target.values()}) == 1
        assert fault.worst.severity == min(f.severity for f in fault.by_target.values())
    assert len(faults(report(parts[0], part(*lists[0][::-1], name="twin")))) == len(lists[0])
