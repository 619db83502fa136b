"""What `memory` and `why` conclude from the processes' reports."""

import pytest

from raydbg.client.features.memory import findings, measured, summary
from raydbg.common.memory.report import Device, Growth, Holder, Limit, Report

from .stuck import inputs

MB, GB = 10**6, 10**9
HOURS = 7200.0
NEAR, GROWS, MAY_STOP = "is running out of memory.", "grows.", "grows, but may well stop."
STEADY = "shows no steady growth in 5s."


def growing(rate, **fields):
    return Growth(rate * MB, is_steady=rate > 0, **fields)


def rank(number, rate=0, *holders, pss=2 * GB, age=HOURS, used=10 * GB, **fields):
    """A rank under a cgroup's limit of 16 GB, which grows by `rate` MB/s."""
    fields = {"growth": growing(rate), "limits": [Limit("cgroup", 16 * GB, used, "/job")], **fields}
    return measured.Measured(inputs.rank(number).entry, Report(pss, age=age, holders=list(holders), **fields))


def holder(rate, path="history", **fields):
    return Holder(path, GB, rate * MB, **fields)


def judge(*processes):
    measured.add_limits(processes)
    return findings.judge(list(processes), 5.0)


def gpu(rate):
    return Device("cuda:0", 60 * GB, 70 * GB, 70 * GB, 0, 80 * GB, growth=growing(rate))


# The processes, the headline, and phrases of the text.
CASES = {
    "nothing grows": ([rank(0, 0, holder(0))], STEADY, "`history` holds 1.0 GB."),
    "a leak": ([rank(0, 25, holder(25))], NEAR, "grows by 25.0 MB/s", "limit (16.0 GB) is reached in 4m"),
    "ranks that share a limit reach it together": (
        [rank(number, 25, holder(25)) for number in range(4)],
        NEAR,
        "In each of ranks 0-3, `history`",
        "is reached in 1m.",
    ),
    "a slow leak": ([rank(0, 1, holder(1))], GROWS, "is reached in 1h40m"),
    "a job that has just begun": ([rank(0, 25, holder(25), age=30)], GROWS, "may still be warming up"),
    "and one that is about to die": ([rank(0, 200, holder(200), age=30)], NEAR, "is reached in 30s"),
    "a buffer that will fit": ([rank(0, 25, holder(25, room=GB))], MAY_STOP, "will stop at about 2.0 GB"),
    "a buffer that will not fit": ([rank(0, 25, holder(25, room=50 * GB))], NEAR),
    "a small holder is not blamed for a large leak": ([rank(0, 25, holder(0.5))], NEAR, "No variable of yours"),
    "a rise below an earlier peak": ([rank(0, growth=growing(25, is_below_peak=True))], MAY_STOP, "higher before"),
    "a holder that grows into freed memory": ([rank(0, 0, holder(5))], MAY_STOP, "freed before"),
    "the odd rank": (
        [rank(0), rank(1, pss=5 * GB), rank(2), rank(3)],
        STEADY,
        "Odd: 5.0 GB in rank 1, against 2.0 GB in ranks 0,2-3.",
    ),
    "graphs on a GPU": (
        [rank(0, 0, holder(100, "losses", place="cuda:0", graphs=500), devices=[gpu(100)])],
        NEAR,
        "`losses` holds 1.0 GB on cuda:0",
        "500 tensors with their autograd graphs",
        "the GPU's size (80.0 GB) is reached in 1m40s",
        "59.0 GB",
    ),
    "a request that Slurm does not enforce": (
        [rank(0, 25, limits=[Limit("slurm_request", GB, None), Limit("node", 500 * GB, 10 * GB)])],
        GROWS,
        "the node's memory (500 GB)",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_text(case):
    processes, headline, *phrases = CASES[case]
    outlook = judge(*processes)
    text = "\n".join(summary.lines_of(outlook, "4711"))
    assert outlook.headline == headline, text
    assert [phrase for phrase in phrases if phrase not in text] == [], text


@pytest.mark.parametrize(
    ("thread", "rate", "verdict", "suspects"),
    [
        (inputs.computing(), 25, "memory", [0]),
        (inputs.computing(), 1, "healthy", []),
        (inputs.reading(), 25, "blocked", [0]),
    ],
)
def test_why_reports_growth_and_blames_it_only_near_the_limit_of_a_job_that_is_not_stuck(
    thread, rate, verdict, suspects
):
    job = [inputs.rank(0, thread, world=1, has_grown=True)]
    inputs.check(inputs.why(job, growth=judge(rank(0, rate, holder(rate)))), verdict, suspects, "`history` holds")


@pytest.mark.parametrize(
    ("process", "needs_one"),
    [(rank(0), False), (rank(0, 8), True), (rank(0, 8, holder(8)), False), (rank(0, 100), False)],
    ids=["no growth", "a small rise", "one that a holder explains", "a large rise"],
)
def test_only_a_small_rise_with_no_holder_needs_a_second_sample(process, needs_one):
    assert findings.needs_second_sample([process], 5.0) is needs_one


@pytest.mark.parametrize(("first", "second", "headline"), [(8, 8, GROWS), (8, 0, STEADY), (0, 8, STEADY)])
def test_such_a_rise_counts_only_if_both_samples_have_it(first, second, headline):
    process = rank(0, second, age=600.0)
    findings.drop_swings([process], [rank(0, first)], 5.0)
    assert judge(process).headline == headline
