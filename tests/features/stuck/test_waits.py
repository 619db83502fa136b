"""What a process with the hook on tells `why` of its waits, of what has died in it, and of the programs around it."""

import re
import sys

import pytest

from tests.support import hangs
from tests.support.world import free_port, variant

IMPORTS = "import asyncio, concurrent.futures, fcntl, multiprocessing, queue, random, signal, socket, subprocess\n"
STARTS_THREADS_AT_EXIT = not (3, 12) <= sys.version_info < (3, 12, 3)

# A job, the verdict, and a pattern for its text.
CASES = {
    "a producer has died": (
        """
        def prefetch():
            int("three")
        batches, loader = queue.Queue(), threading.Thread(target=prefetch, name="loader")
        loader.start(), loader.join(), say("up")
        batches.get()
        """,
        "blocked",
        r"thread loader died of ValueError .*three.* in prefetch.\n.*an item from the queue `batches`",
    ),
    "a task has died": (
        """
        async def score(jobs):
            {}["reward"]
        async def main():
            jobs = asyncio.Queue()
            jobs.put_nowait(1)
            scorer = asyncio.ensure_future(score(jobs))
            say("up")
            await jobs.join()
        asyncio.run(main())
        """,
        "blocked",
        r"asyncio task score died of KeyError \('reward'\).*\n.*coroutine main awaits `task_done`",
    ),
    "a pool's worker was killed": (
        """
        def tokenize(shard):
            say("up")
            os.kill(os.getpid(), signal.SIGKILL)
        multiprocessing.get_context("fork").Pool(2).map(tokenize, [1])
        """,
        "blocked",
        "the Pool's worker has died",
    ),
    "a child that nobody has collected": (
        """
        results = multiprocessing.Queue()
        child = multiprocessing.get_context("fork").Process(target=os._exit, args=[3])
        child.start(), os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT), say("up")
        results.get()
        """,
        "blocked",
        "has exited with status 3, and nobody has collected it",
    ),
    "a join before the queue is read": (
        """
        context = multiprocessing.get_context("fork")
        results = context.Queue()
        child = context.Process(target=lambda: (results.put("x" * 10**6), say("up")))
        child.start()
        child.join()
        """,
        "deadlock",
        r"cannot exit until its queue has been read.\n.*QueueFeederThread writes to a full pipe",
    ),
    "a program's full pipe": (
        """
        talker = subprocess.Popen(["yes"], stdout=subprocess.PIPE)
        say("up")
        talker.wait()
        """,
        "deadlock",
        r"The program yes \(pid \d+ on \S+\) writes to its stdout, a full pipe; at its other end is job.py",
    ),
    "a grandchild keeps a pipe open": (
        """
        say("up")
        subprocess.run("sleep 600 &", shell=True, capture_output=True)
        """,
        "blocked",
        r"has ended, but a process that inherited its output pipe keeps that open.\n.*other end is sleep",
    ),
    "a program that works": (
        'say("up")\nsubprocess.run(["sha256sum", "/dev/zero"])',
        "healthy",
        "sha256sum .* is at work",
    ),
    "a fork has copied a locked lock": (
        """
        lock = threading.Lock()
        def log():
            say("up")
            with lock:
                pass
        with lock:
            child = multiprocessing.get_context("fork").Process(target=log)
            child.start()
        child.join()
        """,
        "blocked",
        "A forked child waits for a lock that it got from its parent",
    ),
    "a loop polls for a file": (
        """
        step, tries = 17, 0
        say("up")
        while not os.path.exists(f"step_{step}.bin"):
            tries += 1
            time.sleep(0.05)
        """,
        "blocked",
        r"polls at job.py:\d+ in <module> for the file /\S+/step_17.bin, which does not exist",
    ),
    "a loop polls a port": (
        """
        address = ("127.0.0.1", int(os.environ["PORT"]))
        say("up")
        while True:
            try:
                socket.create_connection(address)
                break
            except OSError:
                time.sleep(0.05)
        """,
        "blocked",
        r"for port \d+ of 127.0.0.1, on which nothing listens",
    ),
    "a file's lock": (
        """
        holder = subprocess.Popen(["flock", "-F", "lock", "sh", "-c", "echo; exec cat gate"], stdout=subprocess.PIPE)
        holder.stdout.readline(), say("up")
        fcntl.flock(os.open("lock", os.O_RDONLY), fcntl.LOCK_EX)
        """,
        "blocked",
        r"waits for a lock on /\S+/lock .*; cat \(pid \d+\) holds that lock",
    ),
    "a loop that draws for ever": (
        """
        def other_than(anchor, members):
            while True:
                candidate = random.choice(members)
                if candidate != anchor:
                    return candidate
        say("up")
        other_than(1, [1])
        """,
        "blocked",
        "spins in a loop at .* in other_than",
    ),
    "a pool waits for itself": (
        """
        pool = concurrent.futures.ThreadPoolExecutor(1, "copies")
        say("up")
        pool.submit(lambda: pool.submit(print).result()).result()
        """,
        "blocked",
        "Every thread of copies waits for a future",
    ),
    "a heartbeat": (
        """
        def beat():
            for beats in range(10**6):
                time.sleep(0.05)
        threading.Thread(target=beat, daemon=True).start()
        weights = threading.Event()
        say("up")
        weights.wait()
        """,
        "blocked",
        "waits for the event, condition or barrier `weights`",
    ),
    "steps that sleep": ('say("up")\nfor step in range(10**6):\n    time.sleep(0.05)', "healthy", "value in `step`"),
    "one short sleep": ('say("up")\nfor step in range(99):\n    time.sleep(50)', "unknown", "--sample 30s"),
    "an idle server": (
        """
        import http.server
        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
        say("up")
        server.serve_forever()
        """,
        "healthy",
        "is idle, and waits for work",
    ),
    "an idle server's batcher": (
        """
        async def batch(requests):
            while True:
                await requests.get()
        async def main():
            server = await asyncio.start_server(print, "127.0.0.1", 0)
            say("up")
            await batch(asyncio.Queue())
        asyncio.run(main())
        """,
        "healthy",
        "is idle, and waits for work",
    ),
    "an event as the sleep between steps": (
        'stop = threading.Event()\nsay("up")\nwhile not stop.wait(50):\n    os.getcwd()',
        "unknown",
        "--sample 30s",
    ),
    "an error in hand": (
        """
        try:
            raise MemoryError("no room")
        finally:
            say("up")
            threading.Event().wait()
        """,
        "blocked",
        r"is still handling MemoryError \(no room\)" if sys.version_info >= (3, 10) else "waits for the event",
    ),
    "an uncaught error, and a thread that is no daemon": (
        """
        threading.Thread(target=lambda: (threading.main_thread().join(), say("up"), read_the_gate())).start()
        raise KeyError("lr")
        """,
        "blocked",
        r"the main thread died of KeyError \('lr'\)" if STARTS_THREADS_AT_EXIT else "This was read from outside",
    ),
}
SHOWN_BY_OTHERS = ("a loop polls a port", "a file's lock", "a loop that draws for ever", "a pool waits for itself")
SHOWN_BY_OTHERS += ("an idle server's batcher",)


