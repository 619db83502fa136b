"""What `profile` says of made-up recordings."""

import json

import pytest

from raydbg.common.errors import BadInput
from raydbg.protocol import node_agent
from raydbg.protocol.features.profile import Cores

from .inputs import (
    ALL_REDUCE,
    AUGMENT,
    BACKWARD,
    FORWARD,
    ITEM,
    MAIN,
    NEXT_BATCH,
    RECV,
    code,
    library,
    process,
    profile,
    rank,
    thread,
    waiting,
    worker_of,
)

DECODE = (library("torch/utils/data/_utils/worker.py", "_worker_loop"), code("__getitem__", 5), code("decode", 2))
WAITS_FOR_EVENT = (MAIN, library("threading.py", "wait"))
COMPUTING = thread((1, FORWARD), running=1)


def in_backward(number, *, asleep):
    return rank(number, thread((0.9, BACKWARD), (0.1, FORWARD), running=1 - asleep, lock=asleep))


def actor(pid, *threads):
    return process(pid, *threads, name="Env.step", labels={"ray.actor_id": str(pid), node_agent.RAY_WORKER: "yes"})


def with_a_slow_one(work, share=0.8):
    return [waiting(0, share), waiting(1, share), rank(2, thread(*work, (1 - share, FORWARD)))]


