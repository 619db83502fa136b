"""When the watchdog looks, and when it takes a rank for stalled."""

import math
from typing import NamedTuple

import pytest

from raydbg.worker_hook.features.stuck.stalls import Action, Stalls, has_thread_in_call, tick_seconds


class Look(NamedTuple):
    now: float
    counters: int
    marks: str = ""  # One letter for each call that is under way.
    is_in_call: bool = False
    set_ups: int = 0


def after(*looks, stalls=None):
    stalls = stalls or Stalls()
    for look in looks:
        stalls.look(look.now, look.counters, set(look.marks), is_in_call=look.is_in_call, set_ups=look.set_ups)
    return stalls


@pytest.mark.parametrize(
    ("hang_seconds", "time_out", "updates_peers", "seconds"),
    [
        (1440, 1800, False, 5),
        (1440, 1800, True, 2),
        (12, 15, False, 1),
        (12, 15, True, 1),
        (math.inf, 24, False, 2),
        (math.inf, math.inf, False, 5),
        (0.1, 1800, False, 0.1),
    ],
)
def test_time_between_looks(hang_seconds, time_out, updates_peers, seconds):
    assert tick_seconds(hang_seconds=hang_seconds, time_out=time_out, updates_peers=updates_peers) == seconds


# The looks, and since when the rank has stalled after the last of them.
STALLS = {
    "no call is under way": ([Look(0, 1), Look(5, 1)], math.inf),
    "one call stays": ([Look(0, 1), Look(5, 2, "a"), Look(10, 2, "a")], 5),
    "the call has ended": ([Look(0, 1, "a"), Look(5, 2)], math.inf),
    "each look finds another call": ([Look(0, 1, "a"), Look(5, 2, "b"), Look(10, 3, "c")], 10),
    "one group stands while another moves": ([Look(0, 1, "ax"), Look(5, 2, "ay"), Look(10, 3, "az")], 0),
    "a thread is in a call that no counter shows": ([Look(0, 1, "", True), Look(5, 1, "", True)], 0),
    "a thread is in a call, and the counters move": ([Look(0, 1, "", True), Look(5, 2, "", True)], 5),
    "a thread makes one group after another": ([Look(0, 1, "", True, 1), Look(5, 1, "", True, 3)], 5),
    "a thread has left its call in between": ([Look(0, 1, "", True), Look(5, 1), Look(10, 1, "", True)], 10),
}


@pytest.mark.parametrize("case", STALLS)
def test_since_when_a_rank_has_stalled(case):
    looks, since = STALLS[case]
    assert after(*looks).since == since


# The calls under way from time 0, the time now, RAYDBG_HANG, the time-out, whether it is paused, and the action.
ACTIONS = {
    "a short wait": ("a", 2.9, 12, 15, False, Action.NOTHING),
    "a quarter of the time until a report": ("a", 3.1, 12, 15, False, Action.FOLLOW_WAIT),
    "under a minute of a long time-out": ("a", 59, 1440, 1800, False, Action.NOTHING),
    "over a minute of a long time-out": ("a", 61, 1440, 1800, False, Action.FOLLOW_WAIT),
    "with no report, a grace must still end in time": ("a", 4, math.inf, 15, False, Action.FOLLOW_WAIT),
    "a paused rank does not count as waiting": ("a", 100, 12, 15, True, Action.NOTE_PAUSE),
    "a pause is noted at once": ("", 0, 12, 15, True, Action.NOTE_PAUSE),
    "no call for a while": ("", 11, 12, 15, False, Action.NOTHING),
    "no call for as long as a report takes": ("", 13, 12, 15, False, Action.SEE_IF_MISSED),
    "no call, and reports are off": ("", 10_000, math.inf, 15, False, Action.NOTHING),
}


@pytest.mark.parametrize("case", ACTIONS)
def test_action(case):
    marks, now, hang_seconds, time_out, is_paused, action = ACTIONS[case]
    stalls = after(Look(0, 1, marks), Look(now, 1, marks))
    assert stalls.action(now, hang_seconds=hang_seconds, time_out=time_out, is_paused=is_paused) is action


def test_a_counter_that_lags_is_no_stall_and_hides_no_other():
    stalls = after(Look(0, 1, "a"))
    stalls.clear(stalls.marks_from(0))
    assert after(Look(5, 1, "a"), stalls=stalls).since == math.inf
    assert after(Look(10, 2, "ab"), stalls=stalls).since == 10


def test_a_cleared_mark_counts_again_once_it_has_gone_and_come_back():
    stalls = after(Look(0, 1, "a"))
    stalls.clear(stalls.marks_from(0))
    assert after(Look(5, 2), Look(10, 3, "a"), stalls=stalls).since == 10


def test_a_rank_that_has_seen_the_others_report_looks_again_only_after_it_has_moved():
    stalls = after(Look(0, 1))
    stalls.forget_stillness()
    assert after(Look(50, 1), stalls=stalls).still_seconds(50) < 0
    assert after(Look(60, 2), stalls=stalls).still_seconds(80) == 20


def test_the_marks_of_a_moment_say_whether_a_thread_was_in_a_call():
    stalls = after(Look(0, 1, "a"), Look(5, 1, "a", is_in_call=True))
    assert [has_thread_in_call(stalls.marks_from(moment)) for moment in (0, 5)] == [False, True]
