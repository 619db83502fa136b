"""A scout's life: list, answer each inquiry, and end as soon as nobody listens."""

from __future__ import annotations

import os
import queue
import socket
import sys
import threading
from typing import Protocol

from ..protocol import scouting
from ..protocol.codec import decode
from ..protocol.scouting import Findings, Inquiry, Orders

_IDLE_SECONDS = 600.0  # In case the end of its input never arrives.
_SENDER = os.urandom(6).hex()
_writing = threading.Lock()


class Scout(Protocol):
    node: str

    def begin(self) -> None: ...
    def answer(self, inquiry: Inquiry) -> None: ...


def send(findings: Findings) -> None:
    with _writing:
        for line in scouting.to_lines(_SENDER, findings):
            os.write(1, line)  # Each line in one piece, since a child may write to the same pipe.


def node_name(orders: Orders) -> str:
    return (os.environ.get("SLURMD_NODENAME") if orders.slurm_jobs else None) or socket.gethostname()


def hold(orders: Orders, scout: Scout) -> None:
    inquiries: queue.SimpleQueue[Inquiry] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin.buffer:
            if isinstance(inquiry := decode(line), Inquiry):
                inquiries.put(inquiry)
        os._exit(0)  # Whatever it is in the middle of.

    threading.Thread(target=listen, daemon=True).start()
    try:
        scout.begin()
        while True:
            scout.answer(inquiries.get(timeout=_IDLE_SECONDS))
    except (queue.Empty, BrokenPipeError):
        pass
    except Exception as error:
        said = str(error).strip().partition("\n")[0][:300]
        send(Findings(orders.party, scout.node, failure=f"{type(error).__name__}: {said}"))
    os._exit(0)
