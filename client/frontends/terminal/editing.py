"""The line editor: completion, history, blocks and the status bar."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Iterator
from typing import Callable

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, is_done, is_searching, renderer_height_is_known
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.input.typeahead import get_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import (
    BufferControl,
    CompletionsMenu,
    ConditionalContainer,
    Dimension,
    Float,
    FloatContainer,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.lexers import Lexer, PygmentsLexer
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.widgets import SearchToolbar

from ....common.text import one_line
from ...core.formatting import colour
from ...core.sessions.script import needs_more
from . import history

_MENU_ROWS = 4
_INDENT = "    "


class _Remote(Completer):
    """Completes from the job. It is asked on Tab only, so that typing costs no round trip."""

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


class Editor:
    """Reads lines. prompt_toolkit's own `PromptSession` has parts not needed here, which slow every command."""

    def __init__(
        self, complete: Callable[[str], tuple[int, list[str]]], kind: Callable[[], str], status: Callable[[], str]
    ) -> None:
        self.on_enter: Callable[[str], None] = lambda line: None  # Gets a line before `read` has returned it.
        self._prompt = ""
        self._loop = asyncio.new_event_loop()  # One for each line would cost a command a tenth more.
        weakref.finalize(self, self._loop.close)
        completer = ThreadedCompleter(_Remote(complete))
        self.buffer = Buffer(completer, history=history.load(), accept_handler=self._accept)
        search = SearchToolbar()
        control = BufferControl(self.buffer, lexer=_Python(), search_buffer_control=search.control, preview_search=True)
        lines = Window(control, get_line_prefix=self._prefix, wrap_lines=True, height=self._height)
        menu = Float(CompletionsMenu(max_height=16, scroll_offset=1), xcursor=True, ycursor=True, transparent=True)
        bar = Window(FormattedTextControl(lambda: one_line(status())), style="class:bottom-toolbar", height=1)
        shown_bar = ConditionalContainer(bar, ~is_done & renderer_height_is_known)
        layout = Layout(HSplit([FloatContainer(lines, [menu]), search, shown_bar]), lines)
        depth = ColorDepth.DEPTH_4_BIT if colour.enabled() else ColorDepth.DEPTH_1_BIT
        self.app: Application[str | None]
        self.app = Application(layout, key_bindings=_keys(self.buffer, kind), color_depth=depth)

    def read(
        self, prompt: str, typed: Document | None = None, on_start: Callable[[], None] | None = None
    ) -> str | None:
        """Raises KeyboardInterrupt at Ctrl-C, and EOFError at Ctrl-D."""
        self._prompt = prompt
        ahead = get_typeahead(self.app.input)
        self.buffer.reset(typed)

        def press_keys() -> None:
            self.app.key_processor.feed_multiple(ahead)
            self.app.key_processor.process_keys()

        def start() -> None:
            self.buffer.load_history_if_not_yet_loaded()  # In a task, which an Up that was typed ahead must wait for.
            asyncio.get_running_loop().call_soon(press_keys)
            if on_start is not None:
                on_start()

        # Ctrl-C is a key here, and a handler would cost each command a millisecond.
        return self._loop.run_until_complete(self.app.run_async(pre_run=start, handle_sigint=False))

    def _accept(self, buffer: Buffer) -> bool:
        self.on_enter(buffer.text)
        self.app.exit(result=buffer.text)
        return True

    def _prefix(self, line: int, wraps: int) -> str:
        return "... ".rjust(len(self._prompt)) if line or wraps else self._prompt

    def _height(self) -> Dimension:
        return Dimension(min=_MENU_ROWS) if self.buffer.complete_state and not self.app.is_done else Dimension()


def _keys(edited: Buffer, kind: Callable[[], str]) -> KeyBindings:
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
            if last.rstrip().endswith(":"):
                margin += _INDENT
            buffer.insert_text("\n" + margin)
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

    @keys.add("c-c", filter=~is_searching)
    def _(event: KeyPressEvent) -> None:
        event.app.exit(exception=KeyboardInterrupt(), style="class:aborting")

    @keys.add("c-d", filter=~is_searching & Condition(lambda: not edited.text))
    def _(event: KeyPressEvent) -> None:
        event.app.exit(exception=EOFError())

    return keys
