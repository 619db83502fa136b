import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from .parsers import SEEDS, snapshot_json

scraps = st.binary(max_size=3) | st.text('0123456789-,.:=[]{}"*\\ e', max_size=4).map(str.encode)


@pytest.mark.parametrize("check", SEEDS, ids=lambda check: check.__name__)
@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(data=st.data())
def test_damaged_input_is_parsed_or_refused(check, data):
    text = bytearray(data.draw(st.sampled_from(SEEDS[check])))
    for at, length, scrap in data.draw(
        st.lists(st.tuples(st.integers(0, len(text)), st.integers(0, 4), scraps), max_size=3)
    ):
        text[at : at + length] = scrap
    check(bytes(text))


@pytest.mark.parametrize("step", [b"0", b'"1"', b"null"])
def test_a_table_whose_index_is_damaged(step):
    snapshot_json(SEEDS[snapshot_json][1].replace(b'"step":1', b'"step":' + step))
