"""Tells which lines of an editor's file are unchanged in the job's copy, from a short mark for each line."""

from __future__ import annotations

import base64
import difflib
import zlib
from collections.abc import Hashable, Sequence
from typing import NamedTuple

_MARK_CHARS = 4
_BLANK = "AAAA"


class Match(NamedTuple):
    lines: dict[int, int]  # From the editor's number to the job's, for the lines that both have.
    likeness: float  # From 0 to 1. Blank lines do not count.


def marks(lines: Sequence[str]) -> str:
    """A short checksum of each line, joined. Indentation does not count."""
    sums = (zlib.crc32(line.strip().encode("utf-8", "replace")) & 0xFFFFFF for line in lines)
    return base64.b64encode(b"".join(checksum.to_bytes(3, "big") for checksum in sums)).decode()


def match(editors: str, jobs: str) -> Match:
    return align(_marks_by_line(editors), _marks_by_line(jobs))


def align(editors: dict[int, Hashable], jobs: dict[int, Hashable]) -> Match:
    """Match two files' lines. Each argument maps line numbers, in order, to what is on those lines."""
    ours, theirs = list(editors), list(jobs)
    if list(editors.values()) == list(jobs.values()):
        return Match(dict(zip(ours, theirs)), 1.0)
    matcher = difflib.SequenceMatcher(None, list(editors.values()), list(jobs.values()))
    lines = {ours[a + i]: theirs[b + i] for a, b, size in matcher.get_matching_blocks() for i in range(size)}
    return Match(lines, matcher.ratio())


def follow(line: int, old: Sequence[str], new: Sequence[str]) -> int:
    """The number that a line has after an edit, or that of the line in its place. 0 if it has been deleted."""
    for _, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if old_start < line <= old_end and new_start < new_end:
            return min(new_start + line - old_start, new_end)
    return 0


def _marks_by_line(text: str) -> dict[int, Hashable]:
    """Split the result of `marks` by line number. Blank lines are left out."""
    pieces = [text[start : start + _MARK_CHARS] for start in range(0, len(text), _MARK_CHARS)]
    return {number: mark for number, mark in enumerate(pieces, 1) if mark != _BLANK}