@pytest.mark.parametrize("case", [variant(case) if case in SHOWN_BY_OTHERS else case for case in CASES])
def test_what_why_says(world, case):
    source, verdict, pattern = CASES[case]
    hangs.is_up(world.job(hangs.write(world, IMPORTS, source), PORT=str(free_port())))
    found, _, text = hangs.why(world, "--sample", "1")
    assert found == verdict
    assert re.search(pattern, text)


def test_looking_runs_none_of_the_jobs_code_and_keeps_nothing_alive(world):
    source = """
        import gc, weakref
        class Loud(type):
            __name__ = property(lambda _: say("ran"))
        class Weights(metaclass=Loud):
            __getattr__ = __repr__ = __eq__ = __len__ = __bool__ = __fspath__ = lambda *_: say("ran")
            __class__ = __dict__ = path = property(lambda _: say("ran"))
            __hash__ = None
        def main():
            weights = Weights()
            alive, held = weakref.ref(weights), [weights, {"a": weights}]
            say("up")
            while not is_free() or held is None and os.path.exists(weights.path):
                time.sleep(0.05)
            del weights, held
            say(alive() is None)
        gc.disable()
        main()
    """
    job = world.job(hangs.write(world, source))
    hangs.is_up(job)
    assert hangs.why(world, "--sample", "0.5")[0] == "blocked"
    hangs.release(world)
    assert job.finish() == "up\nTrue\n"


def test_a_librarys_loop_that_has_called_the_job_is_no_poll(world):
    library = world.folder / "site-packages"
    library.mkdir()
    (library / "feeding.py").write_text("def feed(parent, load):\n    while parent.is_alive():\n        load()\n")
    source = f"""
        sys.path.append({str(library)!r})
        import feeding
        def load():
            say("up")
            time.sleep(50)
        feeding.feed(threading.main_thread(), load)
    """
    hangs.is_up(world.job(hangs.write(world, source)))
    assert hangs.why(world, "--sample", "0.5")[0] == "unknown"


def test_the_work_of_rays_own_programs_is_no_progress(world):
    source = """
        import subprocess
        raylet = subprocess.Popen(["/venv/ray/core/src/ray/raylet/raylet", "/dev/zero"], executable="sha256sum")
        weights = threading.Event()
        say("up")
        weights.wait()
    """
    hangs.is_up(world.job(hangs.write(world, source)))
    assert hangs.why(world, "--sample", "0.5")[0] == "blocked"
