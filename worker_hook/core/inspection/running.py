"""`eval --running`: evaluates on a thread of ours, with the variables of a thread that goes on running or waiting."""

from __future__ import annotations

import _thread
import ast
import contextlib
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable, TypeVar

from ....common.errors import CUT_SHORT, ErrorCode, RaydbgError
from ....protocol.operations import Expression
from ...cpython.interrupts import Interrupted, Interrupter
from ...integrations.torch import cuda_adapter, partial_collectives
from ...runtime import live_frames, threads
from . import coroutines, evaluate, frames, reprs, running_scopes

T = TypeVar("T")

_EXIT_SECONDS = 10.0
_LOOP = "__event_loop__"


def show(expression: Expression, seconds: float) -> str:
    """Evaluate the expression, and give its repr. Raises RaydbgError, with the expression's own error."""

    def run() -> str:
        scope = running_scopes.scope_for(expression)
        value = evaluate.Snippet(_with_jobs_loop(expression.source, scope), expression=True).run_in(scope)
        return evaluate.cut_repr(value, expression.max_chars)

    return within(seconds, run)


def find(source: str, paused_in: FrameType | None) -> tuple[Any, FrameType]:
    """The expression's value in the user's innermost frame that has its names, and where that frame's thread is."""
    snippet = evaluate.Snippet(source, expression=True)
    errors = []
    for innermost in [paused_in] if paused_in else running_scopes.starting_frames():
        for frame in [innermost, *filter(frames.is_users, live_frames.outward(innermost.f_back))]:
            try:
                return snippet.run_in(running_scopes.scope_in(frame)), innermost
            except (NameError, AttributeError) as error:
                errors.append(reprs.describe_error(error))
    raise RaydbgError(errors[0])


def within(seconds: float, work: Callable[[], T]) -> T:
    """Run the user's code on this thread, but not past the deadline or the process's end. Raises RaydbgError."""
    interrupter = Interrupter(_thread.get_ident())
    running = _thread.allocate_lock()

    def cut_short() -> None:
        if not running.acquire(timeout=seconds):
            interrupter.fire()

    def run() -> T:
        if threads.is_exiting():
            raise Interrupted
        cuda_adapter.spare_graph_captures()
        cuda_adapter.use_jobs_device()
        return work()

    with running, _ended_before_exit(interrupter), partial_collectives.refused():
        with contextlib.suppress(RuntimeError):
            threads.start(cut_short)
        try:
            return interrupter.run(run)
        except Interrupted:
            if threads.is_exiting():
                raise RaydbgError("it is ending") from None
            raise RaydbgError(CUT_SHORT, ErrorCode.NO_ANSWER) from None
        except RaydbgError:
            raise
        except BaseException as error:
            raise RaydbgError(reprs.describe_error(error)) from None


@contextlib.contextmanager
def _ended_before_exit(interrupter: Interrupter) -> Iterator[None]:
    """Make Python's exit interrupt the block, and wait for it.

    A thread that comes back from C++ while Python is ending aborts the process.
    """
    under_way = [interrupter]

    def stop() -> None:
        deadline = time.monotonic() + _EXIT_SECONDS
        while under_way and time.monotonic() < deadline:
            interrupter.fire()
            time.sleep(0.05)

    threads.at_exit(stop)
    try:
        yield
    finally:
        under_way.clear()
        threads.not_at_exit(stop)


class _GiveTheLoop(ast.NodeTransformer):
    """asyncio's functions look for the loop of the calling thread, and ours has none."""

    has_changed = False

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        name, loop = ast.unparse(node.func), ast.Name(_LOOP, ast.Load())
        if node.args or node.keywords:
            return node
        if name in ("asyncio.get_running_loop", "asyncio.get_event_loop"):
            self.has_changed = True
            return loop
        if name in ("asyncio.all_tasks", "asyncio.current_task"):
            self.has_changed = True
            node.args = [loop]
        return node


def _with_jobs_loop(source: str, scope: evaluate.Scope) -> str:
    """The expression, with the job's event loop wherever it asks asyncio for the running one."""
    if "asyncio." not in source:
        return source
    transformer = _GiveTheLoop()
    try:
        tree = transformer.visit(ast.parse(source.strip(), mode="eval"))
    except SyntaxError:  # Evaluating it will say so.
        return source
    if not transformer.has_changed or (loop := coroutines.running_loop()) is None:
        return source
    scope[_LOOP] = loop
    return ast.unparse(tree)
