"""`eval --running`: evaluates on a thread of ours, with the variables of a thread that goes on running or waiting."""

from __future__ import annotations

import _thread
import ast
import contextlib
import sys
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable, TypeVar, cast

from ....common import limits
from ....common.errors import ErrorCode, RaydbgError
from ...cpython import variables
from ...cpython.interrupts import Interrupted, Interrupter
from ...integrations.torch import cuda_adapter, partial_collectives
from ...runtime import live_frames, threads
from . import coroutines, evaluate, frames, looking, namespaces, reprs

T = TypeVar("T")

_EXIT_SECONDS = 10.0
_LOOP = "__event_loop__"


def show(source: str, seconds: float) -> str:
    """Evaluate the expression, and give its repr. Raises RaydbgError, with the expression's own error."""

    def run() -> str:
        scope = _scope_for(source)
        value = evaluate.Snippet(_with_jobs_loop(source, scope), expression=True).run_in(scope)
        return evaluate.cut_repr(value, limits.ANSWER_CHARS)

    return within(seconds, run)


def find(source: str, paused_in: FrameType | None) -> tuple[Any, FrameType]:
    """The expression's value in the user's innermost frame that has its names, and where that frame's thread is."""
    snippet = evaluate.Snippet(source, expression=True)
    errors = []
    for innermost in [paused_in] if paused_in else _starting_frames():
        for frame in [innermost, *filter(frames.is_users, live_frames.outward(innermost.f_back))]:
            try:
                return snippet.run_in(_scope_in(frame)), innermost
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
            raise RaydbgError("no answer before the deadline", ErrorCode.NO_ANSWER) from None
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


def _starting_frames() -> list[FrameType]:
    """The user's innermost frame of each thread. The likeliest to be meant comes first."""
    innermost = [frame for _, frame in threads.of_the_job()]
    in_users_code = [frames.innermost_users(frame) for frame in innermost]
    in_users_code = list(filter(frames.is_users, in_users_code))
    actor = namespaces.actor()
    actors_globals = namespaces.of_actor(actor)
    if actors_globals is not None:  # The actor's methods come before the threads that it has started.
        in_users_code = [frame for frame in in_users_code if any(map(_is_rays, live_frames.outward(frame)))]
    return in_users_code or (innermost if actor is None else [_empty_frame(actors_globals or {})])


def _scope_for(source: str) -> evaluate.Scope:
    """The scope of the nearest frame that has the expression's names. An imported module needs no frame to name it."""
    try:
        wanted = _names_in(ast.parse(source.strip(), mode="eval"))
    except SyntaxError:  # Evaluating it will say so.
        wanted = set()
    for modules in ({}, sys.modules):
        for frame in _frames_by_nearness():
            scope = _scope_in(frame)
            lacking = {name for name, attribute in wanted if not _has(scope, frame, name, attribute)}
            if all(name in modules and not _has(scope, frame, name, "") for name in lacking):
                scope.update({name: modules[name] for name in lacking})
                return scope
    return _scope_in(_starting_frames()[0])


def _names_in(tree: ast.AST) -> set[tuple[str, str]]:
    """Each name that the expression takes from its scope, with an attribute that it reads of that, or with ""."""
    nodes = list(ast.walk(tree))
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own.update(node.arg for node in nodes if isinstance(node, ast.arg))
    found = {(node.id, "") for node in nodes if isinstance(node, ast.Name)}
    for node in nodes:
        # Every method has a `self`, so only the attribute tells whose is meant.
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self":
            found.add(("self", node.attr))
    return {(name, attribute) for name, attribute in found if name not in own}


def _has(scope: evaluate.Scope, frame: FrameType, name: str, attribute: str) -> bool:
    """A variable that is not bound yet counts: another frame's would be passed off as it."""
    if attribute and name in scope:
        return looking.is_defined(scope[name], attribute) or hasattr(scope[name], attribute)
    is_global = name in scope.globals or name in scope.builtins or scope.supplies(name)
    return name in scope or is_global or name in variables.names_of(frame.f_code)


def _frames_by_nearness() -> Iterator[FrameType]:
    """The user's frames of each thread from the innermost out, then those of coroutines, and then bare globals."""
    starting = _starting_frames()
    innermost = [frame for _, frame in threads.of_the_job()]
    yield starting[0]
    for frame in (*starting, *innermost):
        yield from filter(frames.is_users, live_frames.outward(frame))
    for group in coroutines.awaiting_in_users_code():
        yield from (frame for frame, _ in reversed(group.stack) if frames.is_users(frame))
    main = namespaces.of_modules().get("__main__", {})
    yield from map(_empty_frame, [*namespaces.sent_by_ray(), *filter(namespaces.is_users, [main])])


def _scope_in(frame: FrameType) -> evaluate.Scope:
    scope = evaluate.Scope(frame)
    if (actor := namespaces.actor()) is not None:
        scope.setdefault("self", actor)
    scope.is_module = False  # Whatever the expression assigns stays out of the job's globals.
    return scope


def _empty_frame(module_globals: dict[str, Any]) -> FrameType:
    names = {"__builtins__": vars(sys.modules["builtins"]), **module_globals}
    return cast("FrameType", eval("lambda this_frame: this_frame()", names)(sys._getframe))


def _is_rays(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("ray.")
