"""Answers the operations of `raydbg reload`."""

from __future__ import annotations

import os
from types import FrameType

from .....common.errors import RaydbgError
from .....common.text import one_line
from .....protocol.features.rescue import Changes, Reload
from ....core.inspection import kernel, runs
from ....core.process import current, same_step
from ....core.process.handler import Context
from ....runtime import guard, threads
from . import history, later, live_code, old_frames
from .listing import ListedReloads
from .plan import Plan


def prepare(reload: Reload, context: Context) -> Changes:
    with history.lock.value:
        plan = _plan(reload, live_code.running_frames())
    stale = old_frames.sentences(plan.successors, _frames_that_run_on(context)) if reload.is_held else []
    if stale and plan.changes.changes_parameters:
        raise RaydbgError(f"a function's parameters change while {stale[0]}; give new parameters a default")
    return plan.changes


def commit(reload: Reload, context: Context) -> Changes:
    try:
        with history.lock.value, threads.exit_waits():
            plan = _plan(reload, live_code.running_frames())
            _carry_out(reload, plan)
        plan.changes.not_applied += old_frames.sentences(plan.successors, _frames_that_run_on(context))
    finally:
        was_held = same_step.release()
    plan.changes.was_held = was_held
    plan.changes.has_new_children = _has_child_younger_than(reload.listed_ago)
    if (debugger := current.existing_debugger()) is not None and debugger.armed_items is not None:
        debugger.armed_items.reports([])  # This finds each breakpoint's place in the new code.
    return plan.changes


def keep(reload: Reload, context: Context) -> str:
    later.publish()
    record = history.find(reload.id)
    if record is not None:
        armed_items = current.debugger().armed()
        scope = "" if reload.is_for_whole_job else ", in only some processes"
        armed_items.kind(ListedReloads).add(reload.id, record.files, f"by {reload.who}{scope}")
        armed_items.settle()
        guard.say(one_line(f"{reload.who} has reloaded {record.files} as {reload.id}{scope}: {reload.summary}"))
    else:
        guard.say(one_line(f"{reload.who} has undone the last reload: {reload.summary}"))
    if (debugger := current.existing_debugger()) is not None:
        with debugger.reactor:
            debugger.unlist()
    return ""


def _plan(reload: Reload, running: list[FrameType]) -> Plan:
    if not reload.undo:
        return (
            Plan() if history.find(reload.id) else history.plan_for(reload, running)
        )  # A child may have inherited it.
    record = history.to_undo(reload)
    return Plan() if record is None else history.plan_to_undo(record, running)


def _carry_out(reload: Reload, plan: Plan) -> None:
    if not reload.undo:
        history.apply(reload, plan)
        later.follow()
    elif (record := history.to_undo(reload)) is not None:
        history.undo(record, plan)
        if (debugger := current.existing_debugger()) is not None and debugger.armed_items is not None:
            debugger.armed_items.kind(ListedReloads).remove(record.reload.id)


def _frames_that_run_on(context: Context) -> list[FrameType]:
    """The running frames, but for one that has failed. `retry` says what becomes of that."""
    stops = [pause.stop for pause in context.pauses()]
    over = [same_step.returning_frame(), *(stop.frame for stop in stops if stop is not None and stop.retry is not None)]
    return [frame for frame in live_code.running_frames() if frame not in over]


def _has_child_younger_than(seconds: float) -> bool:
    pid = os.getpid()
    children = [child for task in kernel.tasks_of(pid) for child in kernel.read(pid, task, "children").split()]
    return any(runs.age_of(int(child)) < seconds for child in children)
