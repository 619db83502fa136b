"""Gives a broker to the paused processes that have asked for one, and waits until it lists them."""

from __future__ import annotations

import contextlib
import socket
import time
from collections.abc import Collection, Iterable
from typing import Callable

import psutil

from ....common.errors import ErrorCode, RaydbgError
from ....common.formats import count
from ....protocol.messages import Problem
from ....protocol.node_agent import SlurmJob
from ....storage import broker_requests
from ....storage.broker_requests import BrokerRequest
from ....transport import slurm as squeue
from . import slurm
from .broker_starter import BrokerStarter

_DIAL_SECONDS = 3.0  # How long a process may take to dial, once it has seen a new broker.
_LONGEST_WAIT = 60.0
_RETRY_SECONDS = 10.0  # Each try may cost the job a step, and the whole site's controller some work.
_MOST_STARTS = 4  # In one scan. A job can most often dial another job's broker, so one is usually enough.
_HOSTS_NAMED = 4
_HERE = ""  # The place of the processes that a broker on this host is for. Any other place is a Slurm job's number.


class WaitingPauses:
    def __init__(self, dial_all: Callable[[], Collection[str]]) -> None:
        self._dial_all = dial_all
        self._starter = BrokerStarter(dial_all)
        self._seen: set[str] = set()  # The processes that an earlier scan has waited for.
        self._retry_at = 0.0
        self._failure = ""  # Why the last broker would not start.

    def serve(self) -> list[Problem]:
        """Start the brokers that are needed. The problems are about the pauses that still have none."""
        requests = _load()
        if requests.keys() - self._seen or (requests and time.monotonic() > self._retry_at):
            self._start_brokers(requests)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            requests = _load(requests.keys() & broker_requests.processes())
        self._seen = set(requests)
        return [self._describe(list(requests.values()))] if requests else []

    def _start_brokers(self, requests: dict[str, BrokerRequest]) -> None:
        jobs = _running_jobs(requests.values())
        places: dict[str, list[BrokerRequest]] = {}
        for request in requests.values():
            if jobs is None or not _is_on_a_compute_node(request):
                places.setdefault(_HERE, []).append(request)
            elif request.slurm_cluster not in ("", squeue.cluster_name()):
                continue
            elif request.slurm_job in jobs:
                places.setdefault(request.slurm_job, []).append(request)
            else:
                request.remove()  # Its job has ended.
        waiting = [request for members in places.values() for request in members]
        self._failure = ""
        for _ in range(_MOST_STARTS):
            left = broker_requests.processes()
            place = next((key for key, members in places.items() if any(one.process in left for one in members)), None)
            if place is None:
                return
            try:
                self._starter.start((jobs or {}).get(place), places.pop(place)[0].python)
            except RaydbgError as error:
                self._failure = str(error)
                return
            self._dial_all()  # That may take a step of its own, and the processes dial meanwhile.
            _await_arrival(waiting)

    def _describe(self, requests: list[BrokerRequest]) -> Problem:
        hosts = sorted({request.host for request in requests})
        where = ", ".join(hosts[:_HOSTS_NAMED]) + (" and more" if len(hosts) > _HOSTS_NAMED else "")
        first = requests[0]
        if _is_on_a_compute_node(first) and squeue.cluster_name() not in ("", first.slurm_cluster):
            rest = f"; connect to a login node of its own cluster, {first.slurm_cluster}"
        elif self._failure:
            rest = f", and {self._failure}"
        elif first.problem == broker_requests.NONE_FOUND:
            rest = " (it has not dialled, so it may be stopped, or just killed); see: raydbg why"
        else:
            rest = f" ({first.problem.partition('; ')[0]}); add a --via command that ends on that host"
        text = f"no broker lists {count(len(requests), 'paused process')} on {where}{rest}"
        return Problem("request", text, ErrorCode.UNREACHABLE)


def _load(processes: Iterable[str] | None = None) -> dict[str, BrokerRequest]:
    """The requests by process. Those of this host's processes that have ended are removed."""
    found = {}
    here = socket.gethostname(), broker_requests.own_pid_namespace()
    for process in sorted(broker_requests.processes() if processes is None else processes):
        if (request := broker_requests.load(process)) is None:
            continue
        if (request.host, request.pid_namespace) == here and _has_ended(request.pid):
            request.remove()
        else:
            found[process] = request
    return found


def _has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


def _is_on_a_compute_node(request: BrokerRequest) -> bool:
    return bool(request.slurm_job) and request.host != socket.gethostname()


def _running_jobs(requests: Iterable[BrokerRequest]) -> dict[str, SlurmJob] | None:
    """The user's running jobs by number, if a request needs them. None if there is no Slurm here, or it cannot say."""
    if any(map(_is_on_a_compute_node, requests)) and squeue.cluster_name():
        with contextlib.suppress(OSError):
            return {job.number: job for job in slurm.running_jobs()}
    return None


def _await_arrival(requests: list[BrokerRequest]) -> None:
    """Wait until these processes have withdrawn their requests, or until none has done so for a while."""
    patience = max(request.poll_seconds for request in requests) + _DIAL_SECONDS
    began = last_arrival = time.monotonic()
    waiting = {request.process for request in requests}
    while still_waiting := waiting & broker_requests.processes():
        if still_waiting != waiting:
            waiting, last_arrival = still_waiting, time.monotonic()
        if time.monotonic() > min(last_arrival + patience, began + _LONGEST_WAIT):
            return
        time.sleep(0.02)
