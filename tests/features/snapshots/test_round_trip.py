"""What is read back equals what was saved, or says that it was cut."""

import collections
import contextlib
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays_of

from raydbg.client.features.snapshots.containers import SavedItems
from raydbg.client.features.snapshots.stand_ins import NotSaved, SavedNothing, is_a
from raydbg.client.features.snapshots.summary import Summary
from raydbg.common import credential_rules, statistics
from raydbg.worker_hook.features.snapshots import arrays as saving_arrays
from raydbg.worker_hook.features.snapshots import surroundings, values
from tests.support.snapshots import opened, round_trip

quickly = settings(
    phases=[Phase.generate],
    derandomize=True,
    max_examples=150,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
texts = st.text(st.characters(), max_size=12) | st.text("\ud83d\ude00é\n", max_size=4)
scalars = st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.complex_numbers(), texts, st.binary())
keys = st.recursive(st.integers() | texts | st.none(), lambda inner: st.tuples(inner, inner), max_leaves=3)
nested_values = st.recursive(
    scalars | st.sets(keys) | st.frozensets(keys),
    lambda inner: st.one_of(
        st.lists(inner, max_size=40),
        st.lists(inner).map(tuple),
        st.lists(inner).map(collections.deque),
        st.dictionaries(keys, inner),
        st.dictionaries(keys, inner).map(collections.OrderedDict),
    ),
)
numbers = arrays_of.arrays(
    arrays_of.boolean_dtypes() | arrays_of.integer_dtypes() | arrays_of.floating_dtypes(),
    arrays_of.array_shapes(min_dims=0, min_side=0, max_dims=3),
)


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(surroundings, "_packages", dict)  # Listing them takes longer than all the rest.
    # Hypothesis takes words such as "secret" from source.
    monkeypatch.setattr(credential_rules, "meaning_of", lambda name: "")
    return tmp_path / "one.snapshot"


def cuts_in(read, saved):
    """Count the places where `read` says that it was cut. Fails on any other difference from `saved`."""
    if is_a(read, SavedNothing):
        with pytest.raises(NotSaved):
            assert read == saved
        return 1
    if not isinstance(saved, (str, bytes, list, tuple, dict, set, frozenset, collections.deque)):
        assert (type(read), repr(read)) == (type(saved), repr(saved))
        return 0
    assert len(read) == len(saved)
    if is_a(read, SavedItems):
        with contextlib.suppress(NotSaved):
            assert len(list(read)) == len(saved)
        with pytest.raises(NotSaved):
            assert read == saved
    elif isinstance(saved, (str, bytes, set, frozenset)):
        assert (read.__class__, read) == (type(saved), saved)
    else:
        assert type(read).__name__ == type(saved).__name__
        assert not isinstance(saved, dict) or list(read) == list(saved)
    cuts = 1 if is_a(read, SavedItems) else 0
    saved_keys = saved if isinstance(saved, (dict, set, frozenset)) else range(-len(saved), len(saved))
    for key in saved_keys:
        with contextlib.suppress(NotSaved) if is_a(read, SavedItems) else contextlib.nullcontext():
            if isinstance(saved, (set, frozenset)):
                assert key in read
            elif isinstance(saved, (str, bytes)):
                assert read[key] == saved[key]
            elif isinstance(saved, dict) or key < 0:
                cuts += cuts_in(read[key], saved[key])
    return cuts


@quickly
@given(nested_values)
def test_a_small_nested_value_comes_back_whole(file, value):
    with round_trip(file, value) as read:
        assert cuts_in(read, value) == 0


@quickly
@given(nested_values, st.integers(1, 30), st.integers(1, 20))
def test_under_any_budget_a_nested_value_is_right_or_says_that_it_was_cut(file, monkeypatch, value, nodes, items):
    for name, most in {"_MOST_NODES": nodes, "_SCALARS_KEPT": items, "_OTHERS_KEPT": items}.items():
        monkeypatch.setattr(values, name, most)
    monkeypatch.setattr(values, "_INLINE_CHARS", 5)
    monkeypatch.setattr(values, "_LONGEST_TEXT", 8)
    with round_trip(file, value) as read:
        cuts = cuts_in(read, value)
    assert cuts or not (isinstance(value, list) and len(value) > 2 * items)


@quickly
@given(value=numbers, budget=st.integers(0, 400), is_transposed=st.booleans())
def test_an_array_is_right_or_says_that_it_was_cut(file, monkeypatch, value, budget, is_transposed):
    monkeypatch.setattr(statistics, "SLAB", 7)
    monkeypatch.setattr(saving_arrays, "_TINY_BYTES", 8)
    monkeypatch.setattr(saving_arrays, "_SLAB_BYTES", 56)
    value = value.T if is_transposed else value
    with opened(file, value, budget) as (contents, read):
        assert read.shape == value.shape
        finite = value[np.isfinite(value)]
        extent = f"min={finite.min().item():.6g} max={finite.max().item():.6g} " if finite.size else ""
        summary = Summary(contents.values).line_of(read)
        assert f" {extent}nan={np.isnan(value).sum()} inf={np.isinf(value).sum()}" in summary
        with contextlib.nullcontext() if value.nbytes <= budget else pytest.raises(NotSaved):
            assert repr(read.tolist()) == repr(value.tolist())
        if not value.ndim:
            return
        for key in [*np.ndindex(value.shape), *np.ndindex(value.shape[:1]), slice(1, 3)]:
            with contextlib.suppress(NotSaved) if value.nbytes > budget else contextlib.nullcontext():
                part = read[key]
                assert repr(part.tolist() if hasattr(part, "tolist") else part) == repr(value[key].tolist())


def test_a_long_list_keeps_both_ends(file):
    with round_trip(file, list(range(1_000_000))) as read:
        assert (len(read), read[9_999], read[-1000], read[-3:]) == (
            1_000_000,
            9_999,
            999_000,
            [999_997, 999_998, 999_999],
        )
        with pytest.raises(NotSaved, match="first 10,000 and the last 1,000 of this list's 1,000,000"):
            sum(read)


def test_what_is_shared_or_holds_itself_stays_so(file):
    shared = [math.inf]
    value = {"a": shared, "b": (shared,)}
    shared.append(value)
    with round_trip(file, value) as read:
        assert read["a"] is read["b"][0]
        assert read["a"][1] is read


def test_a_chain_of_any_depth_is_read_without_recursion(file):
    value = None
    for depth in range(5000):
        value = [depth, value]
    with round_trip(file, value) as read:
        for _ in range(4999):
            read = read[1]
        assert read == [0, None]
