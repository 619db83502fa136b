"""When a job's memory is saved, and by whom."""

import pytest

from raydbg.worker_hook.features.memory import nearness
from raydbg.worker_hook.features.memory.nearness import Claimant, Nearness, Reading

MB, GB = 10**6, 10**9


def rooms_at_saves(limit, used_at, seconds):
    watch, now, rooms = Nearness(), 0.0, []
    while now < seconds and (used := int(used_at(now))) < limit:
        watch.add(Reading(now, limit, used, used))
        if watch.is_due:
            watch.note_try()
            rooms.append(limit - used)
        now += watch.seconds_to_next_look
    return rooms


@pytest.mark.parametrize("limit", [GB, 16 * GB, 1000 * GB])
@pytest.mark.parametrize("rate", [10 * MB, 100 * MB, 500 * MB])
def test_a_leak_is_saved_a_few_times_and_last_close_to_the_end(limit, rate):
    rooms = rooms_at_saves(limit, lambda now: 100 * MB + rate * now, 10**6)
    assert 1 <= len(rooms) <= 12
    assert nearness.BYTES_TO_SAVE <= rooms[-1] < max(140 * MB, rate)


@pytest.mark.parametrize(
    ("limit", "used_at", "saves"),
    [
        (16 * GB, lambda now: 14 * GB, 0),
        (1000 * GB, lambda now: 950 * GB, 0),
        (16 * GB, lambda now: min(now * GB, 9 * GB), 0),
        (16 * GB, lambda now: 15 * GB, 1),
        (16 * GB, lambda now: 14.9 * GB + now % 10 * 10 * MB, 6),
        (16 * GB, lambda now: 15.95 * GB, 0),
    ],
    ids=["far", "far on a large node", "loading", "near and steady", "swinging for an hour", "too near to save"],
)
def test_a_job_that_lives(limit, used_at, saves):
    assert len(rooms_at_saves(limit, used_at, 3600)) == saves


@pytest.mark.parametrize(
    ("claimants", "slot"),
    [
        ([Claimant("other", 9 * GB, 1000), None], 1),
        ([None, Claimant("this", 9 * GB, 1000)], 1),
        ([Claimant("alike", 0.95 * GB, 1000), Claimant("alike too", GB, 1000)], None),
        ([Claimant("alike", GB, 1000), Claimant("lighter", 0.5 * GB, 1000)], 1),
        ([Claimant("long ago", 9 * GB, 100), Claimant("heavier", 2 * GB, 1000)], 0),
    ],
)
def test_who_gets_a_slot(claimants, slot):
    assert nearness.slot_for(Claimant("this", GB, 1000), claimants) == slot
