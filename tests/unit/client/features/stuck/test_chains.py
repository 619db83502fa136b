"""Where `why` finds that a chain of waits ends: in another thread, a coroutine, a program, a death or a fork."""

import pytest

from raydbg.protocol import node_agent
from raydbg.protocol.features.stuck.samples import Death, Program

from .inputs import (
    check,
    child_of,
    code,
    computing,
    coroutine,
    event_loop,
    idle_worker,
    in_ray_get,
    library,
    napping,
    on_a_lock,
    process,
    ray_process,
    reading,
    sleeping_thread,
    why,
)


def in_library(file, function, *beneath, **fields):
    return on_a_lock(code("train", 9), library(file, function), *beneath, **fields)


def getting(**fields):
    return in_library("queue.py", "get", wanted="batches", **fields)


def waiting_for_child(pid):
    return in_library("subprocess.py", "wait", children=[pid])


def waiting_in_pool(number):
    return in_library("concurrent/futures/_base.py", "result", name=f"copies_{number}", pool="copies")


def forked(thread, **fields):
    parent = process(1, in_library("multiprocessing/process.py", "join", children=[2]))
    return [parent, child_of(1, 2, thread, name="worker", labels={node_agent.FORKED: "1"}, **fields)]


def looping(*coroutines, **fields):
    return process(1, event_loop(code("<module>", 30), ran=False), *coroutines, **fields)


DEAD_THREAD = Death("thread loader", "died of ValueError (three) at job.py:5 in prefetch")
DEAD_TASK = Death("asyncio task consume", "died of KeyError ('id') at job.py:4 in consume")
IN_POOL = in_library("multiprocessing/pool.py", "get")
IN_FUTURE = in_library("concurrent/futures/_base.py", "result")
POOL_WORKER = on_a_lock(library("multiprocessing/pool.py", "worker"), library("multiprocessing/queues.py", "get"))
READING_OUTPUT = in_library("subprocess.py", "communicate", children=[7], peers=[8])
FULL_PIPE = {"waits_on": "io", "wait": "writes to its stderr, a full pipe"}
IN_TRAINER = on_a_lock(
    code("main", 40),
    library("site-packages/transformers/trainer.py", "train"),
    library("site-packages/transformers/trainer.py", "_save_checkpoint"),
)

