"""The interactive prompt.

The terminal stays in raw mode throughout. Ctrl-C is then a key, not a signal that would also reach the
ssh that carries the session.
"""

from __future__ import annotations

import asyncio
import contextlib
import sys
import time
from typing import Any, Callable

from prompt_toolkit.application import in_terminal
from prompt_toolkit.document import Document
from prompt_toolkit.input.typeahead import store_typeahead
from prompt_toolkit.keys import Keys

from ....common.text import one_line
from ....protocol import messages as m
from ...core.brokers.view import View
from ...core.formatting import colour
from ...core.sessions.conversation import Conversation, may_take_long_to_send
from .editing import Editor

_POLL_SECONDS = 0.05
_SECOND_CTRL_C_SECONDS = 1.0


class Prompt:
    """The prompt's loop. `job_output` gives what the job has printed since the last call, to show above the prompt."""

    def __init__(self, conversation: Conversation, others: View, job_output: Callable[[], bytes] = bytes) -> None:
        self._conversation = conversation
        self._others = others
        self._job_output = job_output
        self._kind = "command"
        self._typed = Document()
        self._waiting: tuple[int, int] = (-1, 0)
        self._interrupted_at: float | None = None
        self._mid_line = False
        self._progress: Any = None
        self._editor = Editor(lambda text: conversation.session.complete(text), lambda: self._kind, self._status)
        self._editor.on_enter = self._send_at_once
        self._input = self._editor.app.input

    def run(self, *, until_running: bool = False) -> m.Ended | None:
        """Returns why the session ended, or None if the user left it while the task was busy."""
        conversation = self._conversation
        with self._input.raw_mode(), contextlib.ExitStack() as cleanup:
            cleanup.callback(self._show_progress, True)
            while True:
                prompt = conversation.session.prompt
                if prompt is not None and not conversation.has_news:
                    self._interrupted_at = None
                    self._ask(prompt)
                    continue
                # Logging in again may ask for a password.
                with self._input.cooked_mode() if conversation.session.broken else contextlib.nullcontext():
                    event = conversation.event(_POLL_SECONDS)
                self._show_progress(False)
                if isinstance(event, m.Output):
                    self._write(colour.render(event))
                elif isinstance(event, m.Ended):
                    self._end_line()
                    return event
                elif isinstance(event, m.Running) and not event.stepping and not conversation.following:
                    if until_running:
                        return None
                    self._write(colour.render(m.Output("Running; Ctrl-C pauses it, Ctrl-D leaves.\n", "note")))
                elif event is None:
                    self._write_job_output(self._job_output())
                    if self._wants_to_leave():
                        self._end_line()
                        return None

    def _ask(self, prompt: m.Prompt) -> None:
        self._kind = prompt.kind
        if prompt.kind != "text" or prompt.text:
            self._end_line()
        elif self._mid_line:  # The job's input("...") has printed its question, which the editor would erase.
            self._write("\n")
        typed, self._typed = self._typed, Document()
        app = self._editor.app
        app.erase_when_done = False
        try:
            line = self._editor.read(one_line(prompt.text), typed, self._start_listening)
            if line is not None and may_take_long_to_send(line):
                self._conversation.send(line)
        except KeyboardInterrupt:
            pass
        except EOFError:
            self._conversation.send("quit" if prompt.kind == "command" else None)

    def _send_at_once(self, line: str) -> None:
        """Send the line as it is entered, so that the job works on it while the editor draws the finished line."""
        if not may_take_long_to_send(line):
            self._conversation.send(line)

    def _start_listening(self) -> None:
        self._editor.app.create_background_task(self._listen())

    async def _listen(self) -> None:
        """While the user types: show the job's output, and give way to news from the session."""
        app, version = self._editor.app, self._others.version
        while True:
            await asyncio.sleep(_POLL_SECONDS * 2)
            if data := self._job_output():
                async with in_terminal():
                    self._write_job_output(data)
            if self._others.version != version:
                version = self._others.version
                app.invalidate()
            if self._conversation.has_news and not app.is_done:
                self._typed, app.erase_when_done = self._editor.buffer.document, True
                app.exit(result=None)
                return

    def _wants_to_leave(self) -> bool:
        keys = self._input.read_keys()
        store_typeahead(self._input, [press for press in keys if press.key not in (Keys.ControlC, Keys.ControlD)])
        for key in (press.key for press in keys):
            since = time.monotonic() - (self._interrupted_at or time.monotonic())
            if key == Keys.ControlD or (key == Keys.ControlC and since > _SECOND_CTRL_C_SECONDS):
                return True
            if key == Keys.ControlC:
                self._interrupted_at = self._interrupted_at or time.monotonic()
                self._conversation.session.interrupt()
        return self._input.closed

    def _status(self) -> str:
        entry = self._conversation.session.entry
        if self._waiting[0] != self._others.version:
            self._waiting = (
                self._others.version,
                sum(other.state == "paused" for other in self._others.entries()),
            )
        rank = f" | rank {entry.rank}" if entry.rank is not None else ""
        return f" {entry.name} ({entry.id}) | {entry.host}{rank} | {self._waiting[1]} more waiting | ? for help"

    def _show_progress(self, finished: bool) -> None:
        download = None if finished else self._conversation.session.download
        if download is None:
            if self._progress is not None:
                self._progress.stop()
                self._progress = None
        elif download.received:
            if self._progress is None:
                from rich import progress

                columns = progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn()
                self._progress = progress.Progress(*columns, transient=True)
                self._progress.add_task("", total=download.size)
                self._progress.start()
            self._progress.update(self._progress.task_ids[0], completed=download.received)

    def _write(self, text: str) -> None:
        sys.stdout.write(text)
        sys.stdout.flush()
        if text:
            self._mid_line = not text.endswith("\n")

    def _end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _write_job_output(self, data: bytes) -> None:
        if data:
            self._end_line()
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
