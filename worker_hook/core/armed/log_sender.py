"""Sends what the logpoints have queued, as far as the link takes it with no waiting."""

from __future__ import annotations

import os
import time

from ....common import limits
from ...runtime import guard, job
from .host import ArmedHost
from .kind import LineSource

_EVERY_SECONDS = 0.05
_AT_EXIT_SECONDS = 1.0


class LogSender:
    def __init__(self, host: ArmedHost) -> None:
        self._host = host
        self._pid = os.getpid()
        self._sources: list[LineSource] = []
        self._has_timer = self._has_exit_handler = False

    def serve(self, sources: list[LineSource]) -> None:
        """Send the lines of these sources, and of no others. Call it without the lock."""
        with self._host.reactor:
            self._sources = sources
            self._keep_sending()
        if sources and not self._has_exit_handler:
            self._has_exit_handler = True
            # A child of multiprocessing runs no handler of `atexit`.
            handlers = job.peek("threading", "_threading_atexits")
            if type(handlers) is list:
                handlers.insert(0, self._send_the_rest)

    def send(self) -> None:
        """Send what is queued. Call it under the lock."""
        link, process = self._host.link, self._host.watched
        for source in self._sources:
            while link.up and link.unsent < limits.PIECE_BYTES:
                news = source.take_news(self._host.id)
                if news is None:
                    break
                if process is not None:
                    news.host, news.pid, news.rank = process.host, process.pid, process.rank
                link.send(news)
                if not source.has_lines:
                    break

    def _keep_sending(self) -> None:
        if self._sources and not self._has_timer:
            self._has_timer = True
            self._host.reactor.call_later(_EVERY_SECONDS, self._on_timer)

    def _on_timer(self) -> None:
        self._has_timer = False
        self._keep_sending()
        self.send()

    def _send_the_rest(self) -> None:
        with guard.Contained("cannot send the last log lines"):
            if self._pid != os.getpid():  # A forked child has inherited the handler.
                return
            link = self._host.link
            deadline = time.monotonic() + _AT_EXIT_SECONDS
            if not link.up and any(source.has_lines for source in self._sources):
                with self._host.reactor:
                    link.start()  # A forked child may not have dialled yet.
                link.wait(lambda: link.up or link.problem, _AT_EXIT_SECONDS)
            with self._host.reactor:
                self.send()
            if self._sources:
                link.wait(lambda: not link.unsent, deadline - time.monotonic())
