"""Finds the processes that join a job's work after it was listed.

A DataLoader starts new workers at each epoch, and Ray gives tasks to workers that were idle.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import psutil

from ...worker_hook.core.inspection import kernel
from .. import processes
from ..processes import Process


class Newcomers:
    def __init__(self, known: list[Process], raylets: list[Process], *, with_ray_workers: bool) -> None:
        """`known` are the processes that are recorded already."""
        self._ancestors = {process.pid: process.id for process in known}  # By pid: the nearest that is recorded.
        self._raylets = {raylet.pid for raylet in raylets if with_ray_workers}
        self._running = set(psutil.pids())
        self._judged = {process.pid for process in (*known, *raylets)}  # A driver may have started the raylet.
        self._idle_workers: set[int] = set()

    def find(self) -> Iterator[tuple[Process, str]]:
        """Each new process once, with the id of its parent, or "" for a Ray worker."""
        # One that was not there last time is left for the next. Many end, or become another program, at once.
        earlier, self._running = self._running, set(psutil.pids())
        for pid in sorted((self._running & earlier) - self._judged | self._idle_workers):
            self._judged.add(pid)
            parent = int("".join(kernel.stat(pid, pid)[1:2]) or 0)
            if parent in self._ancestors:
                self._ancestors[pid] = self._ancestors[parent]
            elif parent not in self._raylets:
                self._idle_workers.discard(pid)
                continue
            with contextlib.suppress(psutil.Error, OSError):
                process = Process(psutil.Process(pid))
                is_rays = parent in self._raylets
                if is_rays and process.is_python and (process.is_idle_worker or not process.is_ray_worker):
                    self._idle_workers.add(pid)  # Or it is still starting, and has no title yet.
                    continue
                self._idle_workers.discard(pid)
                if process.is_python and not processes.is_plumbing(process):
                    yield process, self._ancestors.get(parent, "")
                    self._ancestors[pid] = process.id
