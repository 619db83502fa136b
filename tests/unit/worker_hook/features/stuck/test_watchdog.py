"""What the watchdogs of a job's ranks say and do together, and when. The job's own time-out is 15 seconds."""

import functools
import re

import pytest

from .inputs import TIME_OUT, Job, Rank

REPORT = "seems to hang"
WAITS = Rank("all_reduce", inputs="Float[1]")
ABSENT = [WAITS, WAITS, Rank()]


@pytest.fixture
def start(monkeypatch):
    return functools.partial(Job, monkeypatch)


def test_one_rank_reports_the_one_that_has_not_arrived(start):
    log = start(ABSENT).run(60).log
    assert re.fullmatch(
        r"raydbg: this job seems to hang, and nothing in it is paused.\n"
        r"raydbg: Ranks 0-1 have waited \d+s in all_reduce of Float\[1\] at job.py:24 \(collective 2\).\n"
        r"raydbg: Rank 2 has not arrived.\n"
        r"raydbg: The time-out is 15s. To see what each rank is doing, run: raydbg why job=4711\n"
        r"raydbg: all_reduce has waited its time-out of 15s, and nothing is paused.*\n",
        log,
    ), log


def test_every_rank_saves_one_snapshot_whether_it_waits_or_has_not_arrived(start):
    assert sorted(start(ABSENT, grace=0).run(60).saved) == [0, 1, 2]


MISMATCH = [WAITS, WAITS, Rank("barrier")]
RECV = [Rank("recv", is_recorded=False), Rank(), Rank()]
LATE = [Rank("all_reduce", ends=13), Rank("all_reduce", ends=13), Rank()]
MAKES_A_GROUP = Rank("new_group", back_end="", is_recorded=False)
ON_A_GPU = Rank("all_reduce", back_end="nccl")

# The ranks, the job's options, the ranks that fail at the time-out, and phrases of the log.
HANGS = {
    "absent": (ABSENT, {}, [0, 1], "Rank 2 has not arrived"),
    "mismatch": (MISMATCH, {}, [0, 1, 2], "Rank 2 has waited", "different collectives"),
    "recv": (RECV, {}, [0], "in recv at job.py"),
    "late": (LATE, {}, []),
    "set_up": (
        [MAKES_A_GROUP, MAKES_A_GROUP, Rank()],
        {},
        [],
        "new_group has waited its time-out of 15s, but raydbg can end only gloo's collectives",
        "RAYDBG_PEER_GRACE=0",
    ),
    "nccl": ([ON_A_GPU, ON_A_GPU, Rank()], {}, [], "raydbg can end only gloo's collectives"),
    "no_store": (ABSENT, {"has_store": False}, [], "store does not say whether one is paused", "RAYDBG_PEER_GRACE=0"),
    "with no grace, torch ends the wait itself": (ABSENT, {"grace": 0}, []),
}


@pytest.mark.parametrize("case", HANGS)
def test_a_hang_is_reported_once_and_fails_at_the_jobs_own_time_out(start, case):
    ranks, options, failing, *phrases = HANGS[case]
    job = start(ranks, **options).run(60)
    assert job.log.count(REPORT) == 1
    assert [phrase for phrase in phrases if phrase not in job.log] == [], job.log
    assert sorted(job.failed_at) == failing
    assert all(TIME_OUT <= moment < TIME_OUT + 2 for moment in job.failed_at.values()), job.failed_at
    assert ("closed now" in job.log) == bool(failing)


@pytest.mark.parametrize(("setting", "earliest"), [("6", 6), ("", 0.8 * TIME_OUT)])
def test_the_report_comes_after_the_set_time_and_before_the_time_out(start, setting, earliest):
    (moment,) = start(ABSENT, hang=setting).run(60).times_of(REPORT)
    assert earliest <= moment <= TIME_OUT


def test_with_reports_off_a_grace_still_ends_at_the_time_out(start):
    job = start(ABSENT, hang="never").run(60)
    assert (job.times_of(REPORT), job.saved, sorted(job.failed_at)) == ([], [], [0, 1])


def test_with_no_store_the_report_claims_nothing_of_other_ranks(start):
    log = start(ABSENT, has_store=False).run(60).log
    assert not re.search("nothing in it is paused|not arrived", log), log


WAITS_FOR_A_WHILE = Rank("all_reduce", ends=101)

# The ranks, and the job's options.
NO_HANGS = {
    "paused_rank": ([WAITS_FOR_A_WHILE, WAITS_FOR_A_WHILE, Rank(paused_until=100)], {}),
    "paused_child": ([WAITS_FOR_A_WHILE, WAITS_FOR_A_WHILE, Rank()], {"child_paused_until": 100}),
    "lagging_counter": ([Rank(counter_lags=True)] * 3, {}),
    "lagging_counter, with a call that is caught in passing": (
        [Rank("all_reduce", begins=1, ends=2.2, counter_lags=True)] * 3,
        {},
    ),
    "healthy": ([Rank(step_seconds=0.2)] * 3, {}),
    "a wait that ends before it is due": ([Rank("all_reduce", ends=5)] * 3, {}),
    "all ranks are long at work between two collectives": ([Rank()] * 3, {}),
}


@pytest.mark.parametrize("case", NO_HANGS)
def test_what_is_no_hang_is_left_alone(start, case):
    ranks, options = NO_HANGS[case]
    job = start(ranks, **options).run(120)
    assert (job.log, job.failed_at, job.saved) == ("", {}, [])


def test_a_counter_that_lags_hides_no_later_hang(start):
    waits_later = Rank("all_reduce", begins=30, counter_lags=True)
    (moment,) = start([waits_later, waits_later, Rank()]).run(90).times_of(REPORT)
    assert 30 + 6 <= moment <= 30 + TIME_OUT


def test_a_healthy_job_puts_nothing_in_its_store(start):
    assert start([Rank(step_seconds=0.2)] * 3).run(60).store.values == {}


@pytest.mark.parametrize(
    ("ranks", "options"),
    [([WAITS, WAITS, Rank(paused_until=100)], {}), (ABSENT, {"child_paused_until": 100})],
    ids=["a rank", "a child"],
)
def test_the_wait_counts_from_the_end_of_a_pause(start, ranks, options):
    job = start(ranks, **options).run(200)
    (reported_at,) = job.times_of(REPORT)
    assert 100 + 6 <= reported_at <= 100 + TIME_OUT
    assert job.failed_at == pytest.approx({0: 100 + TIME_OUT, 1: 100 + TIME_OUT}, abs=1)


def test_a_pause_is_told_when_ranks_with_no_grace_will_fail(start):
    job = start([WAITS, Rank("all_reduce", begins=3), Rank(paused_until=100)], grace=0).run(10)
    assert TIME_OUT - 1 <= min(job.failure_times_heard) <= TIME_OUT
