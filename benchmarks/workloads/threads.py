"""Threads and asyncio tasks that die of exceptions, under Python's hook for them and under the job's own."""

import asyncio
import gc
import sys
import threading
import weakref


class Batch:
    pass


def fail(batch, error):
    raise error


def run_thread(error):
    batch = Batch()
    alive = weakref.ref(batch)
    thread = threading.Thread(target=fail, args=(batch, error), name="loader")
    del batch, error
    thread.start()
    thread.join()
    gc.collect()
    print("result", "freed" if alive() is None else "kept")


async def run_task():
    async def score():
        raise KeyError("reward")

    task = asyncio.ensure_future(score())
    await asyncio.wait([task])


run_thread(ValueError("three"))
run_thread(SystemExit(3))
print("result", threading.excepthook is getattr(threading, "__excepthook__", threading.excepthook))
default_hook = threading.excepthook
threading.excepthook = lambda arguments: (print("result", arguments.exc_type.__name__), default_hook(arguments))
run_thread(OSError(5, "lost"))
asyncio.run(run_task())
sys.stderr = None
run_thread(ValueError("with no stderr"))
