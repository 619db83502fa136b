"""Answers a `call` from a broker: one operation on some of this process's entries, with no session."""

from __future__ import annotations

from typing import Any

from ....common.errors import RaydbgError
from ....protocol import armed, operations
from ....protocol.ls_entry import Entry
from ....protocol.messages import Call
from ....protocol.mux import Stream
from ..armed import answers
from ..pausing.pause import Pause
from . import handlers, pause_operations
from .handler import Context, Handler
from .process_debugger import ProcessDebugger
from .reply import Reply

_DEADLINE_SHARE = 0.9  # A handler gives up a little before the reply does.


def serve(debugger: ProcessDebugger, stream: Stream, call: Call) -> None:
    pauses = {entry_id: debugger.find(entry_id) for entry_id in call.ids or ()}
    entries = [pause.entry for pause in pauses.values() if pause is not None]
    if call.by_process:
        entries = [Entry(debugger.id)]
        pauses = {debugger.id: None}
    elif debugger.watched is not None and debugger.id in pauses:
        entries.append(debugger.watched)
    reply = Reply(debugger, stream, call, entries)
    start = pause_operations.BY_NAME.get(call.op, _start_handler)
    for entry in entries:
        start(reply, entry, pauses[entry.id])


def _start_handler(reply: Reply, entry: Entry, pause: Pause | None) -> None:
    debugger, call = reply.debugger, reply.call

    def answer() -> None:
        try:
            handler = handlers.find(call.op, _handlers_for_armed_items(debugger))
        except RaydbgError as error:
            reply.fail(entry, str(error))
            return
        reply.answer(entry, handler.answer(call, Context(_DEADLINE_SHARE * call.deadline, pause, debugger.pauses)))

    if call.op == operations.STACKS.name:  # It must answer even where no thread can start.
        answer()
    else:
        debugger.run_in_background(answer)


def _handlers_for_armed_items(debugger: ProcessDebugger) -> list[Handler[Any, Any]]:
    return [
        Handler(armed.ARM, lambda item_ids, _: answers.arm(debugger, debugger.armed_items, item_ids)),
        Handler(armed.REPORT, lambda item_ids, _: answers.report(debugger, debugger.armed_items, item_ids)),
        Handler(armed.DISARM, lambda item_ids, _: answers.disarm(debugger, debugger.armed_items, item_ids)),
    ]
