"""Refuses a collective that the user has typed on only some of its group's ranks. It would wait for the rest for ever.

While an expression runs, the Python functions that start a collective are wrapped. Other threads pass straight through.
"""

from __future__ import annotations

import _thread
import contextlib
import gc
import sys
from collections.abc import Iterator
from typing import Any, Callable

from ....common.errors import RaydbgError
from ....common.formats import format_ranks, name_ranks, parse_ranks
from ...runtime import guard, job
from ...runtime.fork import PerProcess
from ...runtime.patching import Patch, WrappedCall
from . import timeouts_adapter, torch_adapter
from .timeouts_adapter import C10D

# How the names of ProcessGroup's methods start, with any underscores left out.
_METHODS = ("all", "barrier", "broadcast", "gather", "monitoredbarrier", "recv", "reduce", "scatter", "send")
_FUNCTIONAL = "torch.distributed._functional_collectives"  # DTensor goes through these.
_FOR_EVERY_RANK = 'To run it on every rank, pause them all and use: raydbg eval all "EXPRESSION"'


class _State:
    def __init__(self) -> None:
        self.lock = _thread.allocate_lock()
        self.together: dict[int, list[range]] = {}  # By thread: the ranks that run its expression.
        self.undo: list[Callable[[], None]] = []


_state = PerProcess(_State)


@contextlib.contextmanager
def refused(together: str = "") -> Iterator[None]:
    """Refuse such collectives on the calling thread. `together` has the other ranks that run the same expression."""
    rank, world = torch_adapter.rank_and_world() or (0, 1)
    state, ident = _state.value, _thread.get_ident()
    if world == 1 or ident in state.together:
        yield
        return
    try:
        with state.lock, guard.Contained("cannot keep an expression from starting a collective"):
            state.together[ident] = [range(rank, rank + 1), *(parse_ranks(together) if together else ())]
            if len(state.together) == 1:
                for patch in _rows():
                    if (module := sys.modules.get(patch.module)) is not None:
                        state.undo.append(patch.apply(module))
        yield
    finally:
        with state.lock:
            state.together.pop(ident, None)
            while state.undo and not state.together:
                state.undo.pop()()


def _rows() -> list[Patch]:
    methods = [name for name in vars(job.peek(C10D, "ProcessGroup")) if name.replace("_", "").startswith(_METHODS)]
    return [
        *(Patch(C10D, f"ProcessGroup.{name}", before=_before_first_is_group) for name in methods),
        Patch("torch.distributed", "_broadcast_coalesced", before=_before_first_is_group, optional=True),  # DDP's.
        Patch(_FUNCTIONAL, "_resolve_group", after=_after_resolving, optional=True),
        Patch(_FUNCTIONAL, "_resolve_group_name", after=_after_resolving, optional=True),
        Patch("torch.autograd", "backward", before=_before_backward),
    ]


def _before_first_is_group(call: WrappedCall) -> None:
    if why := _why_refused(call.arguments[0]):
        call.run_instead(_refuse, why)


def _after_resolving(call: WrappedCall) -> None:
    if call.has_returned and (why := _why_refused(call.result)):
        call.error = RaydbgError(why)


def _before_backward(call: WrappedCall) -> None:
    """DDP starts its collectives in C++, as the gradients of its parameters become ready."""
    kind = job.peek("torch.nn.parallel.distributed", "DistributedDataParallel")
    if kind is None or _thread.get_ident() not in _state.value.together:
        return
    roots = call.get("tensors")
    leaves = _leaves_of(roots if isinstance(roots, (list, tuple)) else [roots])
    for model in [found for found in gc.get_referrers(kind, *kind.__subclasses__()) if issubclass(type(found), kind)]:
        is_reached = model.require_backward_grad_sync and any(id(param) in leaves for param in model.parameters())
        if is_reached and (why := _why_refused(model.process_group)):
            call.run_instead(_refuse, why)


def _leaves_of(roots: Any) -> set[int]:
    nodes = [node for root in roots if (node := getattr(root, "grad_fn", None)) is not None]
    seen = set(nodes)
    for node in nodes:
        fresh = {earlier for earlier, _ in node.next_functions if earlier is not None} - seen
        seen |= fresh
        nodes += fresh
    return {id(node.variable) for node in nodes if hasattr(node, "variable")}


def _why_refused(group: Any) -> str:
    """Why a collective in this group is refused, or "". `group` is one of torch's, or its name."""
    if (together := _state.value.together.get(_thread.get_ident())) is None:
        return ""
    group = timeouts_adapter.process_groups().get(group) if isinstance(group, str) else group
    members = job.peek(C10D, "_world").pg_group_ranks.get(group, ())
    absent = format_ranks(rank for rank in members if not any(rank in ranks for ranks in together))
    if not absent:
        return ""
    return f"this starts a collective, which {name_ranks(absent)} would never join. {_FOR_EVERY_RANK}"


def _refuse(why: str) -> None:
    raise RaydbgError(why)