# The processes, the ranks that are suspected, and parts of the text.
CASES = {
    "a function that only one rank runs": (
        with_a_slow_one([(0.8, AUGMENT)]),
        [2],
        "is held up by rank 2, on n1.",
        "In rank 2, 80% of the time goes to augment (train.py:20), against 0% in the others.",
        "In ranks 0-1, 80% of the time goes to waiting in collectives, against 0% in rank 2.",
    ),
    "a function whose time is spread over its callees": (
        with_a_slow_one([(0.27, (*AUGMENT, code(name))) for name in ("crop", "flip", "blur")], 0.81),
        [2],
        "81% of the time goes to augment",
    ),
    "the costliest function is not the one that differs": (
        [waiting(0, 0.3), waiting(1, 0.3), rank(2, thread((0.7, FORWARD), (0.3, AUGMENT)))],
        [2],
        "30% of the time goes to augment",
    ),
    "a whole node": (
        [waiting(number, 0.1 if number < 2 else 0.7, host=f"n{number // 2}") for number in range(6)],
        [0, 1],
        "is held up by node n0, with ranks 0-1.",
        "90% of the time goes to forward (train.py:10), against 30% in the others",
    ),
    "ranks that are asleep in the backward pass wait for the one that is not": (
        [in_backward(0, asleep=0.7), rank(1, thread((0.2, BACKWARD), (0.8, AUGMENT), running=1))],
        [1],
        "In rank 0, 70% of the time goes to waiting in collectives",
    ),
    "a backward pass that computes is no wait": (
        [in_backward(0, asleep=0), rank(1, thread((0.2, BACKWARD), (0.8, AUGMENT), running=1))],
        [],
    ),
    "a wait for a GPU is no collective": (
        [waiting(number, 0.9, ITEM, uses_gpu=True) for number in range(2)],
        [],
        "the CPU only waits for its GPU for 90% of the time",
        "ranks 0-1  0%    100%     0%",
    ),
    "ranks that wait for their GPUs, while one is busy on its CPU": (
        [waiting(0, 0.8, ITEM, uses_gpu=True), waiting(1, 0.1, ITEM, AUGMENT, uses_gpu=True)],
        [1],
        "80% of the time goes to waiting for the GPU",
        "A CPU cannot tell whether its GPU computes or waits for other ranks",
    ),
    "all wait alike": ([waiting(number, 0.8) for number in range(4)], [], "All wait about as long"),
    "only one is ahead": ([waiting(number, share) for number, share in enumerate([0.9, 0.1, 0.1])], []),
    "a gap that so few looks cannot show": ([waiting(0, 0.5, looks=15), waiting(1, 0.25, looks=15)], []),
    "the same gap from many looks": ([waiting(0, 0.5), waiting(1, 0.25)], [1]),
    "the same gap between the stages of a pipeline": ([waiting(0, 0.5, RECV), waiting(1, 0.25, RECV)], []),
    "a stage that is far slower": ([waiting(0, 0.7, RECV), waiting(1, 0.05, RECV)], [1], "waiting to send or receive"),
    "ranks of different steps are not compared": (
        [waiting(number, share, labels={"slurm.step_id": str(number)}) for number, share in enumerate([0.9, 0.0])],
        [],
    ),
    "a loader that cannot keep up": (
        [waiting(0, 0.9, NEXT_BATCH), waiting(1, 0.9, NEXT_BATCH), worker_of(0, 7, thread((1, DECODE)))],
        [0, 1],
        "is starved of data.",
        "In their workers, 100% of the time goes to decode (train.py:2), called by __getitem__.",
    ),
    "all wait for data, and one a little longer": (
        [rank(0, thread((0.95, NEXT_BATCH), (0.05, FORWARD)))]
        + [rank(number, thread((0.7, NEXT_BATCH), (0.3, ALL_REDUCE))) for number in (1, 2)],
        [0, 1, 2],
        "is starved of data.",
    ),
    "one rank's loader": (
        [*with_a_slow_one([(0.8, NEXT_BATCH)]), worker_of(2, 7, thread((1, DECODE)))],
        [2],
        "In rank 2, 80% of the time goes to getting the next batch.",
        "In its workers, 100% of the time goes to decode",
    ),
    "a busy loader that keeps up": ([waiting(0, 0.02, NEXT_BATCH), worker_of(0, 7, thread((1, DECODE)))], []),
    "a thread that fills a queue too slowly": (
        [
            process(
                1,
                thread((1, (MAIN, library("queue.py", "get")))),
                thread((1, (code("fetch", 3, "time.sleep(1)"),)), name="prefetch"),
            )
        ],
        [],
        "mostly waits for its workers or threads.",
        "In the thread prefetch, 100% of the time goes to fetch",
    ),
    "actors that nobody calls, and async ones that only await": (
        [
            process(1, thread((1, (MAIN, library("ray/_private/worker.py", "get"))))),
            actor(2, thread((1, (code("step"),)))),
            actor(3, thread((1, (library("ray/_private/worker.py", "main_loop"),)))),
            actor(4, thread((1, (library("threading.py", "wait"),))), thread((1, (library("threading.py", "run"),)))),
        ],
        [],
        "In actor Env (pid 2), 100% of the time goes to step",
    ),
    "garbage collection": ([rank(0, COMPUTING, collecting=0.6)], [0], "garbage collection takes 30% of the time"),
    "a little garbage collection": ([rank(0, COMPUTING, collecting=0.1)], []),
    "a throttled cgroup": (
        [rank(0, thread((1, FORWARD), running=0.5, queued=0.5), cores=Cores("0-63", 1, 1, 0.5, 0.9))],
        [0],
        "is throttled by its cgroup.",
        "its quota of 0.5 cores ran out in 90% of its periods",
    ),
    "more threads than cores": (
        [rank(0, thread((1, FORWARD), running=0.3, queued=0.7), cores=Cores("0-3", 14, 16))],
        [],
        "16 busy threads share 4 cores. Set OMP_NUM_THREADS",
    ),
    "someone else takes the cores": (
        [rank(0, thread((1, FORWARD), running=0.3, queued=0.7), cores=Cores("0-3", 1, 1))],
        [],
        "Other processes take the 4 cores",
    ),
    "a heartbeat that waits for the GIL costs nothing": (
        [rank(0, COMPUTING, thread((1, (code("beat"),)), name="heartbeat", gil=0.5, sleep=0.5))],
        [],
    ),
    "a rank that could not be read": (
        [waiting(0, 0.8), waiting(1, 0.8), rank(2, error="Yama forbids reading it")],
        [],
        "was seen only in part.",
        "Left out: 1 process: Yama forbids reading it.",
    ),
    "a job that may be stuck": ([rank(0, thread((1, ALL_REDUCE))), rank(1, thread((1, ALL_REDUCE)))], [], "raydbg why"),
}


