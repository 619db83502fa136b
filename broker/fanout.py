"""Answers a `call`: one request down each link that has matches, and one folded answer back."""

from __future__ import annotations

import asyncio
import dataclasses
from collections import defaultdict
from functools import partial

from ..common.errors import ErrorCode, RaydbgError
from ..protocol import fold, jobs
from ..protocol.codec import Message
from ..protocol.ls_entry import Entry
from ..protocol.messages import Answers, Call, Fault
from ..protocol.mux import Stream
from ..protocol.operations import EVAL
from ..protocol.selectors import Selector
from .registry import Peer, Registry

_BRIEF_IDS = 8
_LINKS_PER_TURN = 25  # Then the event loop serves others, so sessions stay responsive.
# Each level answers a little before the one above gives up on it.
_DEADLINE_SHARE = 0.9


class FanOut:
    def __init__(self, registry: Registry, stream: Stream, call: Call) -> None:
        self._stream = stream
        self._call = call
        self._answered: defaultdict[fold.Outcome, list[Entry]] = defaultdict(list)
        self._onward: dict[Peer, Stream] = {}
        self._waiting: dict[Peer, list[Entry]] = {}
        targets = _targets(registry, call)
        self._together = call.together
        if not self._together and call.op == EVAL.name:
            self._together = jobs.ranks_by_job(entry for entry in targets if entry.is_free)
        for entry in targets:
            is_renamed = call.by_process and entry.id != entry.process
            asked = dataclasses.replace(entry, id=entry.process) if is_renamed else entry
            self._waiting.setdefault(registry.owners[entry.id], []).append(asked)
        self._not_yet_asked = list(self._waiting)
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(call.deadline, self._finish)
        stream.on_change = lambda: self._finish() if stream.closed else None
        self._ask_some()

    def _ask_some(self) -> None:
        call = dataclasses.replace(self._call, deadline=self._call.deadline * _DEADLINE_SHARE, brief=False)
        for _ in range(min(_LINKS_PER_TURN, len(self._not_yet_asked))):
            peer = self._not_yet_asked.pop()
            call.ids = [entry.id for entry in self._waiting[peer]]
            job_keys = (entry.job for entry in self._waiting[peer])
            call.together = {job: self._together[job] for job in job_keys if job in self._together}
            onward = self._onward[peer] = peer.mux.open(call)
            # With no cycle through the stream, it is freed as it ends, and no full collection stalls the loop.
            onward.on_change = partial(self._collect, peer)
            if onward.closed:
                self._collect(peer)
        if self._not_yet_asked:
            self._loop.call_soon(self._ask_some)
        elif not self._waiting:
            self._finish()

    def _collect(self, peer: Peer) -> None:
        onward = self._onward.get(peer)
        if onward is None:
            return
        if (reply := onward.receive()) is not None or onward.closed:
            self._take(peer, reply, onward.fault)
        if onward.closed:
            self._onward.pop(peer, None)

    def _take(self, peer: Peer, reply: Message | None, fault: Fault | None) -> None:
        if peer not in self._waiting:
            return
        # A link answers for the entries that it was asked about and no others; ranks come from the registry.
        asked = {entry.id: entry for entry in self._waiting.pop(peer)}
        if isinstance(reply, Answers):
            for group in reply.groups:
                if entries := [asked.pop(entry_id) for entry_id in group.ids if entry_id in asked]:
                    self._answered[fold.outcome_of(group)] += entries
        if asked:
            why = fault.text if fault else "it is gone"
            self._answered[fold.failure(why)] += asked.values()
        if not self._waiting:
            self._finish()

    def _finish(self) -> None:
        if self._timer.cancelled():
            return
        self._timer.cancel()
        if silent := [entry for entries in self._waiting.values() for entry in entries]:
            why = "no answer: the process may hold the GIL, or be cut off"
            self._answered[fold.failure(why, ErrorCode.NO_ANSWER)] += silent
        self._waiting.clear()
        self._not_yet_asked.clear()
        groups = fold.fold(fold.answer_by_job(entries, outcome) for outcome, entries in self._answered.items())
        if self._call.brief:
            groups = [dataclasses.replace(group, ids=group.ids[:_BRIEF_IDS]) for group in groups]
        try:
            self._stream.send(Answers(groups))
            self._stream.close()
        except RaydbgError as error:
            self._stream.close(Fault(ErrorCode.REFUSED, f"{error}; select fewer pauses, or ask for less"))
        for onward in self._onward.values():
            onward.close()
        self._onward.clear()


def _targets(registry: Registry, call: Call) -> list[Entry]:
    if call.by_process:  # A process's entries change as it stops and resumes, so use any one.
        processes = {entry.process: entry for entry in registry.entries.values()}
        wanted = dict.fromkeys(processes if call.ids is None else call.ids)
        return [processes[process_id] for process_id in wanted if process_id in processes]
    if call.ids is not None:
        return [registry.entries[entry_id] for entry_id in dict.fromkeys(call.ids) if entry_id in registry.entries]
    selector = Selector(call.selector)
    chosen = selector.choose(entry for entry in registry.entries.values() if entry.listed or call.running)
    if selector.is_ambiguous(chosen):
        raise RaydbgError(f"{len(chosen)} ids start with {selector.text}; give more of the id")
    return chosen
