"""Which verdict a job gets, by what its processes are seen to do: paused, blocked, healthy or unknown."""

from types import SimpleNamespace

import pytest

from raydbg.client.features.stuck import pauses
from raydbg.common.errors import RaydbgError
from raydbg.protocol.features.stuck.samples import Death, Place, SampledThread

from .inputs import (
    check,
    child_of,
    code,
    computing,
    event_loop,
    holding_the_gil,
    idle_worker,
    in_collective,
    in_ray_get,
    joining,
    launcher,
    library,
    napping,
    on_a_lock,
    polling,
    process,
    rank,
    ray_process,
    reading,
    stopped_by_a_signal,
    unfinished,
    why,
)

NOW = 10_000.0
AT_A_BREAKPOINT = on_a_lock(code("<module>", 1), paused=True)
ON_AN_EVENT = on_a_lock(code("heartbeat", 36), library("threading.py", "wait"))
SERVING = on_a_lock(code("main", 9), library("socketserver.py", "serve_forever"), library("selectors.py", "select"))
ON_A_QUEUE = on_a_lock(code("main", 12), library("queue.py", "get"), library("threading.py", "wait"))
MONITOR = SampledThread("Thread-1", [Place([code("monitor_gpus", 4)], 1.0, asleep=True)], changed=["rounds"])
DRIVER = ray_process(1, "driver.py", in_ray_get("main", 60))
YAMA = "Yama forbids reading it"


@pytest.fixture(autouse=True)
def fixed_clock(monkeypatch):
    monkeypatch.setattr(pauses, "time", SimpleNamespace(time=lambda: NOW))


def paused_rank(number, **fields):
    return rank(number, AT_A_BREAKPOINT, state="paused", file="/home/ann/job.py", line=1, paused_at=NOW - 120, **fields)


def async_actor_with_no_hook(loop):
    return ray_process(2, "Server", idle_worker(), loop, actor="a1", task="t1", from_inside=False)


def in_all_reduce(*numbers):
    return [rank(number, in_collective("all_reduce"), calls=[unfinished("all_reduce")]) for number in numbers]