@pytest.mark.parametrize("case", CASES)
def test_finding(case):
    processes, suspects, *phrases = CASES[case]
    found = profile(processes)
    assert [entry.rank for entry in found.suspects] == suspects, found.text
    assert [phrase for phrase in phrases if phrase not in found.text] == [], found.text


OPAQUE = (code("read_shard", 3, "rows = shard[start:end]"),)
PHASES = {
    "a read in C, which only the kernel shows": (thread((1, OPAQUE), running=0.3, io=0.7), {"compute": 0.3, "io": 0.7}),
    "a sleep whose source is unknown": (thread((1, OPAQUE), running=0.3, sleep=0.7), {"compute": 0.3, "other": 0.7}),
    "a wait for a core is part of the work": (thread((1, FORWARD), running=0.3, queued=0.7), {"compute": 1}),
    "a wait for OpenMP's threads is too": (thread((1, BACKWARD), running=0.3, openmp=0.7), {"compute": 1}),
    "a wait for the GIL is not": (thread((1, BACKWARD), running=0.3, gil=0.7), {"compute": 0.3, "other": 0.7}),
    "a lock that the stacks explain": (
        thread((0.5, BACKWARD), (0.5, WAITS_FOR_EVENT), running=0.5, lock=0.5),
        {"compute": 0.5, "other": 0.5},
    ),
    "a loader's pipe that the stacks explain": (
        thread((0.5, BACKWARD), (0.5, NEXT_BATCH), running=0.2, lock=0.3, io=0.5),
        {"data": 0.5, "compute": 0.2, "collective": 0.3},
    ),
    "a thread that was not polled": (
        thread((1, BACKWARD), running=0.4, unknown=0.6),
        {"compute": 0.4, "collective": 0.6},
    ),
}


@pytest.mark.parametrize("case", PHASES)
def test_phases(case):
    sampled, wanted = PHASES[case]
    (found,) = profile([rank(0, sampled)]).to_json()["processes"]
    assert {phase: share for phase, share in found["phases"].items() if share} == pytest.approx(wanted)


def test_a_functions_share_includes_the_libraries_that_it_calls_and_not_the_users_functions():
    (found,) = profile([rank(0, thread((0.6, FORWARD), (0.3, AUGMENT), (0.1, ITEM)))]).to_json()["processes"]
    rows = [(row["function"], row["share"], row["share_with_callees"]) for row in found["functions"]]
    assert rows == [("forward", 0.6, 0.6), ("augment", 0.3, 0.3), ("main", 0.1, 1)]


def test_a_main_thread_that_only_waits_does_not_stand_for_its_process():
    monitor = thread((1, (code("monitor", 3, "time.sleep(5)"),)), name="monitor")
    threads = thread((1, WAITS_FOR_EVENT)), monitor, thread((0.5, FORWARD), (0.5, NEXT_BATCH), name="trainer")
    assert profile([process(1, *threads)]).to_json()["processes"][0]["thread"] == "trainer"


def test_among_a_thousand_ranks_the_text_stays_short():
    ranks = [waiting(number, 0.0 if number == 777 else 0.6, host=f"n{number // 8}") for number in range(1000)]
    found = profile(ranks)
    assert ([entry.rank for entry in found.suspects], len(found.text.splitlines())) == ([777], 9)


def test_a_trace_sets_only_a_clock_right_that_must_be_wrong(tmp_path):
    clocks = {"n1": 1000.0, "n2": 1000.0, "n3": 1600.0}
    profile(
        [waiting(number, 0.5, host=host, began=clocks[host]) for number, host in enumerate(clocks)], tmp_path / "a.json"
    )
    events = json.loads((tmp_path / "a.json").read_text())["traceEvents"]
    assert [(event["ts"], event["dur"]) for event in events if event["name"] == "all_reduce"] == [(0, 1_000_000)] * 3


def test_a_trace_too_large_to_open_is_refused_at_once(tmp_path):
    with pytest.raises(BadInput, match="choose some ranks"):
        profile([waiting(number, 0.5) for number in range(1025)], tmp_path / "a.json")
