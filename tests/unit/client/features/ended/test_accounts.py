"""What is said of a job that has ended, from made-up records and snapshots."""

import re

import pytest

from raydbg.client.features.ended import account, past_jobs
from raydbg.protocol.features.ended import KilledProcess, LogFacts, Records, SlurmRecord, Step
from raydbg.protocol.features.snapshots import Header, Listed
from raydbg.protocol.ls_entry import Entry

START, END = 10_000, 20_000
LOST_PEER = "RuntimeError: Connection closed by peer"


def rank(number):
    return Entry(f"id{number}", "train.py", host="n1", pid=number, rank=number, job="7", labels={"slurm.job_id": "7"})


def snapshot(number, cause, before_end, exception=None, step=None, **fields):
    entry = rank(number)
    entry.labels.update({"slurm.step_id": step} if step else {})
    entry.exception = exception
    return Listed(Header(2, entry, cause, END - before_end, users_place="fit (train.py:9)", **fields), "", 0)


def killed(number, signal):
    return KilledProcess(rank(number), signal, END - 1, 1, START)


def job(state, **fields):
    return SlurmRecord("7", "7", "fit", state, START, START, END, nodes="n1", **fields)


def step(name, state, start, end, **fields):
    return Step(name, state, started_at=END - start, ended_at=END - end, **fields)


LEAK = snapshot(2, "memory", 52, step="0", summary="`cache` holds 9 GB.", slot="memory0")
PROBE = snapshot(0, "exception", 60.5, "ImportError: apex")
MEMORY = snapshot(2, "memory", 3, summary="`cache` holds 9 GB.", slot="memory0")
# The record, the snapshots, the launcher's notes, what must be said, and whose snapshot is to be opened.
CASES = {
    "a cgroup's kill": (
        job("FAILED", steps=[Step("0", "OUT_OF_MEMORY")]),
        [MEMORY, snapshot(0, "exception", 1, LOST_PEER)],
        [],
        "ran out of memory.*`cache` holds.*Rank 0, on n1, failed.*another process had gone",
        2,
    ),
    "as many failures on one line as are kept": (
        job("FAILED"),
        [snapshot(number, "exception", 3 - number, "ValueError: empty") for number in range(3)],
        [],
        "Rank 0, on n1, failed first.*rank 2.*More may have failed",
        0,
    ),
    "the node's kill": (job("FAILED"), [MEMORY], [killed(2, 9)], "most likely for lack of memory.*Rank 2.*SIGKILL", 2),
    "a fault, long after memory was near": (
        job("FAILED"),
        [snapshot(2, "memory", 5000, slot="memory0"), snapshot(0, "exception", 1, LOST_PEER)],
        [killed(1, 11)],
        r"after 2h46m\.\nRank 1, on n1, went first: it was killed by SIGSEGV.*Then rank 0",
        0,
    ),
    "an error near the limit": (
        job("FAILED"),
        [MEMORY, snapshot(1, "exception", 2, "KeyError: 3")],
        [killed(0, 6)],
        r"after 2h46m\.\nRank 1, on n1, failed in fit",
        1,
    ),
    "a peer whose clock is early": (
        job("FAILED"),
        [snapshot(0, "exception", 3, LOST_PEER), snapshot(1, "exception", 2, "KeyError: 3")],
        [],
        "Rank 1, on n1, failed first.*Then rank 0",
        1,
    ),
    "a crash, and then a wait until the limit": (
        job("TIMEOUT", time_limit=9960),
        [snapshot(1, "exception", 7200, "KeyError: 3"), snapshot(0, "time_limit", 100, slot="collective0")],
        [],
        r"time limit \(2h46m\).*Rank 1, on n1, failed in .*, 2h before the end.*Rank 0, on n1, waited in a collective",
        1,
    ),
    "the odd rank": (
        job("TIMEOUT"),
        [snapshot(0, "time_limit", 110, slot="running0"), snapshot(5, "time_limit", 100, slot="still0")],
        [],
        "Rank 5, on n1, stood still.*Rank 0, on n1, was running",
        5,
    ),
    "a child's error that was handled": (
        job("CANCELLED", cancelled_by="admin"),
        [snapshot(0, "exception", 5, "KeyError: 3", run="7:child")],
        [],
        "cancelled by admin [^K]*The last snapshot is of rank 0",
        0,
    ),
    "an earlier job with that id": (
        job("FAILED"),
        [snapshot(0, "exception", 15_000, "E")],
        [],
        "No snapshot was kept",
        None,
    ),
    "a probe that failed, and then a fault": (
        job("FAILED", steps=[step("0", "CANCELLED", 60, 1, signal=11)]),
        [PROBE],
        [],
        "step 0 went first: it was killed by SIGSEGV.*Earlier, rank 0.*apex. The job went on",
        0,
    ),
    "the same with no sacct": (
        job("FAILED", log=LogFacts("log", killed_tasks="1", killed_on="n1", signal=11)),
        [PROBE],
        [],
        "task 1, on n1, went first: it was killed by SIGSEGV",
        0,
    ),
    "a probe that failed, and then the time limit": (
        job("TIMEOUT"),
        [PROBE, snapshot(5, "time_limit", 20, slot="still0", run_began_at=END - 60)],
        [],
        "Rank 5, on n1, stood still.*Earlier, rank 0",
        5,
    ),
    "a step out of memory, and then an error": (
        job("FAILED", steps=[step("0", "OUT_OF_MEMORY", 90, 50), step("1", "FAILED", 50, 1)]),
        [LEAK, snapshot(1, "exception", 2, "KeyError: 3", step="1")],
        [],
        "^Job 7 failed.*KeyError.*Earlier, step 0 ran out of memory.*`cache` holds",
        1,
    ),
    "those with no sacct": (
        job("FAILED", log=LogFacts("log", ["0"])),
        [LEAK, snapshot(1, "exception", 2, "KeyError: 3", step="1")],
        [],
        "^Job 7 failed.*KeyError.*Earlier, step 0 ran out of memory",
        1,
    ),
    "a step out of memory, and then a cancel": (
        job("CANCELLED", cancelled_by="root", steps=[step("0", "OUT_OF_MEMORY", 90, 50), step("1", "", 50, 0)]),
        [LEAK],
        [],
        "^Job 7 was cancelled by root.*Earlier, step 0 ran out of memory",
        2,
    ),
    "a script that went on": (
        job("COMPLETED", steps=[Step("0", "FAILED", 1)], log=LogFacts("log")),
        [snapshot(0, "exception", 5, "KeyError: 3")],
        [],
        "KeyError: 3.*went on after 1 step",
        0,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_accounts(case):
    record, listed, notes, pattern, opened = CASES[case]
    (found,) = past_jobs.join(Records([record], notes), [], listed, [])
    said = account.of(found, END + 60)
    assert re.search(pattern, "\n".join(said.lines), re.DOTALL), said.lines
    assert said.next == (["jobs", "--ended"] if opened is None else ["open", f"id{opened}"])


def test_runs_from_one_shell_are_jobs_of_their_own_and_a_running_one_has_not_ended():
    def crash(at):
        return Listed(Header(2, Entry(f"id{at}", job="host:1"), "exception", at, run_began_at=at - 5), "", 0)

    listed = [crash(100), crash(102), crash(110)]
    assert [len(found.snapshots) for found in past_jobs.join(Records(), [], listed, [])] == [2, 1]
    assert past_jobs.join(Records(), [], listed, [Entry("", job="host:1")]) == []
