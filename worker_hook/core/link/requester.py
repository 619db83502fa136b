"""Asks for a broker while the process is paused and has none, and notices when a command has started one."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import socket
import sys
import time

from ....protocol import jobs
from ....storage import broker_requests, records
from ....storage.broker_requests import BrokerRequest
from ... import REQUESTING_THREAD

_SHORTEST_POLL, _LONGEST_POLL = 0.1, 5.0
_POLLS_PER_SECOND = 500  # Of all a job's ranks together, since they may share a file server.


class BrokerRequester:
    """Only the link thread uses it, without the lock: a home folder on a file server may be slow."""

    def __init__(self, process_id: str) -> None:
        self._process_id = process_id
        self._request: BrokerRequest | None = None
        self._renew_at = 0.0
        self._known_brokers: set[str] = set()
        self._usual_thread_name = b""

    @property
    def is_asking(self) -> bool:
        return self._request is not None

    @property
    def poll_seconds(self) -> float:
        return math.inf if self._request is None else self._request.poll_seconds

    def ask(self, problem: str, *, on_own_thread: bool) -> None:
        """Leave a request, or keep it fresh. Node agents tell by the thread's name, whatever home they have."""
        earlier = self._request
        if earlier is None and on_own_thread:
            self._usual_thread_name = _rename_thread(REQUESTING_THREAD.encode())
        request = self._request = dataclasses.replace(earlier or self._describe(), problem=problem)
        if request != earlier or time.monotonic() >= self._renew_at:
            self._renew_at = time.monotonic() + broker_requests.RENEW_SECONDS
            with contextlib.suppress(OSError):
                request.save()

    def withdraw(self) -> None:
        request, self._request = self._request, None
        if request is not None:
            request.remove()
            if self._usual_thread_name:
                _rename_thread(self._usual_thread_name)
                self._usual_thread_name = b""

    def sees_new_broker(self) -> bool:
        earlier, self._known_brokers = self._known_brokers, records.ids()
        return bool(self._known_brokers - earlier)

    def _describe(self) -> BrokerRequest:
        world = jobs.rank_from(os.environ, in_ray=False)[1] or 1
        return BrokerRequest(
            self._process_id,
            socket.gethostname(),
            os.getpid(),
            broker_requests.own_pid_namespace(),
            sys.executable or "",
            poll_seconds=min(max(world / _POLLS_PER_SECOND, _SHORTEST_POLL), _LONGEST_POLL),
            slurm_job=os.environ.get("SLURM_JOB_ID", "") if "SLURMD_NODENAME" in os.environ else "",
            slurm_cluster=os.environ.get("SLURM_CLUSTER_NAME", ""),
        )


def _rename_thread(name: bytes) -> bytes:
    """Rename the calling thread, as the system shows it. Gives its earlier name, or nothing if that failed."""
    try:
        with open("/proc/thread-self/comm", "r+b", buffering=0) as file:
            earlier = file.read()
            file.write(name)
    except OSError:
        return b""
    return earlier.rstrip(b"\n")