# The processes, the verdict, the suspects, and phrases of the text.
CASES = {
    "a queue that nobody fills": (
        [process(1, getting())],
        "blocked",
        ["job.py"],
        "waits for an item from the queue `batches` at job.py:9 in train. No other thread",
    ),
    "its producer has died": ([process(1, getting(), deaths=[DEAD_THREAD])], "blocked", ["job.py"], DEAD_THREAD.how),
    "its producer is stuck": (
        [process(1, getting(shared_with=[1]), reading(name="loader"))],
        "blocked",
        ["job.py"],
        "is blocked. In job.py (pid 1 on n1), the thread loader reads the pipe",
    ),
    "its producer works, and another has died": (
        [process(1, getting(shared_with=[1]), napping("loader", changed=["batch"]), deaths=[DEAD_THREAD])],
        "healthy",
        [],
    ),
    "a thread with no part in the wait shows new values": (
        [process(1, getting(), napping("logger", changed=["lines"]))],
        "blocked",
        ["job.py"],
    ),
    "a program that works": (
        [process(1, waiting_for_child(7), programs=[Program(7, "ffmpeg", 0, is_working=True)])],
        "healthy",
        [],
        "The program ffmpeg (pid 7 on n1) is at work",
    ),
    "a program whose pipe its parent does not read": (
        [process(1, waiting_for_child(7), programs=[Program(7, "ffmpeg", 0, **FULL_PIPE, peers=[1])])],
        "deadlock",
        ["job.py"],
        "ffmpeg (pid 7 on n1) writes to its stderr, a full pipe; at its other end is job.py",
    ),
    "a program that sleeps": (
        [process(1, waiting_for_child(7), programs=[Program(7, "sleep", 0, waits_on="sleep", wait="sleeps")])],
        "unknown",
        [],
    ),
    "a file's lock that another program holds": (
        [
            process(
                1,
                sleeping_thread([code("build", 3)], "io", "waits for a lock on /data/lock", peers=[7]),
                programs=[Program(7, "ninja", 1, waits_on="stopped", wait="is stopped by a signal or a debugger")],
            )
        ],
        "blocked",
        ["job.py"],
        "ninja (pid 7 on n1) is stopped",
        "ninja (pid 7) holds that lock",
    ),
    "a pool whose workers are all idle, though answering raydbg looks like work": (
        [process(1, IN_POOL, programs=[Program(2, "python", 0, is_working=True)]), child_of(1, 2, POOL_WORKER)],
        "blocked",
        ["job.py"],
        "a task was lost",
    ),
    "a pool with one stuck worker": (
        [process(1, IN_POOL), child_of(1, 2, POOL_WORKER), child_of(1, 3, reading(), name="worker")],
        "blocked",
        ["worker"],
    ),
    "a pool with one busy worker": (
        [process(1, IN_POOL), child_of(1, 2, POOL_WORKER), child_of(1, 3, computing())],
        "healthy",
        [],
    ),
    "a fork's lock": (forked(on_a_lock(code("log", 4), wanted="lock")), "blocked", ["worker"], "waits for a lock that"),
    "a fork's OpenMP": (forked(on_a_lock(code("mm", 4)), has_openmp=True), "blocked", ["worker"], "OpenMP", '"spawn"'),
    "a fork's pool": (
        forked(in_library("concurrent/futures/_base.py", "result")),
        "blocked",
        ["worker"],
        "thread pool",
    ),
    "a fork's Ray": (forked(in_ray_get("load", 4)), "blocked", ["worker"], "Ray's connection that it got from its"),
    "a task has died": (
        [looping(coroutine(code("main", 8), library("asyncio/queues.py", "join"), wanted="jobs"), deaths=[DEAD_TASK])],
        "blocked",
        ["job.py"],
        DEAD_TASK.how,
        "the coroutine main awaits `task_done` for every item of the queue `jobs` at job.py:8",
    ),
    "tasks await each other": (
        [looping(coroutine(code("ask", 3), waits_for=[2]), coroutine(code("answer", 6), waits_for=[1]))],
        "deadlock",
        ["job.py"],
        "coroutines that wait for each other",
    ),
    "tasks come and go": ([looping(coroutine(code("fetch", 3), count=50, has_left=True))], "healthy", []),
    "an asyncio server with no client": ([looping(coroutine(code("main", 3), has_server=True))], "healthy", [], "idle"),
    "an actor's calls await a future": (
        [
            ray_process(1, "driver.py", in_ray_get("main", 60)),
            ray_process(2, "Model", idle_worker(), coroutine(code("ask", 18), count=3, call="ask(n=1)"), actor="a1"),
        ],
        "blocked",
        ["Model"],
        "the call ask(n=1), like 2 more, awaits the future at job.py:18",
        "driver.py (pid 1 on n1) waits in ray.get",
    ),
    "a pool's threads wait for their own pool": (
        [process(1, IN_FUTURE, *(waiting_in_pool(number) for number in range(2)))],
        "blocked",
        ["job.py"],
        "Every thread of copies waits for a future, so none is free",
    ),
    "a coroutine waits for its own loop": (
        [process(1, on_a_lock(library("asyncio/events.py", "_run"), *IN_FUTURE.places[0].frames))],
        "blocked",
        ["job.py"],
        "blocks its event loop",
    ),
    "a child has ended, and its own child has the pipe": (
        [process(1, READING_OUTPUT, programs=[Program(8, "tail", 1)])],
        "blocked",
        ["job.py"],
        "The child (pid 7) of job.py (pid 1 on n1) has ended",
        "at its other end is tail (pid 8)",
    ),
    "a trainer library": ([process(1, IN_TRAINER)], "blocked", ["job.py"], "while transformers is saving a checkpoint"),
}


@pytest.mark.parametrize("case", CASES)
def test_verdict(case):
    processes, *expected = CASES[case]
    check(why(processes), *expected)


def test_a_child_that_waits_for_its_own_thread_is_not_told_that_a_fork_is_to_blame():
    processes = forked(on_a_lock(code("save", 4), wanted="lock", waits_for=[1]))
    processes[1].threads.append(reading(name="writer"))
    assert "fork" not in why(processes).text