# The processes, the verdict, the suspects, and phrases of the text.
CASES = {
    "pause": (
        [*in_all_reduce(0, 2, 3), paused_rank(1, resumes_at=NOW + 600)],
        "paused",
        [1],
        "Rank 1 has been paused at job.py:1 for 2m; nobody is attached, and it resumes in 10m",
        "Each of ranks 0,2-3 waits in all_reduce",
        "Next: raydbg attach p101",
    ),
    "pause, for a NaN": ([*in_all_reduce(0, 1, 3), paused_rank(2, reason="nan")], "paused", [2]),
    "pause, with someone attached": ([paused_rank(0, holder="ann@laptop")], "paused", [0], "ann@laptop is attached"),
    "pause, with no time-out": ([paused_rank(0)], "paused", [0], "it has no time-out"),
    "pause, after an error": ([paused_rank(0, exception="KeyError: 'x'")], "paused", [0], "after KeyError: 'x'"),
    "many pauses": ([paused_rank(number) for number in range(6)], "paused", [*range(6)], "shows 2 more pauses"),
    "a pause that no broker lists": (
        [process(1, AT_A_BREAKPOINT)],
        "paused",
        ["job.py"],
        "paused at job.py:1, and no broker in reach lists it",
        "Next: raydbg doctor",
    ),
    "a rank that has only been asked to pause": ([rank(0, computing(), state="pausing")], "healthy", []),
    "heartbeat": ([process(1, ON_AN_EVENT, polling("beat"))], "blocked", ["job.py"], "waits for the event"),
    "io": ([process(1, reading())], "blocked", ["job.py"], "/gate at job.py:10 in read_the_gate"),
    "gil": ([process(1, holding_the_gil())], "blocked", ["job.py"], "holds the GIL at job.py:12 in hold_the_gil"),
    "stopped": ([process(1, stopped_by_a_signal())], "blocked", ["job.py"], "is stopped by a signal"),
    "busy": ([process(1, computing())], "healthy", [], "looks healthy", "computes"),
    "io, beside a busy rank": ([rank(0, computing()), rank(1, reading())], "blocked", [1]),
    "busy, beside a busy rank": ([rank(0, computing()), rank(1, computing())], "healthy", []),
    "a lock, beside a busy rank": ([rank(0, computing()), rank(1, ON_AN_EVENT)], "blocked", [1]),
    "stopped, beside a busy rank": ([rank(0, computing()), rank(1, stopped_by_a_signal())], "blocked", [1]),
    "no answer, beside a busy rank": (
        [rank(0, computing()), rank(1, error="no answer: the process may hold the GIL, or be stopped")],
        "blocked",
        [1],
    ),
    "gil, among actors that poll": (
        [
            DRIVER,
            ray_process(10, "Rank", polling(), actor="a0", task="t0", rank=0),
            ray_process(11, "Rank", holding_the_gil(), actor="a1", task="t1", rank=1),
            ray_process(12, "Rank", polling(), actor="a2", task="t2", rank=2),
        ],
        "blocked",
        [1],
    ),
    "io, in a Ray task": ([DRIVER, ray_process(2, "alone", reading(), task="t1")], "blocked", ["alone"]),
    "busy, in a Ray task": ([DRIVER, ray_process(2, "alone", computing(), task="t1")], "healthy", []),
    "with no hook, an async actor awaits, and nothing else runs": (
        [DRIVER, async_actor_with_no_hook(event_loop(ran=False))],
        "blocked",
        ["Server"],
        "as when a coroutine awaits",
        "This was read from outside",
    ),
    "with no hook, an async actor's loop wakes": ([DRIVER, async_actor_with_no_hook(event_loop())], "unknown", []),
    "the main thread joins a thread that computes": ([process(1, joining(), computing())], "healthy", []),
    "the main thread reads while another computes": ([process(1, reading(), computing())], "healthy", []),
    "a launcher reads its ranks' output": ([launcher(reading()), rank(0, computing())], "healthy", []),
    "a loop that only polls makes no progress": (
        [process(1, polling())],
        "blocked",
        ["job.py"],
        "polls at job.py:8 in wait_for_go for the file /data/go, which does not exist",
    ),
    "nor does one that counts its tries": ([process(1, polling(changed=["attempts", "i"]))], "blocked", ["job.py"]),
    "a loop that polls for a rank that computes": ([rank(0, computing()), rank(1, polling())], "healthy", [], "polls"),
    "a loop that sleeps between its steps": ([process(1, napping(changed=["step"]))], "healthy", [], "value in `step`"),
    "a short sleep, and no news": ([process(1, napping())], "unknown", [], "Next: raydbg why job=4711 --sample 30s"),
    "a monitor process hides no hang": (
        [process(1, ON_AN_EVENT), child_of(1, 2, napping(changed=["readings"]), name="monitor")],
        "blocked",
        ["job.py"],
    ),
    "nor do a monitor's readings": (
        [process(1, joining(), napping("monitor", changed=["mem", "self.cpu_percent"]))],
        "blocked",
        ["job.py"],
    ),
    "a loop that watches a flag, beside a monitor that counts": (
        [process(1, polling(target=""), MONITOR)],
        "blocked",
        ["job.py"],
    ),
    "a queue that a server may fill": ([process(1, ON_A_QUEUE, SERVING)], "unknown", [], "an item from the queue"),
    "a queue whose producer has died, beside a server": (
        [process(1, ON_A_QUEUE, SERVING, deaths=[Death("thread loader", "died of KeyError")])],
        "blocked",
        ["job.py"],
        "thread loader died",
    ),
    "with no hook, an event loop that may be a server's": (
        [process(1, event_loop(code("<module>", 9), ran=False), from_inside=False)],
        "unknown",
        [],
        "This was read from outside",
    ),
    "a thread that joins an idle server": (
        [process(1, on_a_lock(code("main", 30), library("threading.py", "join"), waits_for=[1]), SERVING)],
        "healthy",
        [],
        "is idle",
    ),
    "a server with no request": ([process(1, SERVING)], "healthy", [], "is idle"),
    "a server whose request is stuck": ([process(1, SERVING, reading(name="request"))], "blocked", ["job.py"]),
    "an unreadable rank": (
        [rank(0, computing()), rank(1, error=YAMA)],
        "unknown",
        [],
        "Rank 1 could not be seen",
    ),
    "idle workers": ([ray_process(2, "Store", idle_worker(), actor="a1")], "healthy", [], "is idle"),
}


@pytest.mark.parametrize("case", CASES)
def test_verdict(case):
    processes, *expected = CASES[case]
    check(why(processes), *expected)


def test_a_job_with_a_silent_node_is_not_called_healthy():
    check(why([rank(0, computing(), world=1)], left_out=["n2 of job 4711: no answer in time"]), "unknown", [])


def test_a_job_of_which_only_the_launcher_can_be_read_gets_no_verdict():
    with pytest.raises(RaydbgError, match=f"(?s)no process of this job could be seen.*{YAMA}"):
        why([launcher(polling()), rank(0, error=YAMA)])


@pytest.mark.parametrize(
    ("processes", "command"),
    [
        ([rank(0, reading()), rank(1, reading())], "stacks job=4711,rank=0-1 --locals"),
        ([process(7, reading())], "stacks job=4711,pid=7 --locals"),
        ([process(7, computing())], "stacks job=4711 --sample 10s"),
    ],
)
def test_the_next_command_selects_the_suspects_and_keeps_the_route(processes, command):
    assert why(processes, route=["--ssh", "login"]).text.endswith(f"\nNext: raydbg {command} --ssh login")
