"""The two ways in which `raydbg open` shows a snapshot: at a prompt, and by script."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from ...core.formatting import colour
from ...core.sessions.script import Lines, Script
from ...features.snapshots.contents import Contents
from ...features.snapshots.session import SnapshotSession
from . import script
from .script import ScriptOptions


def at_prompt(contents: Contents) -> None:
    with SnapshotSession(contents, interactive=True) as session:
        _write(map(colour.render, session.greet()))
        from .editing import Editor

        entry = session.entry
        rank = f" | rank {entry.rank}" if entry.rank is not None else ""
        status = f" snapshot {entry.id} | {entry.name} | {entry.host}{rank} | ? for help"
        editor = Editor(session.complete, lambda: session.kind, lambda: status)
        while not session.has_ended:
            try:
                line = editor.read(session.prompt) or ""
            except KeyboardInterrupt:
                continue
            except EOFError:
                line = "quit"
            _write(map(colour.render, session.execute(line)))


def with_script(contents: Contents, commands: Sequence[str], options: ScriptOptions) -> Script:
    given = commands or list(script.stdin_lines())
    lines = Lines(given)
    with SnapshotSession(contents, max_chars=options.max_chars) as session:
        done = Script(session.entry, None if options.is_silent else script.show, keep_going=options.keep_going)
        if not given:  # Then the greeting is the answer.
            done.begin("")
        outputs = session.greet()
        while True:
            for output in outputs:
                done.take(output)
            if session.has_ended or done.must_stop or (line := lines.next(session.kind, 1.0)) is None:
                break
            done.begin(line)
            outputs = session.execute(line, stops_at_error=not options.keep_going)
    done.not_run = lines.rest()
    return done


def _write(texts: Iterable[str]) -> None:
    sys.stdout.writelines(texts)
    sys.stdout.flush()
