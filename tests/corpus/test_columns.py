"""Arrays built from buffers, against pyarrow's own conversion."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gfxflow.corpus.columns import arrow_array

INTEGERS = st.integers(-(2**63), 2**63 - 1)
VALUES = {
    pa.int64(): INTEGERS,
    pa.bool_(): st.booleans(),
    pa.string(): st.text(st.characters(codec="utf-8")),
    pa.binary(): st.binary(),
    pa.list_(pa.int64()): st.lists(INTEGERS),
    pa.list_(pa.string()): st.lists(st.sampled_from(["", "a", "größe"])),
}


@pytest.mark.parametrize("kind", VALUES, ids=str)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_any_values(kind, data):
    values = data.draw(st.lists(st.none() | VALUES[kind]))
    built = arrow_array(values, kind)
    built.validate(full=True)
    assert built.equals(pa.array(values, kind))
