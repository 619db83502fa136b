"""Whatever happens at the prompt, the job goes on as it would have without raydbg."""

import shutil
import signal
from pathlib import Path

import pytest

import raydbg
from tests.support.world import eventually

PREEMPTED = """
    import signal, sys, time
    class Preempted(Exception):
        pass
    def handler(*_):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        print("checkpoint")
        raise {error}
    def work():
        breakpoint()
        while not print("busy"):
            time.sleep(600)
        return
    signal.signal(signal.SIGTERM, handler)
    try:
        work()
    finally:
        print("cleaned up")
"""


@pytest.mark.parametrize(("error", "status"), [("Preempted()", 1), ("SystemExit(7)", 7)])
@pytest.mark.parametrize("command", [None, "print('busy'); time.sleep(600)", "until 12"])
def test_a_signal_handler_runs_and_its_exception_ends_the_job(world, broker, error, status, command):
    job, session = world.session(PREEMPTED.format(error=error))
    if command:
        session.send(command)
        eventually(lambda: "busy" in getattr(session.event(1), "text", ""))
    job.send_signal(signal.SIGTERM)
    assert "checkpoint\ncleaned up\n" in job.finish(status)


def test_the_standard_streams_behave_the_same_during_a_step(world, broker):
    job, session = world.session("""
        import io, sys
        breakpoint()
        sys.stdout.tag = isinstance(sys.stdout, io.TextIOBase)
        sys.stdout.write = lambda text, write=sys.stdout.write: write(text.upper())
        print("quiet")
        with sys.stderr as closing: closing.write("closed\\n")
        print("tag", sys.stdout.tag, sys.stderr.closed)
    """)
    for _ in range(5):
        session.run("n")
    session.run("c")
    assert job.finish().endswith("QUIET\nclosed\nTAG TRUE TRUE\n")


@pytest.mark.parametrize("commands", [("c",), ("n", "p big", "c")])
def test_a_frames_variables_are_freed_when_it_returns(world, broker, commands):
    job, session = world.session("""
        import gc
        class Big:
            def __del__(self): print("freed")
        def work():
            big = Big()
            breakpoint()
            return 1
        gc.disable()
        work()
        print("returned")
    """)
    for command in commands:
        session.run(command)
    assert job.finish().endswith("freed\nreturned\n")


def test_a_step_does_not_undo_another_threads_write(world, broker):
    job, session = world.session("""
        import threading
        def work():
            shared = "old"
            def change():
                nonlocal shared
                shared = "new"
            breakpoint()
            other = 0
            print("shared is", shared)
        work()
    """)
    for command in ("n", "t = threading.Thread(target=change); t.start(); t.join(); other = 1", "c"):
        session.run(command)
    assert "shared is new" in job.finish()


def test_a_repr_that_exits_and_a_function_that_sets_a_global(world, broker):
    job, session = world.session("""
        class Nasty:
            def __repr__(self): raise SystemExit(3)
        def work():
            breakpoint()
            return Nasty()
        level = 1
        work()
        print("level", level)
    """)
    assert "repr() failed" in session.run("r")
    for command in ("def raise_level():\n    global level\n    level = 2\n", "raise_level()", "c"):
        session.run(command)
    assert "level 2" in job.finish()


def test_a_job_that_can_start_no_thread_is_still_debugged(world, broker):
    job, session = world.session("""
        import threading
        threading.stack_size(1 << 46)
        value = 1
        breakpoint()
        print("value", value)
    """)
    for command in ("value = 2", "n", "c"):
        session.run(command)
    assert ("no thread can start" in job.finish(), "value 2" in job.output) == (True, True)


@pytest.mark.provokes_faults
def test_a_job_with_no_descriptors_left_gets_one_warning(world, broker):
    job = world.job(
        "import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))\nfor _ in 'ab': breakpoint()\nprint('on')"
    )
    assert (job.finish().count("the job goes on"), job.output.endswith("on\n")) == (1, True)


@pytest.mark.provokes_faults
def test_a_damaged_install_gets_one_warning(world):
    copy = shutil.copytree(Path(raydbg.__file__).parent, world.folder / "installed/raydbg")
    (copy / "worker_hook/runtime/guard.py").write_text("cut (short")
    said = world.job("breakpoint()\nprint('went on')", PYTHONPATH=str(copy.parent)).finish()
    assert (said.startswith("raydbg: cannot pause here (SyntaxError"), said.endswith("\nwent on\n")) == (True, True)
