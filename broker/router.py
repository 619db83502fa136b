"""What the broker does with each message and request. It sees links only as Mux objects."""

from __future__ import annotations

import dataclasses
import itertools
import time
from collections import Counter
from functools import partial
from typing import Callable

from ..common import limits
from ..common.errors import ErrorCode, ProtocolError, RaydbgError
from ..protocol import armed
from ..protocol import messages as m
from ..protocol.codec import Message
from ..protocol.ls_entry import Entry
from ..protocol.mux import Stream, refuse
from .armed.requests import ArmedRequests
from .fanout import FanOut
from .listing import Lister
from .logs import audit
from .mutes import Mutes
from .registry import Peer, Registry


class Router:
    def __init__(self, welcome: m.Welcome) -> None:
        self.welcome = welcome
        self.job_ends: dict[str, float] = {}  # When this broker's Slurm job ends, on the monotonic clock.
        self.registry = Registry()
        self.mutes = Mutes()
        self.peers: set[Peer] = set()
        self.armed_requests = ArmedRequests(self.peers)
        self.requests: Counter[str] = Counter()
        self.on_skips: Callable[[], None] = lambda: None
        self.on_control: Callable[[str], None] = lambda action: None
        self._by_key: dict[str, Peer] = {}

    def join(self, peer: Peer, seen_as: str = "") -> None:
        self.peers.add(peer)
        peer.mux.on_message = partial(self._on_message, peer)
        peer.mux.on_request = partial(self._on_request, peer)
        left = {job: end - time.monotonic() for job, end in self.job_ends.items()}
        paused_ago = dict(itertools.islice(self.registry.paused_ago().items(), limits.JOBS_IN_A_WELCOME))
        welcome = dataclasses.replace(self.welcome, seen_as=seen_as, seconds_left=left, paused_ago=paused_ago)
        welcome.has_armed_items = peer.role != "client" and bool(self.armed_requests.store)
        peer.mux.send(welcome)
        if welcome.has_armed_items:
            peer.mux.send(armed.ArmedList(self.armed_requests.store.all()))
        if peer.role != "client":
            for rule in self.mutes.rules.values():
                peer.mux.send(rule)

    def leave(self, peer: Peer, *, closed_by_peer: bool = False) -> None:
        if peer not in self.peers:
            return
        self.peers.remove(peer)
        if peer.key and self._by_key.get(peer.key) is peer:
            del self._by_key[peer.key]
        self.mutes.depart(peer)
        self.on_skips()
        for entry_id in list(peer.ids):
            self.registry.remove(peer, entry_id)
        if peer.role == "worker" and closed_by_peer:
            peer.mux.abort(m.Fault(ErrorCode.WORKER_LOST, "its process has ended"))
        else:
            peer.mux.abort(m.Fault(ErrorCode.LINK_LOST, f"the broker lost its link to the {peer.role}"))

    def dismiss(self, peer: Peer, why: str) -> None:
        peer.mux.send(m.Goodbye(why))
        self.leave(peer)
        peer.hang_up()

    def set_chain(self, above: list[str]) -> None:
        self.welcome.chain = [self.welcome.broker, *above]
        for peer in self.peers:
            if peer.role != "worker":
                peer.mux.send(self.welcome)

    def set_rule(self, rule: m.Rule) -> None:
        self.mutes.apply(rule, self.peers)
        for peer in self.peers:
            if peer.role != "client":
                peer.mux.send(rule)

    def skips(self) -> list[m.Skip]:
        return self.mutes.totals(self.peers, self.registry.entries.values())

    def serve(self, origin: str, stream: Stream, request: m.Request) -> None:
        """Carry out the request of a client, or of the broker above."""
        self.requests[type(request).__name__.lower()] += 1
        try:
            if isinstance(request, m.List):
                Lister(self.registry, stream, request, self.skips)
            elif isinstance(request, m.Attach):
                self._attach(origin, stream, request)
            elif isinstance(request, m.Call):
                targets = request.selector if request.ids is None else " ".join(request.ids)
                audit(f"{request.who} ({origin}) calls {request.op} on {targets}")
                FanOut(self.registry, stream, request)
            elif isinstance(request, m.SetRule) and (rule := request.rule) is not None:
                if rule.muted and len(self.mutes.rules) >= limits.SKIPS_PER_LINK:
                    raise RaydbgError(f"{limits.SKIPS_PER_LINK} breakpoints are muted already; unmute some")
                audit(f"{origin} {'mutes' if rule.muted else 'unmutes'} {rule.file}:{rule.line}")
                self.set_rule(rule)
                stream.close()
            elif isinstance(request, (armed.SetItem, armed.ListItems, armed.ClearItems)):
                self.armed_requests.serve(origin, stream, request)
            else:
                refuse(stream, request)
        except RaydbgError as error:
            stream.close(m.Fault(ErrorCode.REFUSED, str(error)))

    def _attach(self, origin: str, stream: Stream, request: m.Attach) -> None:
        entry = self.registry.entries.get(request.id)
        if entry is None:
            stream.close(m.Fault(ErrorCode.GONE, "the pause is gone"))
            return
        what = f"{entry.id} ({entry.name} at {entry.where} on {entry.host}, pid {entry.pid})"
        stealing = ", stealing" if request.steal else ""
        audit(f"{request.who} ({origin}) attaches to {what} as {request.mode}{stealing}")
        self.registry.owners[entry.id].mux.relay(stream, request)

    def _on_request(self, peer: Peer, stream: Stream, request: m.Request) -> None:
        if peer.role != "client":
            raise ProtocolError(f"a {peer.role} token can only offer pauses; use a client token")
        if not isinstance(request, m.Control):
            self.serve(peer.origin, stream, request)
            return
        audit(f"{peer.who} ({peer.origin}) asks the broker to {request.action}")
        try:
            self.on_control(request.action)
            stream.close()
        except RaydbgError as error:
            stream.close(m.Fault(ErrorCode.REFUSED, str(error)))

    def _on_message(self, peer: Peer, message: Message) -> None:
        if peer.key is None and isinstance(message, m.Hello):
            self._hello(peer, message)
        elif peer.key is None:
            raise ProtocolError("the first message must be hello")
        elif peer.role != "client" and isinstance(message, m.Announce):
            self._announce(peer, message)
        elif peer.role != "client" and isinstance(message, m.Withdraw):
            for entry_id in message.ids:
                self.registry.remove(peer, entry_id)
        elif peer.role != "client" and isinstance(message, m.Skips):
            peer.skips = message.skips[: limits.SKIPS_PER_LINK]
            self.on_skips()
        elif peer.role != "client" and isinstance(message, armed.Logged):
            self.armed_requests.take_lines(message)
        else:
            raise ProtocolError(f"a {peer.role} token may not send {type(message).__name__}")

    def _hello(self, peer: Peer, hello: m.Hello) -> None:
        peer.who = hello.who
        peer.key = f"{peer.role}:{hello.key}" if hello.key and peer.role != "client" else ""
        if peer.key:
            if (earlier := self._by_key.get(peer.key)) is not None:
                self.dismiss(earlier, "a newer link took this one's place")
            self._by_key[peer.key] = peer
            self.mutes.arrive(peer)

    def _announce(self, peer: Peer, announce: m.Announce) -> None:
        most = limits.PAUSES_PER_PROCESS + 1 if peer.role == "worker" else limits.ENTRIES_PER_UPLINK
        now = time.time()
        for entry in announce.entries:
            _check(entry)
            if entry.id not in peer.ids and len(peer.ids) >= most:
                raise ProtocolError(f"a {peer.role} may offer at most {most} entries")
            site = entry.site
            if announce.new and entry.reason == "breakpoint" and site in self.mutes.rules:
                outcome = "muted"
            elif announce.new and 0 < entry.cap <= self.registry.stopped_at[site]:
                outcome = "capped"
            elif self.registry.put(peer, entry.shifted(announce.now, now)):
                outcome = "listed"
            else:
                outcome = "taken"
            if announce.new or outcome == "taken":
                peer.mux.send(m.Admission(entry.id, outcome))


def _check(entry: Entry) -> None:
    texts = [*vars(entry).values(), *entry.labels, *entry.labels.values()]
    if sum(len(text) + 1 for text in texts if isinstance(text, str)) > limits.ENTRY_CHARS:
        raise ProtocolError(f"an entry is over the limit of {limits.ENTRY_CHARS} characters")
    if not (entry.id.isascii() and entry.id.isalnum() and len(entry.id) <= 32):
        raise ProtocolError("an entry's id is not a short word")
    if not all(0 <= (number or 0) <= limits.RANK for number in (entry.rank, entry.world)):
        raise ProtocolError(f"an entry's rank is not between 0 and {limits.RANK}")
