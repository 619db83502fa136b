"""The job's signals, its faulthandler and the way it dies are the same with the hook on as with it off."""

import subprocess
import sys

import pytest

from tests.support.world import HOOK

PRELUDE = """
import ctypes, faulthandler, os, resource, signal, sys, time
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
log, libc = open("log", "w"), ctypes.CDLL(None)
libc.signal.restype = ctypes.c_void_p
def die_of(number):
    os.kill(os.getpid(), number)
    time.sleep(0.2)
"""
PATTERNS = {
    "C asks for each handler": "print([libc.signal(number, None) for number in (4, 6, 7, 8, 10, 11, 12, 15)])",
    "faulthandler is free": "print(faulthandler.is_enabled(), faulthandler.unregister(15))",
    "its own crash log": "faulthandler.is_enabled() or faulthandler.enable(log)\nos.abort()",
    "a handler, then faulthandler": "signal.signal(15, lambda *_: print('saved'))\n"
    "faulthandler.register(15, log, chain=True)\ndie_of(15)",
    "SIGTERM": "die_of(15)",
    "a segfault": "ctypes.string_at(0)",
    "a crash once a file has stderr's number": "os.close(2)\nlog = open('log', 'w')\nctypes.string_at(0)",
    "the real-time signal that the hook catches": "die_of(57)",
    "SIGURG beside a wake-up descriptor": "reader, writer = os.pipe2(os.O_NONBLOCK)\nsignal.set_wakeup_fd(writer)\n"
    "die_of(signal.SIGURG)\nos.write(writer, b'.')\nprint(os.read(reader, 9))",
}


@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_a_job_ends_as_it_does_without_the_hook(world, pattern):
    def outcome(variables):
        environment = {**world.env, "SLURM_JOB_ID": "7", **variables}
        done = subprocess.run([sys.executable, file], env=environment, cwd=world.folder, capture_output=True)
        return done.returncode, done.stdout, done.stderr, bool((world.folder / "log").read_text())

    file = world.write(PRELUDE + pattern)
    assert outcome(HOOK) == outcome({})


def test_a_job_that_watches_its_wake_up_descriptor_is_woken_only_once_it_has_stopped_that(world):
    job = world.job("""
        import os, select, signal, time
        reader, writer = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(writer)
        step = 7
        print("watching")
        while not os.path.exists("next"):
            assert not select.select([reader], [], [], 0.05)[0]
        signal.set_wakeup_fd(-1)
        print("no longer")
        while not os.path.exists("end"):
            time.sleep(0.05)
    """)
    job.says("watching")
    refused = world.run("raydbg", "eval", f"pid={job.pid}", "step", "--running", status=1)
    assert "wake" in refused.stdout + refused.stderr
    (world.folder / "next").touch()
    job.says("no longer")
    assert world.cli("eval", f"pid={job.pid}", "step", "--running").startswith("7")
    (world.folder / "end").touch()
    job.finish()


def test_an_event_loop_with_signal_handlers_can_be_woken(world):
    job = world.job("""
        import asyncio, os
        async def serve():
            asyncio.get_running_loop().add_signal_handler(15, print, "got a signal")
            print("serving")
            while not os.path.exists("end"):
                await asyncio.sleep(0.05)
        asyncio.run(serve())
    """)
    job.says("serving")
    assert world.cli("eval", f"pid={job.pid}", "6 * 7", "--running").startswith("42")
    (world.folder / "end").touch()
    assert job.finish() == "serving\n"
