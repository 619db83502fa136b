"""Opens a prompt on each of the job's pauses in turn, oldest first."""

from __future__ import annotations

import contextlib
import sys
import time

from ...protocol import messages as m
from ...protocol.errors import RaydbgError
from ...protocol.ls_entry import Entry
from ...protocol.text import one_line
from ..api import Client
from ..brokers.view import View
from ..sessions.conversation import Conversation
from ..terminal import script
from .job import Job

_POLL_SECONDS = 0.02


def debug(client: Client, job: Job) -> int:
    """Returns the job's status, as Popen gives it."""
    left: set[tuple[str, float | None]] = set()  # Stops that the user has detached from.
    lines: script.Lines | None = None
    with client.view(wait=0).keep_fresh() as view:
        while (entry := _next_pause(client, job, view, left)) is not None:
            try:
                request = m.Attach(interactive=job.interactive, echo=False)
                conversation = Conversation(client, [entry], request)
            except RaydbgError:  # It has just ended, or someone else was quicker.
                left.add((entry.id, entry.paused_at))
                continue
            try:
                if job.interactive:
                    ended = _at_prompt(job, conversation, view)
                else:
                    lines = lines or script.Lines(script.stdin_lines())
                    ended = script.run(conversation, lines, until_running=True)
            finally:
                conversation.close(keep=conversation.session.running)
            entry = conversation.session.entry
            left.add((entry.id, entry.paused_at))
            if ended is not None and ended.reason == "quit":
                _quit(client, job, entry)
                job.finish()
                return 1
            if ended is not None and ended.reason == "lost":
                print(one_line(f"raydbg: {ended.text}"), file=sys.stderr)
            elif not conversation.session.running:
                print(f"raydbg: it stays paused; come back with: raydbg attach {entry.id}", file=sys.stderr)
    return job.finish()


def _next_pause(client: Client, job: Job, view: View, left: set[tuple[str, float | None]]) -> Entry | None:
    version, warned = -1, False
    with job.raw_keyboard() if job.interactive else contextlib.nullcontext():
        while job.process.poll() is None:
            if client.reactor.failure and not warned:  # Raising would cost the job its terminal.
                warned = True
                print(one_line(f"raydbg: {client.reactor.failure}"), end="\r\n", file=sys.stderr)
            if version != view.version:
                version = view.version
                for entry in view.entries():
                    if entry.state == "paused" and (entry.id, entry.paused_at) not in left:
                        return entry
            if job.interactive:
                job.pass_keys(_POLL_SECONDS)
            else:
                time.sleep(_POLL_SECONDS)
    return None


def _at_prompt(job: Job, conversation: Conversation, view: View) -> m.Ended | None:
    from ..terminal.prompt import Prompt

    entry = conversation.session.entry
    try:
        with job.holding_output():
            print(one_line(f"Attached to {entry.name} ({entry.id}) on {entry.host}. `q` ends the job."), flush=True)
            return Prompt(conversation, view, job.held_lines).run(until_running=True)
    except Exception as error:  # If this process ended, the job would lose its terminal and get SIGHUP.
        return m.Ended("lost", f"the prompt failed ({error}); from another terminal: raydbg attach {entry.id}")


def _quit(client: Client, job: Job, entry: Entry) -> None:
    with contextlib.suppress(RaydbgError), client.attach(entry) as session:
        session.send("abort")
        while session.prompt is None and not session.running and session.ended is None:
            session.event(1)
    job.end()
