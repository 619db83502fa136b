"""`raydbg memory`, on a node."""

from __future__ import annotations

from functools import partial

from ..common.errors import RaydbgError
from ..protocol.features.memory import WATCH
from ..protocol.fold import Outcome
from ..protocol.ls_entry import Entry
from ..protocol.messages import Call, Group
from ..protocol.node_agent import NodeRequest, Way
from ..worker_hook.features.memory import limits, usage
from . import answers, waking
from .processes import Process

_BYTES_TO_WAKE = 30_000_000  # What loading the hook and a walk add to a process, at most.


def gather(request: NodeRequest, asked: list[tuple[Process, Entry]]) -> list[Group]:
    return answers.gather(request, asked, partial(_watch, processes_asked=len(asked)))


def _watch(process: Process, request: NodeRequest, processes_asked: int) -> Outcome:
    """From inside if the variables are wanted, and there is room to load the hook. The figures need only /proc."""
    options = WATCH.read_argument(request.argument)
    why_not = ""
    if process.id in options.walked and process.has_hook() and request.way is Way.ANY:
        if limits.has_room(process.pid, _BYTES_TO_WAKE, processes_asked):
            try:
                return waking.ask_soon(
                    process, Call(op=request.op, argument=request.argument, deadline=request.deadline)
                )
            except RaydbgError as error:
                why_not = str(error)
        else:
            why_not = "the job is so near its limit that looking could end it"
    report = usage.watch(process.pid, options.seconds)
    report.notes += [f"Its variables were not read: {why_not}."] if why_not else []
    return Outcome(WATCH.write_result(report))
