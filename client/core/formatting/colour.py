"""Colours what a pause prints. The job's text is stripped first, so the only codes in it are ours."""

from __future__ import annotations

import os
import re
import sys

from ....common.text import plain
from ....protocol.messages import Output

_CODES = {"error": "31", "warning": "31", "note": "33", "cut": "33", "link": "33", "label": "1;36"}
_SOURCE_ROW = re.compile(r"( *\d+ [ B]?(?:->|>>)?\s)(.*)")
_LARGEST_HIGHLIGHTED = 50_000


def enabled() -> bool:
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    if wanted and sys.platform == "win32":  # Its consoles show colour codes as text until they are told otherwise.
        import colorama

        colorama.just_fix_windows_console()
    return wanted


def load() -> None:
    """Warm Pygments up, since its first text takes a while."""
    if enabled():
        _highlight("")


def paint(text: str, code: str) -> str:
    return re.sub(r"[^\n]+", lambda found: f"\x1b[{code}m{found[0]}\x1b[0m", text)


def render(output: Output) -> str:
    text = plain(output.text)
    if not enabled() or len(text) > _LARGEST_HIGHLIGHTED:
        return text
    if output.style in _CODES:
        return paint(text, _CODES[output.style])
    if output.style in ("source", "context"):
        return source(text)
    if output.style == "stack":
        return "\n".join(_stack_row(row) for row in text.split("\n"))
    return _highlight(text, traceback=True) if output.style == "traceback" else text


def source(text: str) -> str:
    """Colour numbered source rows. The code is highlighted as a whole, so that multi-line strings come out right."""
    rows = [(found[1], found[2]) if (found := _SOURCE_ROW.fullmatch(row)) else (row, "") for row in text.split("\n")]
    code = _highlight("\n".join(body for _, body in rows)).split("\n")
    return "\n".join(paint(margin, "1;32" if ">" in margin else "2") + body for (margin, _), body in zip(rows, code))


def _stack_row(row: str) -> str:
    if row.startswith("-> "):
        return paint("-> ", "1;32") + _highlight(row[3:])
    return paint(row, "1") if row.startswith("> ") else row


def _highlight(text: str, *, traceback: bool = False) -> str:
    from pygments import highlight
    from pygments.formatters.terminal import TerminalFormatter
    from pygments.lexers.python import PythonLexer, PythonTracebackLexer

    lexer = (PythonTracebackLexer if traceback else PythonLexer)(stripnl=False, ensurenl=False)
    return highlight(text, lexer, TerminalFormatter(bg="dark"))
