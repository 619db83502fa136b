"""The two ways in which `raydbg open` shows a snapshot: at a prompt, and by script."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from ....common.text import plain
from ....protocol.messages import Output
from ...core.formatting import colour
from ...features.snapshots.contents import Contents
from ...features.snapshots.session import SnapshotSession
from . import script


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


def with_script(contents: Contents, commands: Sequence[str]) -> None:
    lines = script.Lines(commands or list(script.stdin_lines()))
    with SnapshotSession(contents) as session:
        _write_plain(session.greet())
        while not session.has_ended and (line := lines.next(session.kind, 1.0)) is not None:
            _write_plain(session.execute(line))


def _write_plain(outputs: list[Output]) -> None:
    _write(plain(output.text) for output in outputs)


def _write(texts: Iterable[str]) -> None:
    sys.stdout.writelines(texts)
    sys.stdout.flush()
