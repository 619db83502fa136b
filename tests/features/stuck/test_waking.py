"""Waking a process that has only the hook on changes nothing in it, and it goes back to rest."""

import json
import os
import re
import signal
import socket
import sys
from pathlib import Path

import psutil
import pytest

from raydbg.node_agent import outside, signal_safety
from raydbg.worker_hook.core.process import wake_socket
from tests.support import hangs
from tests.support.seccomp import SECCOMP
from tests.support.world import HOOK, eventually


def start(world, source, **variables):
    job = world.start(sys.executable, hangs.write(world, source), env={**HOOK, **variables})
    hangs.is_up(job)
    return job


def is_at_rest(job):
    has_socket = any(descriptor.is_socket() for descriptor in Path(f"/proc/{job.pid}/fd").iterdir())
    return psutil.Process(job.pid).num_threads() == 1 and not has_socket


@pytest.mark.parametrize(
    "wait", ["read_the_gate()", "wait_for_go()", "os.waitpid(os.fork() or read_the_gate() or os._exit(0), 0)"]
)
def test_a_process_answers_without_a_broker_and_stays_where_it_is(world, wait):
    job = start(world, f"step = [41]\nsay('up')\n{wait}\nprint(step, 'leak' in globals())")
    assert is_at_rest(job)
    assert world.cli("eval", f"pid={job.pid}", "step.append(leak := 42) or step", "--running").startswith("[41, 42]")
    assert "ZeroDivisionError" in world.cli("eval", f"pid={job.pid}", "1 / 0", "--running", status=1)
    slow = "[n for n in iter(int, 1) if n]"
    assert "before the deadline" in world.cli("eval", f"pid={job.pid}", slow, "--running", "--deadline", "3", status=1)
    eventually(lambda: is_at_rest(job))
    assert not world.home.exists()
    hangs.release(world)
    assert job.finish() == "up\n[41, 42] False\n"


def test_pause_starts_a_broker_and_the_process_rests_again_afterwards(world):
    job = start(world, "say('up')\nwait_for_go()")
    for _ in range(2):
        (group,) = json.loads(world.cli("stacks", "--json"))["processes"]
        said = world.cli("pause", *group["ids"])  # The job is on any line of its loop.
        assert re.fullmatch(rf"paused at job.py:\d+  job.py \(pid {job.pid}\)\n", said)
        assert world.attach(*group["ids"], "p 6 * 7", "c").endswith("42\n")
        eventually(lambda: is_at_rest(job))
    assert (len(json.loads(world.cli("broker", "list", "--json"))), world.ls("--running")) == (1, [])
    hangs.release(world)
    job.finish()


def test_stray_signals_do_nothing_and_the_job_sees_no_handler(world):
    job = start(
        world,
        """
        import signal
        assert {signal.getsignal(number) for number in (signal.SIGURG, signal.SIGRTMAX - 7)} == {signal.SIG_DFL}
        modules, lock = set(sys.modules), threading.Lock()
        lock.acquire()
        say("up")
        read_the_gate()
        added = set(sys.modules) - modules - {"_collections", "atexit"}
        print(lock.acquire(timeout=0.2), not added, threading.active_count())
        """,
    )
    for _ in range(200):
        job.send_signal(signal.SIGURG)
    eventually(lambda: is_at_rest(job))
    hangs.release(world)
    assert (job.finish(), world.home.exists()) == ("up\nFalse True 1\n", False)


