"""The link on which a broker dials out and shows its entries to another, as one worker with many pauses."""

from __future__ import annotations

import asyncio
import dataclasses
import secrets
import time
from functools import partial

from ..common import limits
from ..common.errors import ErrorCode, ProtocolError, RaydbgError
from ..protocol import messages as m
from ..protocol.address import Address
from ..protocol.armed import ArmedList, Logged
from ..protocol.codec import Message
from ..storage import home
from ..transport.backoff import backoff
from ..transport.dial import Dialled, dial
from .logs import log
from .router import Router

_PING_SECONDS = 10.0
_MISSED_PINGS = 3
_LONGEST_WAIT = 10.0
_BATCH = 20  # Even the largest entries then fit one frame.


class Uplink:
    def __init__(self, router: Router, target: str) -> None:
        self.tried = asyncio.Event()
        self._router = router
        self._target = target
        self._key = secrets.token_hex(16)
        self._tokens: dict[str, str] = {}  # What the upper broker has replaced each token with.
        self._address()

    async def run(self) -> None:
        failures = 0
        while True:
            began = time.monotonic()
            try:
                given, address = self._address()
                dialled = await asyncio.to_thread(dial, address, self._key)
                try:
                    connection = _Connection(self._router, dialled, partial(self._tokens.__setitem__, given))
                    log.info("uplink to %s is up", address)
                    self._router.welcome.uplink_problem = ""
                    self.tried.set()
                    await connection.run()
                finally:
                    dialled.connection.close()
            except (RaydbgError, OSError) as error:
                if self._router.welcome.uplink_problem != str(error):
                    log.warning("uplink is down: %s; trying again", error)
                self._router.welcome.uplink_problem = str(error)
            self.tried.set()
            failures = 0 if time.monotonic() - began > _LONGEST_WAIT else failures + 1
            await asyncio.sleep(backoff(failures, _LONGEST_WAIT))

    def _address(self) -> tuple[str, Address]:
        """The given token and the address to dial. Each try reads them again, since a file may name a new port."""
        address = home.load_address(self._target).for_role("uplink")
        return address.token, dataclasses.replace(address, token=self._tokens.get(address.token, address.token))


class _Connection:
    def __init__(self, router: Router, dialled: Dialled, on_rekey: partial[None]) -> None:
        self._router = router
        self._connection, self._mux, welcome, early = dialled
        self._on_rekey = on_rekey
        self._loop = asyncio.get_running_loop()
        self._broken: asyncio.Future[None] = self._loop.create_future()
        self._due = set(router.registry.entries)
        self._skips_due = True
        self._scheduled = False
        self._mux.on_output = self._schedule
        self._mux.on_message = self._on_message
        self._mux.on_request = partial(router.serve, f"through {welcome.host}")
        if not welcome.has_armed_items:
            router.armed_requests.store.take_from_above([])
        for message in (welcome, *early):
            self._on_message(message)

    async def run(self) -> None:
        """Serve the uplink until it breaks, and then raise."""
        fd = self._connection.sock.fileno()
        self._router.registry.watchers.add(self._note)
        self._router.on_skips = self._note_skips
        self._router.armed_requests.pass_up = self._pass_up
        self._loop.add_reader(fd, self._pump, True)
        self._schedule()
        try:
            while self._mux.unanswered < _MISSED_PINGS:
                await asyncio.wait([self._broken], timeout=_PING_SECONDS)
                if self._broken.done():
                    self._broken.result()
                self._mux.ping()
            raise ConnectionError("the upper broker stopped answering")
        finally:
            self._broken.cancel()
            self._loop.remove_reader(fd)
            self._loop.remove_writer(fd)
            self._router.registry.watchers.discard(self._note)
            self._router.set_chain([])
            self._router.armed_requests.store.lose_uplink()
            self._mux.abort(m.Fault(ErrorCode.LINK_LOST, "the uplink broke"))

    def _on_message(self, message: Message) -> None:
        if isinstance(message, m.Welcome):
            if self._router.welcome.broker in message.chain:
                raise ProtocolError("it would make a loop of brokers; point --uplink at one outside this chain")
            self._router.set_chain(message.chain)
        elif isinstance(message, m.Rule):
            self._router.set_rule(message)
        elif isinstance(message, ArmedList):
            self._router.armed_requests.store.take_from_above(message.items)
        elif isinstance(message, m.Rekey):
            self._on_rekey(message.token)
        elif isinstance(message, m.Goodbye):
            raise ConnectionError(message.text)

    def _note(self, entry_id: str) -> None:
        self._due.add(entry_id)
        self._schedule()

    def _pass_up(self, logged: Logged) -> None:
        if self._connection.unsent > limits.WINDOW_BYTES:
            logged.dropped += len(logged.lines)
            logged.lines = []
        self._mux.send(logged)

    def _note_skips(self) -> None:
        if not self._skips_due:
            self._skips_due = True
            self._loop.call_later(1, self._schedule)

    def _schedule(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self._pump, False)

    def _pump(self, readable: bool) -> None:
        if self._broken.done():
            return
        self._scheduled = True
        try:
            if readable:
                for data in self._connection.read():
                    self._mux.receive(data)
            if not self._connection.unsent:
                self._report()
            for batch in self._mux.drain():
                self._connection.write(batch)
            self._connection.flush()
        except (OSError, ProtocolError) as error:
            self._broken.set_exception(error)
            return
        self._scheduled = False
        if self._connection.unsent or self._due:
            self._loop.add_writer(self._connection.sock.fileno(), self._pump, False)
        else:
            self._loop.remove_writer(self._connection.sock.fileno())

    def _report(self) -> None:
        entries = self._router.registry.entries
        ids = [self._due.pop() for _ in range(min(_BATCH, len(self._due)))]
        if present := [entries[entry_id] for entry_id in ids if entry_id in entries]:
            self._mux.send(m.Announce(present, time.time()))
        if gone := [entry_id for entry_id in ids if entry_id not in entries]:
            self._mux.send(m.Withdraw(gone))
        if self._skips_due:
            self._skips_due = False
            self._mux.send(m.Skips(self._router.skips()))
