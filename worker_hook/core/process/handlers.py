"""Finds the handler of an operation, and has the core's own handlers that need nothing of a stopped thread."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from ....common import limits
from ....common.errors import RaydbgError
from ....common.text import clip
from ....protocol import operations, same_step
from ....protocol.stacks import Thread
from ...runtime import guard, registry
from ..inspection import stacks
from .handler import OUR_FAULT, Context, Handler

NOT_PAUSED = "it is running, not paused"
_PREVIEW_LINES = 6


def find(op_name: str, more: Iterable[Handler[Any, Any]] = ()) -> Handler[Any, Any]:
    """Find the operation's handler, or raise RaydbgError. `more` are handlers that only the caller has."""
    candidates = [*_HANDLERS, *more]
    feature = registry.features.get(op_name.partition(".")[0])
    if feature is not None and feature.operations:
        candidates = _load_handlers(feature.operations)
    elif op_name in (same_step.HOLD.name, same_step.READ_CLOCK.name, same_step.RELEASE.name):
        candidates = _load_handlers("core.process.same_step")
    for handler in candidates:
        if handler.op.name == op_name:
            return handler
    raise RaydbgError(f"the job's raydbg has no operation {op_name[:50]!r}")


def _load_handlers(module: str) -> list[Handler[Any, Any]]:
    """Import a module's handlers. That can fail, as when the job has no descriptor left."""
    with guard.Contained("cannot answer a question"):
        return list(registry.load(module).HANDLERS)
    raise RaydbgError(OUR_FAULT)


def _stacks(options: operations.StacksOptions, context: Context) -> list[Thread]:
    return stacks.capture(context.stopped_stacks(), with_locals=options.with_locals)


def _evaluate_running(expression: operations.Expression, context: Context) -> str:
    from ..inspection import running

    return running.show(expression, context.seconds)


def _preview(_: None, context: Context) -> str:
    """The source around the stop. It may have to come from Ray, or from one of the job's import hooks."""
    from ..inspection import source

    stop = context.pause and context.pause.stop
    if not stop:
        raise RaydbgError(NOT_PAUSED)
    frame, line = stop.stack[-1]
    code, module_globals = frame.f_code, frame.f_globals
    del frame, stop  # The thread may run on meanwhile, and its variables must then be freed.
    return clip(source.of(code, module_globals).excerpt(line, _PREVIEW_LINES), limits.ANSWER_CHARS)


def _take_grace(seconds: float, context: Context) -> str:
    if "torch.distributed" in sys.modules:
        from ...integrations.torch.peers import peers

        if not peers.value.on_request(seconds):
            raise RaydbgError("its torch cannot change a group's time-out; gloo needs torch 2.9")
    return ""


_HANDLERS: list[Handler[Any, Any]] = [
    Handler(operations.EVAL_RUNNING, _evaluate_running),
    Handler(operations.GRACE, _take_grace),
    Handler(operations.PREVIEW, _preview),
    Handler(operations.STACKS, _stacks),
]
