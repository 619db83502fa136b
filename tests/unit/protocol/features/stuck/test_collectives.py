"""Which ranks are to blame for a collective that does not end, and how that is said."""

import pytest

from raydbg.protocol.features.stuck import collectives
from raydbg.protocol.features.stuck.samples import Collective


def call(op="all_reduce", *, group="0", members="0-3", number=1, **fields):
    return Collective(group, members, number, op, is_done=False, **fields)


def waits(*calls):
    """One call for each rank in turn, or None for a rank that waits nowhere."""
    return {rank: [own_call] for rank, own_call in enumerate(calls) if own_call}


USUAL = call()
NARROW, WIDE = call("broadcast", inputs="Float[4, 8]"), call("broadcast", inputs="Float[4, 16]")
FIRST_PAIR, SECOND_PAIR = call(group="1", members="0-1"), call(group="2", members="2-3")

# Each rank's calls, the odd ranks, the absent ranks, and the last sentence's start.
CASES = {
    "absent": (waits(USUAL, USUAL, None, USUAL), set(), {2}, "Ranks 0-1,3 wait in all_reduce"),
    "absent, with an empty list": ({**waits(USUAL, USUAL, USUAL), 3: []}, set(), {3}, "Ranks 0-2 wait"),
    "all have arrived": (waits(USUAL, USUAL, USUAL, USUAL), set(), set(), "Ranks 0-3 wait"),
    "mismatch": (waits(USUAL, USUAL, call("barrier"), USUAL), {2}, set(), "These are different collectives"),
    "mismatch with no majority": (
        waits(USUAL, USUAL, call("barrier"), call("barrier")),
        {0, 1, 2, 3},
        set(),
        "These are different collectives",
    ),
    "one call ahead": (waits(call(number=2), USUAL, USUAL, USUAL), {0}, set(), "They have not made the same number"),
    "shapes": (waits(None, NARROW, NARROW, WIDE), {3}, {0}, "It is the same collective, but their tensors differ"),
    "all_to_all may have any shapes": (
        waits(*(call("all_to_all", inputs=f"Float[{size}]") for size in range(4))),
        set(),
        set(),
        "Ranks 0-3 wait in all_to_all",
    ),
    "only a group's members are missed": (waits(FIRST_PAIR), set(), {1}, "Rank 0 waits"),
    "two groups, each with one absent": (waits(FIRST_PAIR, None, SECOND_PAIR), set(), {1, 3}, "Rank 2 waits"),
    "a rank that waits for an absent one is not to blame": (
        waits(USUAL, USUAL, SECOND_PAIR),
        set(),
        {3},
        "Rank 2 waits",
    ),
    "groups that wait for each other": (
        waits(USUAL, USUAL, USUAL, SECOND_PAIR),
        {3},
        set(),
        "Ranks wait in different groups",
    ),
    "a recv whose peer is unknown": (waits(call("recv", members="", number=0)), set(), set(), "Rank 0 waits in recv"),
}


@pytest.mark.parametrize("case", CASES)
def test_who_is_to_blame(case):
    calls, odd, absent, last_sentence = CASES[case]
    found = collectives.explain(calls, {})
    assert (found.odd, found.absent) == (odd, absent)
    assert [*found.sentences, *found.causes][-1].startswith(last_sentence), found


@pytest.mark.parametrize(
    ("calls", "lines", "sentence"),
    [
        (
            waits(call("barrier", waited=3120), call("barrier", waited=60)),
            {0: "job.py:24", 1: "job.py:24"},
            "Ranks 0-1 have waited 52m in barrier at job.py:24 (collective 1).",
        ),
        (
            waits(call(number=2, inputs="Float[1]", waited=6)),
            {0: "job.py:9"},
            "Rank 0 has waited 6s in all_reduce of Float[1] at job.py:9 (collective 2).",
        ),
        (
            waits(call(number=0), call(number=0)),
            {0: "job.py:9", 1: "job.py:20"},
            "Ranks 0-1 wait in all_reduce at job.py:9 and job.py:20.",
        ),
        (waits(FIRST_PAIR), {}, "Rank 0 waits in all_reduce (collective 1 of the group of ranks 0-1)."),
    ],
)
def test_a_wait_is_described_with_all_that_is_known_of_it(calls, lines, sentence):
    assert collectives.explain(calls, lines).sentences == [sentence]
