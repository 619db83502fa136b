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
    blocked = asyncio._get_running_loop()
    task = asyncio.current_task(blocked) if blocked else None
    loop = asyncio.SelectorEventLoop()
    loop.set_task_factory(lambda loop, inner, **options: asyncio.Task(_fenced(inner, loop), loop=loop, **options))
    if task is not None:
        asyncio.tasks._leave_task(blocked, task)  # type: ignore[arg-type]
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
        asyncio._set_running_loop(blocked)
        if task is not None:
            asyncio.tasks._enter_task(blocked, task)  # type: ignore[arg-type]


async def _fenced(coroutine: Any, loop: asyncio.AbstractEventLoop) -> Any:
    return await _drive(coroutine, loop)


@types.coroutine
def _drive(coroutine: Any, loop: asyncio.AbstractEventLoop) -> Generator[Any, None, Any]:
    """asyncio refuses another loop's future too, but leaves it marked so that the job cannot await it."""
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
    """A queue or lock binds itself for good to the first loop that waits on it. That must not be ours."""
    mixin = getattr(sys.modules.get("asyncio.mixins"), "_LoopBoundMixin", None)
    if mixin is None:
        yield
        return
    get_loop, bound = mixin._get_loop, []

    def noting(self: Any) -> Any:
        if asyncio._get_running_loop() is loop and self._loop is not loop:
            if self._loop is not None:
                raise RuntimeError(_BLOCKED)
            bound.append(self)
        return get_loop(self)

    mixin._get_loop = noting
    try:
        yield
    finally:
        for each in asyncio.all_tasks(loop):  # After Ctrl-C: take their waiters off the job's queues.
            each.cancel()
            with contextlib.suppress(BaseException):
                loop.run_until_complete(asyncio.wait([each], timeout=0.1))
        mixin._get_loop = get_loop
        for each in bound:
            each._loop = None