@pytest.mark.parametrize(
    ("habit", "reason"),
    [
        ("before = signal.signal(signal.SIGURG, lambda *_: os._exit(9))", "a use of its own for SIGURG"),
        ("for n in [signal.SIGURG, *range(40, 65)]: signal.signal(n, lambda *_: os._exit(9))", "a use of its own"),
        ("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])", "it blocks SIGURG"),
        (
            "wait = lambda: ctypes.CDLL(None).read(os.open('gate', 2), bytes(2), 1) == 1 or os._exit(9)",
            "waits in C code",
        ),
        ("signal.signal(10, lambda *_: is_free() or os._exit(9)); wait = signal.pause", "waits for any signal"),
    ],
)
def test_a_process_is_not_signalled_where_that_would_show(world, habit, reason):
    source = f"import signal\nwait = read_the_gate\n{habit}\nsay('up')\nwait()\nprint(is_free(), signal.sigpending())"
    job = start(world, source)
    eventually(lambda: psutil.Process(job.pid).status() == "sleeping")
    assert reason in world.cli("eval", "all", "1", "--running", status=1)
    assert "<module>  job.py:17" in world.cli("stacks", "--locals")
    hangs.release(world)
    if "pause" in habit:
        job.send_signal(10)
    assert job.finish() == "up\nTrue set()\n"


def test_an_address_that_is_only_left_on_the_stack_is_not_taken_for_a_wait_in_c(world, monkeypatch):
    job = start(world, "say('up')\nread_the_gate()")
    eventually(lambda: psutil.Process(job.pid).status() == "sleeping")
    monkeypatch.setattr(signal_safety, "_suspect_on_stack", lambda *_: "libtorch_cpu.so")
    assert signal_safety.why_not_now(psutil.Process(job.pid)) is None
    hangs.release(world)
    job.finish()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be another user")
def test_a_process_does_not_answer_another_user(world):
    job = start(world, "say('up')\nwait_for_go()")
    name = wake_socket.name(f"/proc/{job.pid}", job.pid)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(name)
        os.seteuid(65534)
        try:
            listener.listen()
        finally:
            os.seteuid(0)
        job.send_signal(signal.SIGURG)
        with listener.accept()[0] as connection:
            assert connection.recv(1) == b""
    hangs.release(world)
    assert job.finish() == "up\n"


def test_where_reading_is_forbidden_stacks_says_so_and_wakes_what_it_can(world):
    confined = ("--via", f"{sys.executable} {world.write(SECCOMP, 'confine.py')} no-reading")
    for rank, hook in enumerate(("0", "raydbg.set_trace")):
        start(world, "say('up')\nwait_for_go()", RANK=str(rank), PYTHONBREAKPOINT=hook)
    tree = world.cli("stacks", *confined)
    assert "<module>  job.py:14  <- rank 1" in tree
    assert "rank 0: its container, or the process itself, forbids reading it" in tree


@pytest.mark.parametrize(("scope", "offers"), [(1, True), (2, False)])
def test_the_advice_under_yama(tmp_path, scope, offers):
    (tmp_path / "scope").write_text(f"{scope}\n")
    advice = outside.why_forbidden(str(tmp_path / "scope"))
    assert (f"ptrace_scope is {scope}" in advice, "RAYDBG_PTRACE=1" in advice) == (True, offers)


@pytest.mark.parametrize(("asked", "status"), [("0", 0), ("1", -signal.SIGSYS)])
def test_the_ptrace_policy_is_loosened_only_if_the_user_asks(world, asked, status):
    job = ["env", "PYTHONBREAKPOINT=raydbg.set_trace", f"RAYDBG_PTRACE={asked}", sys.executable, "-c", "pass"]
    world.run(sys.executable, world.write(SECCOMP), "no-loosening", *job, status=status)


@pytest.mark.parametrize(("source", "is_refused"), [("read_the_gate()", True), ("while True: pass", False)])
def test_a_library_counts_at_once_only_if_the_thread_has_not_computed_meanwhile(world, monkeypatch, source, is_refused):
    job = start(world, f"say('up')\n{source}")
    eventually(lambda: not is_refused or psutil.Process(job.pid).status() == psutil.STATUS_SLEEPING)
    findings = iter(["libtorch_cpu.so", None])

    def unwind(pid):
        before = psutil.Process(pid).cpu_times().user
        eventually(lambda: is_refused or psutil.Process(pid).cpu_times().user > before + 0.02)
        return next(findings)

    monkeypatch.setattr(signal_safety, "_waiting_library", unwind)
    assert bool(signal_safety.why_not_now(psutil.Process(job.pid))) == is_refused
