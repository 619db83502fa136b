"""Sends what the logpoints have queued, as far as the link takes it with no waiting."""

from __future__ import annotations

import os
import time

from ....common import limits
from ...runtime import guard, job
from .host import Host
from .kind import LineSource

_EVERY_SECONDS = 0.05
_AT_EXIT_SECONDS = 1.0


class LogSender:
    def __init__(self, host: Host) -> None:
        self._host, self._pid = host, os.getpid()
        self._points: list[LineSource] = []
        self._is_timed = self._hears_of_exit = False

    def serve(self, points: list[LineSource]) -> None:
        """These, and no others. Without the lock."""
        with self._host.reactor:
            self._points = points
            self._keep_sending()
        if points and not self._hears_of_exit:
            self._hears_of_exit = True
            # A child of multiprocessing runs no handler of `atexit`.
            handlers = job.peek("threading", "_threading_atexits")
            if type(handlers) is list:
                handlers.insert(0, self._send_the_rest)

    def send(self) -> None:
        """Under the lock."""
        link, process = self._host.link, self._host.watched
        for item in self._points:
            while link.up and link.unsent < limits.PIECE_BYTES and (news := item.take_news(self._host.id)):
                if process is not None:
                    news.host, news.pid, news.rank = process.host, process.pid, process.rank
                link.send(news)
                if not item.has_lines:
                    break

    def _keep_sending(self) -> None:
        if self._points and not self._is_timed:
            self._is_timed = True
            self._host.reactor.call_later(_EVERY_SECONDS, self._on_timer)

    def _on_timer(self) -> None:
        self._is_timed = False
        self._keep_sending()
        self.send()

    def _send_the_rest(self) -> None:
        with guard.Contained("cannot send the last log lines"):
            if self._pid != os.getpid():  # A forked child has inherited the handler.
                return
            link, deadline = self._host.link, time.monotonic() + _AT_EXIT_SECONDS
            if not link.up and any(item.has_lines for item in self._points):
                with self._host.reactor:
                    link.start()  # A forked child may not have dialled yet.
                link.wait(lambda: link.up or link.problem, _AT_EXIT_SECONDS)
            with self._host.reactor:
                self.send()
            if self._points:
                link.wait(lambda: not link.unsent, deadline - time.monotonic())
