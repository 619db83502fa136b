"""What libraries wait for, told by the frames beneath the user's. A library's knowledge is a few rows here."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from .stack_parts import AnyFrame


class Kind(enum.Enum):
    """Who can end a wait."""

    IDLE = enum.auto()  # Nobody has to: it is a worker with no task.
    SERVER = enum.auto()  # Nobody has to: it waits for requests.
    SIGNAL = enum.auto()  # Another thread or coroutine, by an event or a queue. A thread at rest waits so too.
    THREAD = enum.auto()  # Another thread or coroutine, in any other way.
    ALL_THREADS = enum.auto()  # The process's other threads, by ending.
    RELATIVE = enum.auto()  # A parent, child or sibling process.
    CHILD = enum.auto()  # A child process, by ending.
    WORKERS = enum.auto()  # The workers of a pool or a data loader.
    EVENT_LOOP = enum.auto()  # The process's coroutines.
    NETWORK = enum.auto()
    RAY = enum.auto()  # Ray's tasks.
    COLLECTIVE = enum.auto()  # Other ranks.
    DEVICE = enum.auto()  # A GPU, or torch's own threads. The stack does not say whether other ranks are needed.


class KnownWait(NamedTuple):
    file: str  # A part of the path.
    functions: str  # With spaces between. Empty for any.
    kind: Kind
    words: str  # The name of the awaited object takes the place of {}.
    callee: str = ""  # The function that the frame must have called; "-" for none.


_STANDARD_LIBRARY = [
    KnownWait("multiprocessing/pool.py", "worker", Kind.IDLE, "is idle", "get"),
    KnownWait("concurrent/futures/process.py", "_process_worker", Kind.IDLE, "is idle", "get"),
    KnownWait("concurrent/futures/thread.py", "_worker", Kind.IDLE, "is idle", "-"),
    KnownWait("/socketserver.py", "serve_forever", Kind.SERVER, "waits for requests", "select"),
    KnownWait("asyncio/base_events.py", "serve_forever", Kind.SERVER, "waits for requests"),
    KnownWait("multiprocessing/managers.py", "serve_forever", Kind.SERVER, "waits for requests"),
    KnownWait("/socket.py", "accept", Kind.SERVER, "waits for a connection"),
    KnownWait("multiprocessing/pool.py", "get wait next join", Kind.WORKERS, "waits for its Pool's workers"),
    KnownWait(
        "concurrent/futures/process.py",
        "_chain_from_iterable_of_lists shutdown",
        Kind.WORKERS,
        "waits for its pool's workers",
    ),
    KnownWait("multiprocessing/queues.py", "get", Kind.RELATIVE, "waits for an item from the queue{}"),
    KnownWait("multiprocessing/queues.py", "put", Kind.RELATIVE, "waits for room in the full queue{}"),
    KnownWait("multiprocessing/queues.py", "join", Kind.RELATIVE, "waits until all items of the queue{} are done"),
    KnownWait("multiprocessing/queues.py", "_finalize_join", Kind.THREAD, "cannot exit until its queue has been read"),
    KnownWait(
        "multiprocessing/synchronize.py", "", Kind.RELATIVE, "waits for a lock, event or barrier{} that processes share"
    ),
    KnownWait("multiprocessing/managers.py", "_callmethod", Kind.RELATIVE, "waits for a Manager's object{}"),
    KnownWait("multiprocessing/connection.py", "wait poll", Kind.RELATIVE, "waits for another process"),
    KnownWait("multiprocessing/process.py", "join", Kind.CHILD, "waits for its child{} to end"),
    KnownWait("/subprocess.py", "wait communicate", Kind.CHILD, "waits for its child{} to end"),
    KnownWait("/threading.py", "_shutdown", Kind.ALL_THREADS, "has finished, and waits for its non-daemon threads"),
    KnownWait("/threading.py", "join", Kind.THREAD, "waits for a thread to end"),
    KnownWait("concurrent/futures/_base.py", "result wait as_completed", Kind.THREAD, "waits for the future{}"),
    KnownWait("asyncio/queues.py", "get", Kind.SIGNAL, "awaits an item from the queue{}"),
    KnownWait("asyncio/queues.py", "put", Kind.THREAD, "awaits room in the full queue{}"),
    KnownWait("asyncio/queues.py", "join", Kind.THREAD, "awaits `task_done` for every item of the queue{}"),
    KnownWait("asyncio/locks.py", "wait", Kind.SIGNAL, "awaits the event or condition{}"),
    KnownWait("asyncio/locks.py", "acquire", Kind.THREAD, "awaits the lock or semaphore{}"),
    KnownWait("asyncio/streams.py", "", Kind.NETWORK, "awaits the stream{}"),
    KnownWait("asyncio/base_events.py", "_run_once", Kind.EVENT_LOOP, "waits in its event loop", "select"),
    KnownWait("asyncio/runners.py", "run", Kind.EVENT_LOOP, "waits in its event loop", "-"),  # With uvloop.
    KnownWait("/queue.py", "get", Kind.SIGNAL, "waits for an item from the queue{}"),
    KnownWait("/queue.py", "put", Kind.THREAD, "waits for room in the full queue{}"),
    KnownWait("/queue.py", "join", Kind.THREAD, "waits for `task_done` for every item of the queue{}"),
    KnownWait("/threading.py", "wait", Kind.SIGNAL, "waits for the event, condition or barrier{}"),
    KnownWait("/threading.py", "acquire", Kind.THREAD, "waits for the semaphore{}"),
]
_TORCH = [
    KnownWait("torch/utils/data/_utils/worker.py", "_worker_loop", Kind.IDLE, "is idle", "get"),
    KnownWait("torch/utils/data/dataloader.py", "_try_get_data", Kind.WORKERS, "waits for its DataLoader's workers"),
    KnownWait("torch/multiprocessing/spawn.py", "join", Kind.CHILD, "waits for its ranks to end"),
    KnownWait("torch/distributed/distributed_c10d.py", "", Kind.COLLECTIVE, ""),
    KnownWait("torch/distributed/_functional_collectives.py", "", Kind.COLLECTIVE, ""),
    KnownWait("torch/autograd/", "backward _engine_run_backward", Kind.DEVICE, "waits in the backward pass", "-"),
    KnownWait("torch/cuda/", "synchronize", Kind.DEVICE, "waits for its GPU"),
]
_RAY = [
    KnownWait("/ray/_private/worker.py", "main_loop", Kind.IDLE, "is idle", "-"),
    KnownWait("/ray/tune/", "step", Kind.RAY, "waits for its Tune trials"),
    KnownWait("/stream_split_iterator.py", "gen_blocks", Kind.RAY, "waits for a streaming_split and its other readers"),
    KnownWait("/ray/data/", "get_next get_output_blocking", Kind.RAY, "waits for Ray Data's tasks"),
    KnownWait("/ray/data/", "", Kind.RAY, "waits for Ray Data's tasks", "get"),
    KnownWait("/ray/", "get wait get_objects result", Kind.RAY, "waits in ray.get or ray.wait"),
]
_OTHERS = [
    KnownWait("joblib/externals/loky/", "_process_worker", Kind.IDLE, "is idle", "get"),
    KnownWait("joblib/parallel.py", "_retrieve retrieve", Kind.WORKERS, "waits for joblib's workers"),
    KnownWait("/uvicorn/", "run main_loop", Kind.SERVER, "waits for requests"),
    KnownWait("aiohttp/web.py", "run_app _run_app", Kind.SERVER, "waits for requests"),
    KnownWait("/grpc/", "wait_for_termination", Kind.SERVER, "waits for requests"),
    KnownWait("/ipykernel/kernelapp.py", "start", Kind.SERVER, "waits for a cell to run"),
    KnownWait("/aiohttp/", "", Kind.NETWORK, "awaits an answer through aiohttp"),
]
_ROWS = [*_TORCH, *_RAY, *_OTHERS, *_STANDARD_LIBRARY]  # For one frame, the first row that fits counts.

# What a trainer library is doing, by the start of its path and by function. The innermost that fits counts.
_PHASES = {
    "transformers/": {
        "training_step": "in a training step",
        "get_batch_samples": "loading a batch",
        "evaluate": "evaluating",
        "predict": "predicting",
        "_save_checkpoint": "saving a checkpoint",
        "save_model": "saving the model",
        "_load_from_checkpoint": "loading a checkpoint",
        "log": "logging",
        "call_event": "calling a callback",
    },
    "lightning": {
        "training_step": "in a training step",
        "optimizer_step": "in a training step",
        "_evaluation_step": "evaluating",
        "_run_sanity_check": "evaluating",
        "save_checkpoint": "saving a checkpoint",
        "prepare_data": "preparing its data",
        "__next__": "loading a batch",
        "_call_callback_hooks": "calling a callback",
    },
}


def find(tail: Sequence[AnyFrame]) -> KnownWait | None:
    """The wait of the outermost of these frames that has a row. That is the one which the caller meant."""
    for frame, callee in zip(tail, [*(frame.function for frame in tail[1:]), "-"]):
        if (row := _row_for(frame.file, frame.function, callee)) is not None:
            return row if row.words else row._replace(words=f"waits in {frame.function}", functions=frame.function)
    return None


@lru_cache(maxsize=4096)
def _row_for(file: str, function: str, callee: str) -> KnownWait | None:
    for row in _ROWS:
        if row.file in file and (not row.functions or function in row.functions.split()) and row.callee in ("", callee):
            return row
    return None


def library_at(tail: Sequence[AnyFrame]) -> str:
    """What the trainer library of these frames is doing, such as "while transformers is evaluating". Or empty."""
    for start, phases in _PHASES.items():
        own = [frame for frame in tail if f"/{start}" in frame.file or f"_{start}/" in frame.file]
        if own:
            phase = next((phases[frame.function] for frame in reversed(own) if frame.function in phases), None)
            return f"while {start.rstrip('/')} is {phase or f'in {own[-1].function}'}"
    return ""
