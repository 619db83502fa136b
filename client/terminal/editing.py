"""The line editor: completion, history, blocks and the status bar."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Callable

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_completions, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer, PygmentsLexer
from prompt_toolkit.output import ColorDepth

from ...protocol.text import one_line
from ...transport import home
from ..formatting import colour
from .script import needs_more

_INDENT = "    "


class _Remote(Completer):
    """Asked on Tab only, so that typing costs no round trip."""

    def __init__(self, complete: Callable[[str], tuple[int, list[str]]]) -> None:
        self._complete = complete

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        start, matches = self._complete(text)
        for match in matches:
            yield Completion(one_line(match), min(0, start - len(text)))


class _Python(Lexer):
    """Loads Pygments only once there is something to colour, so that the first prompt comes sooner."""

    _lexer: Lexer | None = None

    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        if not document.text or not colour.enabled():
            return lambda number: [("", line) for line in document.lines[number : number + 1]]
        if self._lexer is None:
            from pygments.lexers.python import PythonLexer

            self._lexer = PygmentsLexer(PythonLexer)
        return self._lexer.lex_document(document)


class _PrivateHistory(FileHistory):
    def store_string(self, string: str) -> None:
        with contextlib.suppress(OSError):  # A full disk must not end the session.
            super().store_string(string)


def _history() -> History:
    file = home.path("history")
    try:
        os.close(home.open_private(file, os.O_CREAT | os.O_WRONLY))
        os.chmod(file, 0o600)
    except OSError:
        return InMemoryHistory()
    return _PrivateHistory(file)


def make_editor(
    complete: Callable[[str], tuple[int, list[str]]], kind: Callable[[], str], status: Callable[[], str]
) -> PromptSession[str | None]:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def _(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        buffer.complete_state = None
        last = buffer.document.current_line
        finished_block = "\n" in buffer.text and not last.strip() and buffer.document.on_last_line
        if finished_block:
            buffer.text = buffer.text.rstrip() + "\n"
        if not finished_block and needs_more(buffer.text, kind()):
            margin = last[: len(last) - len(last.lstrip())]
            buffer.insert_text("\n" + margin + _INDENT * last.rstrip().endswith(":"))
        else:
            buffer.validate_and_handle()

    @keys.add("tab", filter=~has_completions)
    def _(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if "\n" in buffer.text and not buffer.document.current_line_before_cursor.strip():
            buffer.insert_text(_INDENT)
        else:
            buffer.start_completion(insert_common_part=True)

    @keys.add("c-z")
    def _(event: KeyPressEvent) -> None:
        """Ignored: a suspended client would stop answering, and lose the pause."""

    return PromptSession(
        history=_history(),
        completer=ThreadedCompleter(_Remote(complete)),
        complete_while_typing=False,
        reserve_space_for_menu=4,
        key_bindings=keys,
        multiline=True,
        prompt_continuation=lambda width, *_: "... ".rjust(width),
        lexer=_Python(),
        bottom_toolbar=lambda: one_line(status()),
        color_depth=ColorDepth.DEPTH_4_BIT if colour.enabled() else ColorDepth.DEPTH_1_BIT,
    )
