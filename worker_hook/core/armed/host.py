"""What armed items need from the process's debugger."""

from __future__ import annotations

from typing import Callable, Protocol

from ....protocol.ls_entry import Entry
from ....transport.reactor import Reactor
from ..link.broker_link import BrokerLink
from ..pausing.pause import Pause


class ArmedHost(Protocol):
    id: str
    reactor: Reactor
    link: BrokerLink
    watched: Entry | None

    @property
    def job(self) -> str: ...
    def pauses(self) -> list[Pause]: ...
    def watch(self, delay: float, seconds: float) -> None: ...
    def unlist(self) -> None: ...
    def run_in_background(self, work: Callable[[], None]) -> None: ...
