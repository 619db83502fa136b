"""`await` at the prompt. The job's event loop is stopped beneath the pause, so this runs one of its own."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import types
from collections.abc import Coroutine, Generator, Iterator
from typing import Any

_BLOCKED = "this awaitable needs the job's event loop, which is blocked by the pause; step past it instead"


def run(coroutine: Coroutine[Any, Any, Any]) -> Any:
    jobs_loop = asyncio._get_running_loop()
    task = asyncio.current_task(jobs_loop) if jobs_loop else None
    loop = asyncio.SelectorEventLoop()
    loop.set_task_factory(lambda loop, inner, **options: asyncio.Task(_confined(inner, loop), loop=loop, **options))
    if task is not None:
        asyncio.tasks._leave_task(jobs_loop, task)  # type: ignore[arg-type]
    asyncio._set_running_loop(None)
    try:
        with _unbinding(loop):
            return loop.run_until_complete(coroutine)
    except ValueError as error:
        if "belongs to a different loop" not in str(error):
            raise
        raise RuntimeError(_BLOCKED) from None
    finally:
        loop.close()
        asyncio._set_running_loop(jobs_loop)
        if task is not None:
            asyncio.tasks._enter_task(jobs_loop, task)  # type: ignore[arg-type]


async def _confined(coroutine: Any, loop: asyncio.AbstractEventLoop) -> Any:
    return await _drive(coroutine, loop)


@types.coroutine
def _drive(coroutine: Any, loop: asyncio.AbstractEventLoop) -> Generator[Any, None, Any]:
    """Step the coroutine, and refuse any future of another loop.

    asyncio refuses such a future too, but leaves it marked so that the job cannot await it.
    """
    error: BaseException | None = None
    while True:
        try:
            awaited = coroutine.send(None) if error is None else coroutine.throw(error)
        except StopIteration as done:
            return done.value
        error = None
        if asyncio.isfuture(awaited) and awaited.get_loop() is not loop:
            awaited._asyncio_future_blocking = False
            error = RuntimeError(_BLOCKED)
            continue
        try:
            yield awaited
        except BaseException as thrown:
            error = thrown


@contextlib.contextmanager
def _unbinding(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Keep the job's queues and locks from staying bound to `loop`. Each binds for good to the first that awaits it."""
    mixin = getattr(sys.modules.get("asyncio.mixins"), "_LoopBoundMixin", None)
    if mixin is None:
        yield
        return
    get_loop = mixin._get_loop
    bound = []

    def recording_get_loop(self: Any) -> Any:
        if asyncio._get_running_loop() is loop and self._loop is not loop:
            if self._loop is not None:
                raise RuntimeError(_BLOCKED)
            bound.append(self)
        return get_loop(self)

    mixin._get_loop = recording_get_loop
    try:
        yield
    finally:
        for task in asyncio.all_tasks(loop):  # After Ctrl-C: take their waiters off the job's queues.
            task.cancel()
            with contextlib.suppress(BaseException):
                loop.run_until_complete(asyncio.wait([task], timeout=0.1))
        mixin._get_loop = get_loop
        for primitive in bound:
            primitive._loop = None
