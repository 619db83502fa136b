"""raydbg's threads are invisible to `threading`, and go, with the link, when nothing needs them."""

import contextlib
import importlib.util
import os
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import inside
from tests.support.editor import Gateway
from tests.support.world import eventually, need


def test_threading_knows_only_the_jobs_threads(visit):
    job = visit(
        """
        import _thread, threading, time
        started = []
        threading.settrace(lambda *_: started.append(_thread.get_ident()))
        def foreign():
            breakpoint()
            done.release()
        done = _thread.allocate_lock()
        done.acquire()
        _thread.start_new_thread(foreign, ())
        done.acquire()
        print([thread.name for thread in threading.enumerate()], started)
        """,
        "threading.active_count()",
        "p done",
    )
    assert (job.printed, job.answers[0]) == ("['MainThread'] []\n", "1\n")


def test_the_thread_that_pauses_first_can_still_be_joined(visit):
    job = visit("""
        import threading
        thread = threading.Thread(target=lambda: breakpoint())
        thread.start()
        thread.join()
        print("joined")
    """)
    assert job.printed == "joined\n"


def test_a_tiny_stack_size_is_the_jobs_alone(visit):
    job = visit("import threading\nthreading.stack_size(65536)\nbreakpoint()\nprint(threading.stack_size())")
    assert job.printed == "65536\n"


def test_the_thread_and_the_link_go_after_a_pause_and_come_back_for_the_next(world, broker):
    job = world.job("""
        import os, time
        for turn in "ab":
            breakpoint()
            while not os.path.exists(turn):
                time.sleep(0.01)
    """)
    process = psutil.Process(job.pid)

    def descriptors():
        """A Python that was built without getrandom keeps /dev/urandom open."""
        with contextlib.suppress(FileNotFoundError):
            return sum(os.readlink(link) != "/dev/urandom" for link in Path(f"/proc/{job.pid}/fd").iterdir())

    for turn in "ab":
        world.ls(wait=1)
        assert process.num_threads() == 2
        world.attach("all", "p turn", "c")
        eventually(lambda: (process.num_threads(), descriptors()) == (1, 3))
        (world.folder / turn).touch()
    job.finish()


def test_another_jobs_mute_does_not_keep_the_link(world, broker):
    world.job("breakpoint()", "other.py")
    world.ls(wait=1)
    world.cli("continue", "all", "--mute", "--job")
    job = world.job("import signal\nbreakpoint()\nsignal.pause()")
    world.ls(wait=1)
    world.cli("continue", "all")
    eventually(lambda: psutil.Process(job.pid).num_threads() == 1)


@pytest.mark.ray
def test_a_reused_ray_worker_is_clean_again(on_ray):
    job = on_ray.job("""
        import os, time, psutil, ray, threading
        @ray.remote
        class Worker:
            def state(self):
                ours = [link for link in psutil.Process().net_connections("all") if link.fd > 900]
                return len(ours), sorted(thread.name for thread in threading.enumerate())
            def stop(self):
                breakpoint()
                return self.state()
        worker = Worker.remote()
        before = ray.get(worker.state.remote())
        assert ray.get(worker.stop.remote())[0] == 3
        while ray.get(worker.state.remote()) != before:
            time.sleep(0.1)
        print("clean")
    """)
    on_ray.ls(wait=1)
    on_ray.cli("continue", "all")
    assert "clean" in job.finish()


def test_a_fork_gives_no_warning_of_our_thread_but_still_does_of_the_jobs(visit):
    job = visit("""
        import os, sys, threading, warnings
        def warns():
            with warnings.catch_warnings(record=True) as seen:
                warnings.simplefilter("always")
                filters = list(warnings.filters)
                os.fork() or os._exit(0)
                assert warnings.filters == filters
            return len(seen)
        breakpoint()
        alone = warns()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        print(alone, warns() == (sys.version_info >= (3, 12)))
    """)
    assert job.printed == "0 True\n"


@pytest.mark.parametrize("code", ["pass", "breakpoint()"])
def test_subinterpreters_start_pause_and_end(world, mode, code):
    modules = [name for name in ("_interpreters", "_xxsubinterpreters") if importlib.util.find_spec(name)]
    need(modules, "a Python with subinterpreters")
    job = world.job(
        f"""
        import {modules[0]} as interpreters
        child = interpreters.create()
        assert not interpreters.run_string(child, "value = 1; {code}; print('value', value, flush=True)")
        interpreters.destroy(child)
        print("ok")
        """,
        **mode,
    )
    if code != "pass" and (3, 12) <= sys.version_info < (3, 12, 4):
        assert ("cannot pause here" in job.finish(), job.output.endswith("value 1\nok\n")) == (True, True)
        return
    if code != "pass":
        world.ls(wait=1)
        world.attach("all", "value = 2", "c")
    assert job.finish().endswith(f"value {1 if code == 'pass' else 2}\nok\n")


LEAVES_THINGS_BEHIND = """
    import sys, threading
    class Noisy:
        def __del__(self):
            print("finalized")
    sys.stderr = open("never closed", "w")
    breakpoint()
    print("buffered", file=sys.stderr)
    sys.stderr = sys.__stderr__
    print(repr(open("never closed").read()))
    cycle, local = Noisy(), threading.local()
    cycle.cycle, local.value = cycle, Noisy()
"""


@pytest.mark.parametrize("front", ["prompt", "editor"])
def test_what_the_job_leaves_behind_is_flushed_and_finalized_as_without_raydbg(world, mode, front):
    job = world.job(LEAVES_THINGS_BEHIND, PYTHONUNBUFFERED="", **mode)
    world.ls(wait=1)
    if front == "prompt":
        world.attach("all", "print(1)", "c")
    else:
        editor = Gateway(world).editor().attach()
        editor.stop()
        editor.value("print(1)", "repl")
        editor.ask("disconnect")
    assert job.finish().partition("\n")[2] == "'buffered\\n'\nfinalized\nfinalized\n"


def test_a_child_that_a_second_thread_forked_ends_with_that_thread(world, mode):
    job = world.job(
        """
        import os, threading
        def fork():
            if os.fork():
                print("the child ended with", os.wait()[1])
            else:
                breakpoint()
        threading.Thread(target=fork).start()
        threading.Event().wait()
        """,
        **mode,
    )
    world.ls(wait=1)
    world.cli("continue", "all", "--mute")
    job.says("the child ended with 0")


def test_our_parsing_survives_a_collection_in_which_the_job_parses_too(world):
    job = world.job(f"""
        import ast, gc
        ours = {inside.module("ast")}
        gc.callbacks.append(lambda *_: ast.parse("1"))
        print(len(ours.parse("x = [f(1), g(2)];" * 1000).body))
        gc.callbacks.clear()
    """)
    assert job.finish() == "1000\n"
