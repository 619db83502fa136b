"""Faults inside the job's own process, and in its home folder."""

import json
import os
import sys

import psutil
import pytest

from tests.support import inside
from tests.support.editor import Gateway
from tests.support.world import eventually, need

INJECTED = """
    import json, os, sys
    PRELOAD
    threads = THREADS
    def work():
        value = 41
        breakpoint()
        return value + 1
    def in_child(profile, after=lambda: None):
        if (pid := os.fork()) == 0:
            os.setsid()  # A job of its own, or it would skip the breakpoint at which another has timed out.
            start = threads.start
            threads.start = lambda work: start(lambda: sys.setprofile(profile) or work())
            sys.setprofile(profile)
            result = work()
            sys.setprofile(None)
            after()
            os._exit(result)
        return pid
    def step_of(frame, event):
        module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        # The guard itself, and the functions that lead into and out of it, have no guard around them.
        bare = module.endswith((".boot", ".loader", ".importer", ".importlib", ".entry_points", ".guard", ".stderr"))
        bare = bare or name in ("__enter__", "__exit__", "_go", "_run_thread", "_serve")
        if event == "call" and module.startswith("raydbg.") and not bare:
            return f"{module}:{frame.f_code.co_firstlineno}"
    steps = set()
    def dump():
        with open("steps", "w") as out:
            json.dump(sorted(steps - {None}), out)
    os.waitpid(in_child(lambda frame, event, _: steps.add(step_of(frame, event)), dump), 0)
    steps, results = json.load(open("steps")), {}
    for start in range(0, len(steps), 8):
        children = {}
        for step in steps[start : start + 8]:
            def inject(frame, event, _, fired=[]):
                if step_of(frame, event) == step and not fired:
                    fired.append(True)
                    raise RuntimeError(f"injected at {step}.")
            children[step] = in_child(inject)
        results.update({step: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for step, pid in children.items()})
    json.dump(results, open("results", "w"))
"""


SAVING = "; ".join(
    inside.module(f"raydbg.worker_hook.{name}")
    for name in ("startup.entry_points", "features.snapshots.triggers", "features.snapshots.keeping")
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "preload"),
    [
        ("breakpoint()", inside.PRELOAD),
        pytest.param("__import__('raydbg').snapshot('saved/')", SAVING, marks=pytest.mark.exhaustive),
    ],
    ids=["a pause", "a snapshot"],
)
@pytest.mark.provokes_faults
def test_an_exception_at_any_step_of_the_hook_gives_one_warning_and_the_job_continues(world, broker, call, preload):
    source = INJECTED.replace("PRELOAD", preload).replace("breakpoint()", call)
    source = source.replace("THREADS", inside.module("raydbg.worker_hook.runtime.threads"))
    said = world.job(source, RAYDBG_TIMEOUT="0.7", RAYDBG_SNAPSHOTS="0").finish()
    results = json.loads((world.folder / "results").read_text())
    assert len(results) > 50
    assert {step: status for step, status in results.items() if status != 42} == {}
    warnings = [said.count(f"injected at {step}.") for step in results]
    assert (max(warnings), sum(warnings) > 50, "Traceback" in said) == (1, True, False)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_process_that_holds_the_gil_for_over_a_minute_keeps_its_sessions(world, broker):
    job = world.job("""
        import ctypes, os, threading, time
        def work(value):
            breakpoint()
            print(f"value {value}")
        for name in ("terminal", "editor", "idle"):
            threading.Thread(target=work, args=(1,), name=name).start()
        while not os.path.exists("hold"):
            time.sleep(0.01)
        print("holding")
        ctypes.PyDLL(None).sleep(65)
    """)
    before = {entry["id"] for entry in world.ls(wait=3)}
    session = world.client().attach("thread=terminal")
    editor = Gateway(world).editor().attach({"task": "thread=editor"})
    editor.stop()
    (world.folder / "hold").touch()
    job.says("holding")
    eventually(lambda: "may hold the GIL" in world.cli("stacks", "--deadline", "1", "--address", world.address()))
    assert {entry["id"] for entry in world.ls()} == before
    assert (session.run("value += 1"), editor.value("value")) == ("", "1")
    session.run("c")
    editor.go()
    world.cli("continue", "all")
    assert (job.finish().count("value 1"), job.output.count("value 2")) == (2, 1)


def test_forks_while_attached_and_stepping_leave_the_session_alone(world, broker):
    job, session = world.session("""
        import os, time
        breakpoint()
        child = os.fork()
        if child == 0:
            print("child runs on")
            time.sleep(600)
        print("parent")
    """)
    assert session.run("os.waitpid(pid, 0)[1] if (pid := os.fork()) else None") == "0\n"
    session.run("n")
    assert "job.py(4)" in session.run("n")
    job.says("child runs on")
    assert [entry["pid"] for entry in world.ls()] == [job.pid]
    assert psutil.Process(int(session.run("child"))).net_connections() == []
    job.kill()
    eventually(lambda: world.ls() == [], "a dead parent to leave the list, though its child lives")


@pytest.mark.parametrize("options", ["ro", "size=4k"], ids=["read-only", "full"])
def test_a_home_that_cannot_be_written(world, options):
    need(sys.platform == "linux" and os.geteuid() == 0, "root on Linux, to mount a file system")
    world.home.mkdir()
    world.write("x = 1\nbreakpoint()\nprint('x', x)")
    mount = f"mount -t tmpfs -o {options},mode=700 none $RAYDBG_HOME; head -c 9999 /dev/zero >$RAYDBG_HOME/a 2>&-;"
    inside = ("unshare", "--mount", "sh", "-c")
    assert world.run(*inside, f"{mount} raydbg run python job.py", input="x = 2\nc\n").stdout.endswith("x 2\n")
    assert "set RAYDBG_HOME" in world.run(*inside, f"{mount} raydbg broker start --host 127.0.0.1", status=1).stderr


def test_nothing_needs_a_file_lock(world):
    world.write(
        "import fcntl\ndef fail(*_): raise OSError(37, 'No locks')\nfcntl.flock = fcntl.lockf = fail",
        "sitecustomize.py",
    )
    world.env["PYTHONPATH"] = str(world.folder)
    world.run(sys.executable, "-c", "import fcntl; assert fcntl.flock.__name__ == 'fail'")
    world.broker()
    job = world.job("breakpoint()")
    world.cli("attach", "-c", "c")
    assert "the job goes on" not in job.finish()
