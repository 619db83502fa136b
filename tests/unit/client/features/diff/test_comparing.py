"""Which ranks `diff` names, for which tensors, and in what words."""

import sys

import numpy
import pytest

from raydbg.common.errors import RaydbgError
from raydbg.common.shards import UNKNOWN_SHARD
from raydbg.protocol.features.diff import TrainingStep

from .inputs import Rank, Shard, diff


def model(drift=0.0):
    """Twenty parameters. `drift` is added to one element of one of them."""
    layers = {str(number): {"weight": numpy.ones((16, 16)), "bias": numpy.zeros(16)} for number in range(10)}
    layers["3"]["weight"][7, 1] += drift
    return {"layers": layers}


def sharded(shard_name, values, bias_drift=0.0):
    bias = numpy.full(4, float(values))
    bias[0] += bias_drift
    return {"weight": Shard(shard_name, numpy.full((4, 8), float(values))), "bias": Shard(shard_name, bias)}


def at(value, place="", step="", **fields):
    return Rank(value, TrainingStep(place, step, **fields))


ONE_OF_EIGHT = [model(0.03 if rank == 5 else 0) for rank in range(8)]
ZEROS = numpy.zeros(2)

# Each rank's value, and the lines of the answer.
CASES = {
    "one of eight failed to sync": (ONE_OF_EIGHT, "layers.3.weight differs on rank 5 (max 3e-2); 19 others are equal"),
    "all are equal": ([model()] * 5, "All 20 parts of state are equal on ranks 0-4"),
    "one value is equal": ([7, 7], "state is equal on ranks 0-1"),
    "the largest group is the measure, even without rank 0": ([1, 2, 2], "state differs on rank 0 (1, not 2)"),
    "with no majority, the measure is named": ([1, 1, 2, 2], "state differs on ranks 2-3 from ranks 0-1 (2, not 1)"),
    "every rank has another value": ([1, 2, 3], "state differs on ranks 1-2 from rank 0 (rank 1: 2, not 1)"),
    "each tensor has its own majority": (
        [{"a": 1, "b": 0}, {"a": 0, "b": 1}, {"a": 0, "b": 0}],
        "a differs on rank 0 (1, not 0)",
        "b differs on rank 1 (1, not 0)",
    ),
    "a part is missing": (
        [{"a": 1, "b": 2}, {"a": 1}, {"a": 1, "b": 2}],
        "b differs on rank 1 (it is missing there); 1 other is equal",
    ),
    "another type": (
        [ZEROS, ZEROS, ZEROS.astype("float32")],
        "state differs on rank 2 (float32 (2,), not float64 (2,))",
    ),
    "equal means bit for bit": (
        [ZEROS, ZEROS, -ZEROS],
        "state differs on rank 2 (only in its last bits, or in where its NaNs and Infs are)",
    ),
    "NaNs in the same places are equal": ([ZEROS + numpy.nan] * 2, "state is equal on ranks 0-1"),
    "Infs": ([ZEROS, ZEROS, ZEROS + numpy.inf], "state differs on rank 2 (2 Inf, not 0)"),
    "flat: every rank has its own shard": (
        [sharded(f"shard {rank}", rank) for rank in range(4)],
        "Not compared: 2 sharded, since each rank holds a part of its own.",
    ),
    "hybrid: two ranks have each shard": (
        [sharded("left", 1), sharded("right", 2), sharded("left", 1), sharded("right", 2, bias_drift=1)],
        "bias differs on rank 3 from rank 1 (max 1); 1 other is equal",
    ),
    "hybrid, with no difference": (
        [sharded("left", 1), sharded("right", 2)] * 2,
        "All 2 parts of state are equal on ranks 0-3",
    ),
    "shards are no difference, even where something else is": (
        [{**sharded(f"shard {rank}", rank), "lr": lr} for rank, lr in enumerate([0.1, 0.1, 0.2])],
        "lr differs on rank 2 (0.2, not 0.1)",
        "Not compared: 2 sharded, since each rank holds a part of its own.",
    ),
    "a rank that fails is left out": (
        [Rank(error="ZeroDivisionError: division by zero"), 1.0, 1.0],
        "state is equal on ranks 1-2",
        "Left out: rank 0: ZeroDivisionError: division by zero",
    ),
    "ranks that had taken unequally many steps": (
        [at(1, updates=8), at(1, updates=8), at(2, updates=9)],
        "state differs on rank 2 (2, not 1)",
        "The tensors had been changed in place unequally often, as at different steps: "
        "8 times on ranks 0-1; 9 times on rank 2.",
    ),
    "a rank that trained while it was read": (
        [1, 1, at(2, is_torn=True)],
        "state differs on rank 2 (2, not 1)",
        "The tensors of rank 2 changed while they were read. Pause the ranks to be sure.",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_text(case):
    values, *lines = CASES[case]
    assert diff(values).text.splitlines() == lines


PAIR = {"w": ZEROS, "b": ZEROS}
DRIFTED = {"w": ZEROS + 1, "b": ZEROS}
LEFT, RIGHT = sharded("left", 1), sharded("right", 2)


def busy(value, *names):
    return Rank(value, unread=dict.fromkeys(names, "its GPU is busy"))


def unlisted(value):
    return Rank(value, listing_error="no answer")


# Each rank's value; how many parts are equal, and on which ranks; and the lines of the answer.
PARTLY_COMPARED = {
    "one rank cannot read a part": (
        [PAIR, PAIR, busy(PAIR, "w")],
        (1, [0, 1, 2]),
        "1 part of state is equal on ranks 0-2",
        "Not compared: w, which rank 2 could not read (its GPU is busy).",
    ),
    "one rank can read only a plain value": (
        [{**PAIR, "lr": 1, "step": 2}, busy({**PAIR, "lr": 1, "step": 2}, "w", "b")],
        (2, [0, 1]),
        "2 parts of state are equal on ranks 0-1",
        "Not compared: w, b, which rank 1 could not read (its GPU is busy).",
    ),
    "no part was read everywhere": (
        [PAIR, busy(PAIR, "w"), busy(PAIR, "b")],
        (0, [0, 1, 2]),
        "Not compared: w, which rank 1 could not read (its GPU is busy).",
        "Not compared: b, which rank 2 could not read (its GPU is busy).",
    ),
    "most ranks cannot read a part": (
        [PAIR, busy(PAIR, "w"), busy(PAIR, "w")],
        (1, [0, 1, 2]),
        "1 part of state is equal on ranks 0-2",
        "Not compared: w, which ranks 1-2 could not read (rank 1: its GPU is busy).",
    ),
    "no rank can read a part": (
        [busy(PAIR, "w")] * 2,
        (1, [0, 1]),
        "1 part of state is equal on ranks 0-1",
        "Not compared: 1 value, such as w (its GPU is busy).",
    ),
    "a part differs on one rank and is unread on another": (
        [PAIR, PAIR, DRIFTED, busy(PAIR, "w")],
        (1, [0, 1, 2, 3]),
        "w differs on rank 2 (max 1); 1 other is equal",
        "Not compared: w, which rank 3 could not read (its GPU is busy).",
    ),
    "only the rank that cannot read a part has it": (
        [PAIR, PAIR, busy({**PAIR, "extra": ZEROS}, "extra")],
        (2, [0, 1, 2]),
        "2 parts of state are equal on ranks 0-2",
        "Not compared: extra, which rank 2 could not read (its GPU is busy).",
    ),
    "many parts are unread": (
        [[ZEROS] * 9, busy([ZEROS] * 9, *(f"[{index}]" for index in range(8)))],
        (1, [0, 1]),
        "1 part of state is equal on ranks 0-1",
        "Not compared: [0], [1], [2], [3], [4], [5] and 2 more, which rank 1 could not read (its GPU is busy).",
    ),
    "one holder of a shard cannot read it": (
        [LEFT, RIGHT, LEFT, busy(RIGHT, "bias")],
        (1, [0, 1, 2, 3]),
        "1 part of state is equal on ranks 0-3",
        "Not compared: bias, which rank 3 could not read (its GPU is busy).",
    ),
    "no holder of a shard can read it": (
        [LEFT, LEFT, busy(RIGHT, "bias"), busy(RIGHT, "bias")],
        (1, [0, 1, 2, 3]),
        "1 part of state is equal on ranks 0-3",
        "Not compared: bias, which ranks 2-3 could not read (rank 2: its GPU is busy).",
    ),
    "no holder of the last of many shards can read it": (
        [sharded(f"shard {rank // 2}", 1) for rank in range(78)] + [busy(RIGHT, "bias")] * 2,
        (1, list(range(80))),
        "1 part of state is equal on ranks 0-79",
        "Not compared: bias, which ranks 78-79 could not read (rank 78: its GPU is busy).",
    ),
    "one part is equal beside shards": (
        [{**LEFT, "lr": 1}, {**RIGHT, "lr": 1}],
        (1, [0, 1]),
        "1 part of state is equal on ranks 0-1",
        "Not compared: 2 sharded, since each rank holds a part of its own.",
    ),
    "the odd rank's listing fails": (
        [PAIR, PAIR, unlisted(DRIFTED)],
        (2, [0, 1]),
        "2 parts of state are equal on ranks 0-1",
        "Not itemised: rank 2, which differ too. Choose fewer ranks to see how.",
        "Left out: rank 2: no answer",
    ),
    "a listing fails for the ranks that are like it too": (
        [1, 1, 1, unlisted(2), 2],
        (1, [0, 1, 2]),
        "state is equal on ranks 0-2",
        "Not itemised: ranks 3-4, which differ too. Choose fewer ranks to see how.",
        "Left out: rank 3: no answer",
    ),
    "one odd rank is listed and another is not": (
        [PAIR, PAIR, DRIFTED, unlisted({**PAIR, "b": ZEROS + 1})],
        (1, [0, 1, 2]),
        "w differs on rank 2 (max 1); 1 other is equal on ranks 0-2",
        "Not itemised: rank 3, which differ too. Choose fewer ranks to see how.",
        "Left out: rank 3: no answer",
    ),
    "only one rank is listed": (
        [PAIR, unlisted(DRIFTED)],
        (0, [0]),
        "Not itemised: rank 1, which differ too. Choose fewer ranks to see how.",
        "Left out: rank 1: no answer",
    ),
    "more ranks differ than are listed": (
        [{"lr": rank, "step": rank // 32} for rank in range(34)],
        (1, list(range(32))),
        "lr differs on ranks 1-31 from rank 0 (rank 1: 1, not 0); 1 other is equal on ranks 0-31",
        "Not itemised: ranks 32-33, which differ too. Choose fewer ranks to see how.",
    ),
    "a failed listing leaves a shard with one holder": (
        [LEFT, RIGHT, LEFT, unlisted(sharded("right", 3))],
        (0, [0, 1, 2]),
        "Not compared: 2 sharded, since each rank holds a part of its own.",
        "Not itemised: rank 3, which differ too. Choose fewer ranks to see how.",
        "Left out: rank 3: no answer",
    ),
    "the listing of a shard whose holders agree fails": (
        [LEFT, LEFT, unlisted(RIGHT), RIGHT],
        (2, [0, 1]),
        "2 parts of state are equal on ranks 0-1",
        "Not compared: ranks 2-3, whose shards could not be listed.",
        "Left out: rank 2: no answer",
    ),
}


@pytest.mark.parametrize("case", PARTLY_COMPARED)
def test_only_what_was_compared_is_called_equal(case):
    values, equal_and_ranks, *lines = PARTLY_COMPARED[case]
    found = diff(values).to_json()
    assert found["text"].splitlines() == lines
    assert (found["equal"], found["ranks"]) == equal_and_ranks


def test_json():
    found = diff(ONE_OF_EIGHT).to_json()
    (difference,) = found["differences"]
    assert (difference["name"], difference["ranks"], found["equal"]) == ("layers.3.weight", [5], 19)
    assert (difference["max"], difference["max_is_exact"]) == (pytest.approx(0.03, rel=1e-3), True)
    assert difference["compared_with"]["ranks"] == [0, 1, 2, 3, 4, 6, 7]


def test_shards_of_an_unknown_kind_are_only_counted():
    found = diff([{**sharded(UNKNOWN_SHARD, rank), "lr": 0.1} for rank in range(2)])
    assert (found.differences, found.sharded, found.equal) == ([], 2, 1)


def test_large_tensors():
    large = numpy.linspace(0, 1, 30_000).reshape(100, -1).T
    values = [dict.fromkeys(["one", "every", "broken", "large"], large) for _ in range(4)]
    values[1]["every"], values[2]["one"], values[3]["broken"] = large + 1 / 4, large.copy(), large.copy()
    values[2]["one"][290, 17] += 0.12
    values[3]["broken"][5, :3] = numpy.nan
    assert diff(values).text.splitlines() == [
        "one differs on rank 2 (max 1.2e-1)",
        "every differs on rank 1 (max 2.5e-1 or more)",
        "broken differs on rank 3 (3 NaN, not 0)",
        "1 other is equal",
    ]


def test_differences_that_cancel_out():
    same, cancelling = numpy.zeros(10_000), numpy.zeros(10_000)
    cancelling[[0, 1, 9000]] = 5, -5, 0.001
    assert diff([same, cancelling, same, same], "cancelling").text == "cancelling differs on rank 1 (max 5 or more)"


def test_nested_values_at_different_lines_and_steps():
    usual = {"w": [numpy.ones((2, 3)), numpy.ones(2)], "lr": 0.1, "log": sys.stdout}
    ranks = [
        at({**usual, "lr": 0.2}, "job.py:24", "step=41"),
        at({**usual, "w": [numpy.ones((2, 3)), numpy.ones(3)]}, "job.py:24", "step=41"),
        at({**usual, "extra": 1}, "job.py:26", "step=40"),
    ]
    assert diff(ranks).text.splitlines() == [
        "w[1] differs on rank 1 (float64 (3,), not float64 (2,))",
        "lr differs on rank 0 (0.2, not 0.1)",
        "extra differs on rank 2 (the others lack it)",
        "1 other is equal",
        "Not compared: 1 value, such as log (no tensor, array, number or text).",
        "The ranks were at different lines: job.py:24 on ranks 0-1; job.py:26 on rank 2.",
        "The ranks were at different steps: step=41 on ranks 0-1; step=40 on rank 2.",
    ]


def test_parts_whose_names_are_alike_are_kept_apart():
    values = [{"a.b": odd, "a": {"b": 0}, "m": numpy.ma.array([1], mask=[odd])} for odd in (0, 0, 1)]
    assert [difference.name for difference in diff(values).differences] == ["a.b", "m.mask"]


def test_only_the_first_ten_tensors_are_measured_and_twenty_are_shown():
    same, odd = [ZEROS] * 25, [ZEROS + 1] * 25
    found = diff([same, same, odd])
    assert [difference.size is not None for difference in found.differences] == [True] * 10 + [False] * 15
    assert found.text.splitlines()[20:] == ["5 more differ, which --json lists"]


@pytest.mark.parametrize(
    ("difference", "shown"), [(0.03, "3e-2"), (0.13, "1.3e-1"), (1, "1"), (2.5, "2.5"), (10, "1e1"), (1e-10, "1e-10")]
)
def test_the_largest_difference_has_two_digits(difference, shown):
    assert diff([ZEROS, ZEROS, ZEROS + difference]).text == f"state differs on rank 2 (max {shown})"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1], "`diff` needs two"),
        ([Rank(error="NameError: name 'modle' is not defined")] * 3, "'modle' is not defined +ranks 0-2"),
        ([1, Rank(error="no answer")], "fewer than two processes gave a value"),
    ],
)
def test_fewer_than_two_values_are_an_error(values, message):
    with pytest.raises(RaydbgError, match=message):
        diff(values)
