"""A script's input and output: its answers go to standard output, and all else to standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import NamedTuple

from ....common.errors import RaydbgError
from ....common.text import clip, one_line
from ....protocol import messages as m


class ScriptOptions(NamedTuple):
    keep_going: bool
    max_chars: int
    is_silent: bool  # The caller prints the whole result at the end.


def stdin_lines() -> Iterator[str]:
    # Not sys.stdin: the interpreter could not shut down while a thread holds that buffer's lock.
    with open(0, encoding="utf-8", errors="replace", closefd=False) as source:
        yield from source


def show(text: str, is_answer: bool) -> None:
    print(text, end="", file=sys.stdout if is_answer else sys.stderr, flush=True)


def report(ended: m.Ended | None, unrun: list[str]) -> None:
    if ended is not None and ended.reason == "lost":
        raise RaydbgError(ended.text)
    if ended is not None and ended.text:
        print(one_line(ended.text), flush=True)
    if unrun and ended is not None and ended.reason == "finished":
        print(f"raydbg: not run, since the task has ended: {clip(one_line('; '.join(unrun)), 200)}", file=sys.stderr)
