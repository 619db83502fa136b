"""Shows the stop and a first prompt while the line editor loads, which takes longer than attaching does.

A whole line that is typed meanwhile runs at once. Anything else is left for the editor.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import select
import sys
import threading
from collections.abc import Iterator
from typing import NamedTuple

from ....common.text import one_line
from ....protocol import messages as m
from ....protocol.codec import Message
from ...core.formatting import colour
from ...core.sessions.conversation import Conversation
from .script import needs_more

_POLL_SECONDS = 0.005
_SWITCH_SECONDS = 0.0002  # How long the loading thread may keep the others waiting.


class Handover(NamedTuple):
    event: Message | None = None  # It has been taken from the conversation, and not dealt with.
    keys: str = ""
    lines: tuple[str, ...] = ()  # These have run, and belong in the history.


@contextlib.contextmanager
def serving(conversation: Conversation) -> Iterator[Handover]:
    """The block starts once the editor has loaded. The terminal stays raw until its end, so no key is lost between."""
    if os.name != "posix":
        yield Handover()
        return
    import termios

    before, raw = termios.tcgetattr(0), termios.tcgetattr(0)
    raw[0] &= ~(termios.ICRNL | termios.IXON)
    raw[3] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
    raw[6][termios.VMIN] = 1
    interval = sys.getswitchinterval()
    try:
        termios.tcsetattr(0, termios.TCSANOW, raw)
        sys.setswitchinterval(_SWITCH_SECONDS)
        handover = _serve(conversation)
        sys.setswitchinterval(interval)
        yield handover
    finally:
        with contextlib.suppress(termios.error):  # The terminal has gone.
            termios.tcsetattr(0, termios.TCSANOW, before)


def _serve(conversation: Conversation) -> Handover:
    loader = threading.Thread(target=importlib.import_module, args=[f"{__package__}.prompt"], daemon=True)
    keys = b""
    lines: list[str] = []
    colour.load()  # The job is loading pdb meanwhile.
    while True:
        event = conversation.event(0.5 if loader.ident is None else 10 * _POLL_SECONDS)
        if isinstance(event, m.Output) and event.text.endswith("\n"):
            print(colour.render(event), end="", flush=True)
        elif isinstance(event, m.Prompt) and event.kind == "command" and not conversation.has_news:
            print(one_line(event.text), end="", flush=True)
            if loader.ident is None:
                loader.start()
            while b"\r" not in keys and loader.is_alive():
                keys += os.read(0, 4096).replace(b"\n", b"\r") if select.select([0], [], [], _POLL_SECONDS)[0] else b""
            typed, enter, rest = keys.partition(b"\r")
            line = typed.decode(errors="replace")
            if not (enter and loader.is_alive() and line.isprintable()) or needs_more(line, event.kind):
                print("\r", end="", flush=True)  # The editor draws its own prompt over this one.
                return Handover(None, keys.decode(errors="replace"), tuple(lines))
            print(line, flush=True)
            conversation.send(line)
            keys, lines = rest, [*lines, line]
        elif not isinstance(event, (m.Attached, m.Stopped)):
            return Handover(event, keys.decode(errors="replace"), tuple(lines))
