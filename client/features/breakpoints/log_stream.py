"""A logpoint from its client's side: its lines as they come, through a broker's restart, until it has no more."""

from __future__ import annotations

import dataclasses
import time
from collections import Counter
from collections.abc import Iterator

from ....common.errors import ErrorCode, RaydbgError
from ....common.formats import count
from ....protocol import armed
from ....protocol.armed import ArmedItem, Logged
from ....transport.backoff import backoff
from ...core.armed import setting
from ...core.brokers.broker_set import BrokerSet
from ...core.brokers.view import View, load_view
from ...core.processes.process_list import ProcessList
from .log_end import Progress
from .log_lines import Folder, LogLine

_LOOK_SECONDS = 0.1
_DROPS_SECONDS = 5.0  # Between two notes on dropped lines.
_UNSEEN_SECONDS = 15.0  # Where no node agent can tell, a job that has had no link for this long has ended.
_RECONNECT_SECONDS = 120.0


class LogStream:
    """A logpoint's lines, as an iterable. The logpoint ends when the iteration does, or when this is closed."""

    def __init__(self, brokers: BrokerSet, process_list: ProcessList, item: ArmedItem) -> None:
        self.dropped = 0
        self._brokers, self._item, self._deadline = brokers, item, process_list.deadline
        self.armed, self._streams = setting.place(brokers, process_list, item)
        self._of_the_job = {entry.process for entry in process_list.entries if entry.job in item.jobs}
        self._view: View | None = None
        self._folder, self._progress = Folder(), Progress(self.armed)
        self._drops: Counter[str] = Counter()
        self._droppers: dict[str, Logged] = {}
        self._drops_at = self._seen_at = time.monotonic()
        self._unseen_checks = 0

    def __enter__(self) -> LogStream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._brokers.close_streams(self._streams)
        if self._view is not None:
            self._view.close()

    def __iter__(self) -> Iterator[LogLine]:
        """Raises RaydbgError if the logpoint is turned off in every process, or its job cannot be reached any more."""
        with self:
            ending = None
            looked_at = 0.0
            while ending is None:
                self._brokers.wait(lambda: any(stream.readable for stream in self._streams), _LOOK_SECONDS)
                is_cut = self._receive()
                yield from self._folder.take(self._progress.senders)
                if time.monotonic() > self._drops_at + _DROPS_SECONDS:
                    yield from self._note_drops()
                if is_cut:
                    yield from self._folder.take(0)
                    if (ending := self._arm_again()) is None:
                        yield _note("the broker was lost for a while, and so were the lines of that time")
                elif time.monotonic() > looked_at + _LOOK_SECONDS:
                    ending = self._check_for_end()
                    looked_at = time.monotonic()
            self._receive()
            yield from self.rest()
            if ending:
                yield _note(ending)
        if self._progress.has_failed:
            raise RaydbgError("the logpoint was turned off wherever it was reached; fix it, and run this again")

    def rest(self) -> list[LogLine]:
        """What has come and has not been given out, for whoever stops iterating early."""
        return [*self._folder.take(0), *self._note_drops()]

    def _receive(self) -> bool:
        """Take in what has arrived. True if a stream has closed."""
        with self._brokers.reactor:
            news = [message for stream in self._streams for message in iter(stream.receive, None)]
            is_cut = any(stream.closed for stream in self._streams)
        for logged in news:
            if isinstance(logged, Logged):
                self._take(logged)
        return is_cut

    def _take(self, logged: Logged) -> None:
        sender = dataclasses.replace(logged, lines=[])
        self._progress.hear(logged)
        for line in logged.lines:
            self._folder.add(sender, line.text, line.ago)
        if logged.dropped > 0:
            self.dropped += logged.dropped
            self._drops[logged.process] += logged.dropped
            self._droppers[logged.process] = sender
        if logged.state == armed.OFF:
            self._folder.add(sender, f"turned off: {logged.detail}", is_note=True)

    def _note_drops(self) -> list[LogLine]:
        text = f"dropped {count(sum(self._drops.values()), 'line')}, which came too fast; thin them out with --if"
        notes = [LogLine(text, time.time(), list(self._droppers.values()), is_note=True)] if self._drops else []
        self._drops = Counter()
        self._droppers = {}
        self._drops_at = time.monotonic()
        return notes

    def _check_for_end(self) -> str | None:
        """None while the logpoint lasts; then the note on how it ended, which may be empty."""
        self._view = self._view or load_view(self._brokers, None, running=True, wait=0, timeout=self._deadline)
        entries = [entry for entry in self._view.entries() if entry.job in self._item.jobs]
        alive = {entry.process for entry in entries}
        if self._progress.is_over(alive, {entry.process for entry in entries if entry.rank is not None}):
            silent = self._progress.silent
            return f"{count(len(silent), 'process')} did not come to the line" if silent else ""
        if alive:
            self._seen_at = time.monotonic()
            self._unseen_checks = 0
        elif time.monotonic() > self._seen_at + 2**self._unseen_checks - 0.5:  # Its ranks may be restarting.
            self._unseen_checks += 1
            with ProcessList(self._brokers, None, self._deadline) as process_list:
                return "the job has ended" if self._has_ended(process_list) else None
        return None

    def _has_ended(self, process_list: ProcessList) -> bool:
        if any(entry.job in self._item.jobs or entry.process in self._of_the_job for entry in process_list.entries):
            return False
        if any(job.whole in self._item.jobs for job in process_list.node_agents.slurm_jobs):
            return False
        return not process_list.node_agents.has_lost_nodes or time.monotonic() > self._seen_at + _UNSEEN_SECONDS

    def _arm_again(self) -> str | None:
        """Set the logpoint again after a lost link. If it has ended instead, returns the note that says how."""
        if any(stream.fault and stream.fault.code is ErrorCode.CLEARED for stream in self._streams):
            return "the logpoint was cleared"
        self.close()
        self._view = None
        self._seen_at = time.monotonic()
        failures = 0
        while True:
            failures += 2
            time.sleep(backoff(failures, 10.0))
            try:
                with ProcessList(self._brokers, self._item.on, self._deadline) as process_list:
                    if self._has_ended(process_list):
                        return "the job has ended"
                    self._streams = setting.place(self._brokers, process_list, self._item).streams
                    return None
            except RaydbgError as error:
                if self._brokers.is_final(error) or time.monotonic() > self._seen_at + _RECONNECT_SECONDS:
                    raise


def _note(text: str) -> LogLine:
    return LogLine(text, time.time(), [], is_note=True)
