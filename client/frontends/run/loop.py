"""Opens a prompt on each of the job's pauses in turn, oldest first."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import time

from ....common.errors import RaydbgError
from ....common.text import one_line
from ....protocol import messages as m
from ....protocol.ls_entry import Entry
from ...api import Client
from ...core.brokers.view import View
from ...core.sessions.conversation import Conversation
from ...core.sessions.script import Lines, Script
from ...core.sessions.script import run as run_script
from ..terminal import attaching, script
from .job import Job, is_in_background
from .pseudo_terminal import PseudoTerminal

_POLL_SECONDS = 0.02


def debug(client: Client, job: Job) -> int:
    """Serve the job's pauses until it ends, and return its status as Popen gives it."""
    left: set[tuple[str, float | None]] = set()  # Stops that the user has detached from.
    lines: Lines | None = None
    terminal = job.terminal
    request = m.Attach(interactive=terminal is not None, echo=False, unattended=not os.isatty(0))
    with client.view(wait=0).keep_fresh() as view:
        while (entry := _next_pause(client, job, view, left)) is not None:
            try:
                conversation = attaching.converse(client, [entry], request)
            except RaydbgError:  # It has just ended, or someone else was quicker.
                left.add((entry.id, entry.paused_at))
                continue
            try:
                if terminal is not None:
                    ended = _at_prompt(terminal, conversation, view)
                else:
                    lines = lines or _commands_from_stdin()
                    done = Script(conversation.session.entry, lambda text, _: script.show(text, True), keep_going=True)
                    run_script(conversation, lines, done, until_running=True, give_up=lambda: job.has_ended)
                    ended = done.ended
            finally:
                conversation.close(keep=conversation.session.running or job.has_ended)
            entry = conversation.session.entry
            left.add((entry.id, entry.paused_at))
            if ended is not None and ended.reason == "quit":
                _quit(client, job, entry)
                job.process.wait()
                return 1
            if ended is not None and ended.reason == "lost":
                print(one_line(f"raydbg: {ended.text}"), file=sys.stderr)
            elif not (conversation.session.running or job.has_ended):
                print(f"raydbg: it stays paused; come back with: raydbg attach {entry.id}", file=sys.stderr)
    return job.process.wait()


def _commands_from_stdin() -> Lines:
    if not stat.S_ISCHR(os.fstat(0).st_mode):
        print("raydbg: reading commands from stdin; with --job-stdin, the job gets it instead", file=sys.stderr)
    return Lines(script.stdin_lines(), read_ahead=False)


def _next_pause(client: Client, job: Job, view: View, left: set[tuple[str, float | None]]) -> Entry | None:
    """Wait for a pause, or for the job's end.

    In the background no prompt can open, so pauses wait, under their time-out, for `fg` or another terminal.
    """
    version = -1
    waiting = []
    said = set()

    def say_once(text: str) -> None:
        if text not in said:
            said.add(text)
            print(one_line(f"raydbg: {text}"), end="\r\n" if os.isatty(2) else "\n", file=sys.stderr)

    try:
        while not job.has_ended:
            if client.reactor.failure:  # Raising would leave the job with nobody to pass its signals on.
                say_once(client.reactor.failure)
            if version != view.version:
                version = view.version
                waiting = [entry for entry in view.entries() if entry.state == "paused"]
                waiting = [entry for entry in waiting if (entry.id, entry.paused_at) not in left]
            if waiting and not is_in_background():
                return waiting[0]
            if waiting:
                say_once(f"`fg` opens the prompt of {waiting[0].name}; or use: raydbg attach {waiting[0].id}")
            if job.terminal:
                job.terminal.pass_keys(_POLL_SECONDS)
            else:
                time.sleep(_POLL_SECONDS)
        return None
    finally:
        if job.terminal is not None:
            job.terminal.release_keyboard()


def _at_prompt(terminal: PseudoTerminal, conversation: Conversation, view: View) -> m.Ended | None:
    from ..terminal.prompt import Prompt

    entry = conversation.session.entry
    try:
        with terminal.holding_output():
            print(one_line(f"Attached to {entry.name} ({entry.id}) on {entry.host}. `q` ends the job."), flush=True)
            return Prompt(conversation, view, terminal.held_lines).run(until_running=True)
    except Exception as error:  # If this process ended, the job would lose its keyboard and its broker.
        return m.Ended("lost", f"the prompt failed ({error}); from another terminal: raydbg attach {entry.id}")


def _quit(client: Client, job: Job, entry: Entry) -> None:
    with contextlib.suppress(RaydbgError), client.attach(entry) as session:
        session.send("abort")
        while session.prompt is None and not session.running and session.ended is None:
            session.event(1)
    job.end()
