"""The brokers that have records in this RAYDBG_HOME and answer, whatever route is saved."""

from __future__ import annotations

import os

from ...common.errors import ErrorCode, RaydbgError, Unreachable
from ...protocol.messages import Control
from ...storage import records
from ...storage.records import Record
from ..api import Client
from ..core.routes.finder import BrokerHandle

_STOP_SECONDS = 10.0


class OwnBrokers:
    def __init__(self) -> None:
        self._client = Client(records_only=True)
        handles = {handle.welcome.broker: handle for handle in self._client.scan()}
        self.problems = self._client.problems
        self.found = [(record, handles[record.id]) for record in records.load()[0] if record.id in handles]

    def __enter__(self) -> OwnBrokers:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def all(self) -> list[tuple[Record, BrokerHandle]]:
        if not self.found:
            raise (
                self._client.unreachable()
                if self.problems
                else Unreachable("no broker is running; start one with: raydbg broker start", code=ErrorCode.NO_BROKER)
            )
        return self.found

    def one(self, name: str | None, fix: str) -> tuple[Record, BrokerHandle]:
        """The one broker whose id starts with `name`. With no name, inside a Slurm job, that job's own."""
        found = [(record, handle) for record, handle in self.all() if record.id.startswith(name or "")]
        if name is None and os.environ.get("SLURM_JOB_ID"):
            found = [(record, handle) for record, handle in found if record.is_this_jobs] or found
        if len(found) != 1:
            ids = ", ".join(record.id for record, _ in self.found)
            raise RaydbgError(f"{len(found) or 'no'} brokers match; {fix} (running: {ids})")
        return found[0]

    def stop(self, handle: BrokerHandle) -> None:
        self._client.ask(Control(action="stop"), [handle])
        self._client.wait(lambda: handle.mux.fault, _STOP_SECONDS)

    def rekey(self, handle: BrokerHandle) -> None:
        self._client.ask(Control(action="rekey"), [handle])
