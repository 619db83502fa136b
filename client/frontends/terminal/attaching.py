"""The three ways in which `raydbg attach` holds a pause: at a prompt, by script, and only watching."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
from collections.abc import Iterator, Sequence
from functools import partial

from ....common.errors import Interrupted
from ....common.text import one_line
from ....protocol import messages as m
from ....protocol.ls_entry import Entry
from ...api import Client
from ...core.formatting import colour
from ...core.sessions.conversation import Conversation
from ...core.sessions.script import Lines, Script, run
from ...core.sessions.session import Session
from . import job_commands, script
from .script import ScriptOptions


def converse(client: Client, entries: list[Entry], request: m.Attach, *, group: bool = False) -> Conversation:
    for_the_job = {"jobbreak": partial(job_commands.jobbreak, client), "reload": partial(job_commands.reload, client)}
    return Conversation(client, entries, request, group=group, job_commands=for_the_job)


@contextlib.contextmanager
def importing_prompt_toolkit() -> Iterator[None]:
    """Import prompt_toolkit, which takes as long as the rest of `attach`, while the block waits for the network."""

    def load() -> None:
        with contextlib.suppress(Exception):  # Python may be exiting. If not, the prompt's own import reports it.
            importlib.import_module("prompt_toolkit")

    thread = threading.Thread(target=load, daemon=True)
    thread.start()
    yield
    thread.join()


def at_prompt(client: Client, entries: list[Entry], *, group: bool = False, steal: bool = False) -> None:
    request = m.Attach(steal=steal, interactive=True)
    with contextlib.closing(converse(client, entries, request, group=group)) as conversation:
        from .prompt import Prompt

        colour.load()  # The job is loading pdb meanwhile.
        with client.view(wait=0).keep_fresh() as others:
            ended = Prompt(conversation, others).run()
        entry, running = conversation.session.entry, conversation.session.running
    if ended is None or ended.reason in ("quit", "detached"):
        target = "SELECTOR" if group else entry.id
        state = "runs on" if running else f"stays paused; `raydbg continue {target}` lets it go"
        print(one_line(f"Detached. {'The group' if group else entry.name} {state}."))
    script.report(ended, [])


def with_script(
    client: Client, entries: list[Entry], commands: Sequence[str], options: ScriptOptions, *, group: bool, steal: bool
) -> Script:
    request = m.Attach(steal=steal, stops_at_error=not options.keep_going, max_chars=options.max_chars)
    done = Script(entries[0], None if options.is_silent else script.show, keep_going=options.keep_going)
    with contextlib.closing(converse(client, entries, request, group=group)) as conversation:
        lines = Lines(commands or script.stdin_lines())
        try:
            run(conversation, lines, done)
        except KeyboardInterrupt:  # So --timeout ends it too.
            done.not_run = lines.rest()
            raise Interrupted(done.to_json()) from None
    if not options.is_silent:
        script.report(done.ended, done.not_run)
    return done


def observe(client: Client, entry: Entry) -> None:
    with Session(client, entry, m.Attach(mode="observe")) as session:
        session.never_give_up()
        holder = f", held by {session.entry.holder}" if session.entry.holder else ""
        print(one_line(f"Observing {entry.name} at {session.entry.where}{holder}. Ctrl-C leaves."), flush=True)
        while session.ended is None:
            if isinstance(event := session.event(), m.Output):
                sys.stdout.write(colour.render(event))
                sys.stdout.flush()
        script.report(session.ended, [])
