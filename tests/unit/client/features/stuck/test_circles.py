"""What `why` says of threads, and of Ray's actors, that wait for each other."""

import pytest

from raydbg.protocol.node_agent import RayTask

from .inputs import (
    check,
    code,
    computing,
    in_collective,
    in_ray_get,
    joining,
    library,
    on_a_lock,
    process,
    rank,
    ray_process,
    ray_tables,
    reading,
    unfinished,
    why,
)


def taking(name, *, from_thread, beneath=()):
    """A thread that waits for a lock, which the thread with that index holds."""
    return on_a_lock(code("take", 19), *beneath, name=name, waits_for=[from_thread], wanted="theirs")


IN_CONDITION = [library("threading.py", "__enter__")]
LOCKS = [joining(), taking("ann", from_thread=2), taking("bob", from_thread=1), reading(name="give_way")]
CONDITIONS = [
    joining(),
    taking("ann", from_thread=2, beneath=IN_CONDITION),
    taking("bob", from_thread=1, beneath=IN_CONDITION),
]

# The processes, the verdict, the suspects, and phrases of the text.
THREADS = {
    "locks": ([process(1, *LOCKS)], "deadlock", ["job.py"], "ann waits for `theirs`, which bob holds, at job.py:19"),
    "conditions": (
        [process(1, *CONDITIONS)],
        "deadlock",
        ["job.py"],
        "waits for `theirs`, which ann holds, at job.py:19",
    ),
    "locks, beside a busy rank": ([rank(0, computing()), rank(1, *LOCKS)], "deadlock", [1]),
    "locks, in a Ray task": (
        [ray_process(1, "driver.py", in_ray_get("main", 5)), ray_process(2, "alone", *LOCKS, task="t1")],
        "deadlock",
        ["alone"],
    ),
    "locks, in every rank": ([rank(0, *LOCKS), rank(1, *LOCKS)], "deadlock", [0, 1]),
    "locks, which keep a rank from a collective": (
        [rank(0, in_collective("barrier"), calls=[unfinished("barrier", members="0-1")]), rank(1, *LOCKS)],
        "deadlock",
        [1],
    ),
    "three threads": (
        [process(1, taking("ann", from_thread=1), taking("bob", from_thread=2), taking("cy", from_thread=0))],
        "deadlock",
        ["job.py"],
        "waits for `theirs`, which bob holds, at job.py:19",
        "waits for `theirs`, which cy holds, at job.py:19",
        "waits for `theirs`, which ann holds, at job.py:19",
    ),
    "a join of a thread that wants the joiner's lock": (
        [process(1, on_a_lock(code("main", 30), waits_for=[1]), taking("ann", from_thread=0))],
        "deadlock",
        ["job.py"],
        "waits for ann to end at job.py:30",
    ),
    "the only thread takes its own lock again": (
        [process(1, taking("MainThread", from_thread=0))],
        "deadlock",
        ["job.py"],
        "which it holds itself",
    ),
    "signalled: another thread may release that lock": (
        [process(1, taking("MainThread", from_thread=0), reading(name="releaser"))],
        "blocked",
        ["job.py"],
        "which it holds itself",
    ),
    "a chain of waits that ends in a thread that reads": (
        [process(1, taking("ann", from_thread=1), taking("bob", from_thread=2), reading(name="cy"))],
        "blocked",
        ["job.py"],
    ),
}


@pytest.mark.parametrize("case", THREADS)
def test_threads(case):
    processes, *expected = THREADS[case]
    check(why(processes), *expected)


ASKS = [RayTask("ask1", "Peer.ask", "driver", "a1", "n1", 11), RayTask("ask2", "Peer.ask", "driver", "a2", "n1", 12)]
FIRST_CALLS_SECOND = RayTask("answer2", "Peer.answer", "ask1", "a2", "", 0)
SECOND_CALLS_FIRST = RayTask("answer1", "Peer.answer", "ask2", "a1", "", 0)
CIRCLE = ray_tables(tasks=[*ASKS, FIRST_CALLS_SECOND, SECOND_CALLS_FIRST])


def peers(thread_of_second):
    return [
        ray_process(1, "driver.py", in_ray_get("main", 60)),
        ray_process(11, "Peer", in_ray_get("ask", 31), actor="a1", task="ask1"),
        ray_process(12, "Peer", thread_of_second, actor="a2", task="ask2"),
    ]


def test_actors_that_wait_for_each_others_calls():
    answer = why(peers(in_ray_get("ask", 31)), ray=CIRCLE)
    check(answer, "deadlock", ["Peer", "Peer"], "It has called Peer.answer, which is queued behind Peer.ask")


NO_CIRCLE = {
    "only one has called the other": (in_ray_get("ask", 31), ray_tables(tasks=[*ASKS, FIRST_CALLS_SECOND]), None),
    "one computes, and does not wait for its call": (computing(), CIRCLE, None),
    "the calls were made during the sample": (in_ray_get("ask", 31), CIRCLE, ray_tables(tasks=ASKS)),
}


@pytest.mark.parametrize("case", NO_CIRCLE)
def test_actors_that_are_in_no_deadlock(case):
    thread_of_second, tables, earlier_tables = NO_CIRCLE[case]
    assert why(peers(thread_of_second), ray=tables, ray_before=earlier_tables).verdict != "deadlock"
