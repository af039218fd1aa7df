import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchdoctor.base.errors import UsageError
from torchdoctor.collect.rehearsal.model_request import (
    InputSpec,
    parse_init,
    parse_input,
    parse_model_request,
)
from torchdoctor.collect.targets import parse_device

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
CONFIGS = {
    "c.toml": "eps = 1e-5\n[head]\nsizes = [1, 2]\n",
    "c.json": '{"eps": 1e-5,\n"head": {"sizes": [1, 2]}}',
    "c.yaml": "eps: 1e-5\nhead:\n  sizes: [1, 2]\n",
}


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("4x1x100", InputSpec(None, (4, 1, 100), None)),
        ("2x16:long", InputSpec(None, (2, 16), "int64")),
        ("mask=2x16:bool", InputSpec("mask", (2, 16), "bool")),
        ("batch.t=scalar", InputSpec("batch.t", (), None)),
    ],
)
def test_inputs(text, spec):
    assert parse_input(text) == spec


@given(VALUES)
def test_init_takes_python_and_json_literals(value):
    assert parse_init([f"a={value!r}", f"b={json.dumps(value)}"]) == {"a": value, "b": value}


def test_init_takes_bare_words_and_dotted_keys():
    assert parse_init(["act=relu", "cfg.size=(1, 2)"]) == {"act": "relu", "cfg": {"size": (1, 2)}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", CONFIGS)
def test_config_files_as_they_are_saved(tmp_path, name, encoding):
    (tmp_path / name).write_text(CONFIGS[name], encoding=encoding, newline="\r\n")
    assert parse_init([f"@{tmp_path / name}"]) == {"eps": 1e-5, "head": {"sizes": [1, 2]}}


@pytest.mark.parametrize(
    ("text", "count", "capability"),
    [("A100", 1, (8, 0)), ("2xa100", 2, (8, 0)), ("RTX 4090", 1, (8, 9)), ("sm_120", 1, (12, 0))],
)
def test_named_gpus(text, count, capability):
    assert [gpu.capability for gpu in parse_device(text).gpus] == [capability] * count


@given(st.text() | st.from_regex(r"[\w@=:x.,\[(]{1,12}", fullmatch=True))
def test_no_flag_gives_anything_but_a_value_or_a_usage_error(text):
    readers = (
        parse_device,
        parse_input,
        lambda t: parse_init([t]),
        lambda t: parse_model_request(t, (), ()),
    )
    for read in readers:
        try:
            assert read(text) is not None
        except UsageError as error:
            assert str(error).startswith("--")
