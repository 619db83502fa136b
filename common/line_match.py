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
    """A line that has only been indented anew keeps its mark."""
    sums = (zlib.crc32(line.strip().encode("utf-8", "replace")) & 0xFFFFFF for line in lines)
    return base64.b64encode(b"".join(each.to_bytes(3, "big") for each in sums)).decode()


def match(editors: str, jobs: str) -> Match:
    return align(*({number: mark for number, mark in _numbered(each) if mark != _BLANK} for each in (editors, jobs)))


def align(editors: dict[int, Hashable], jobs: dict[int, Hashable]) -> Match:
    """Each gives what stands on a line, by its number and in order."""
    ours, theirs = list(editors), list(jobs)
    if list(editors.values()) == list(jobs.values()):
        return Match(dict(zip(ours, theirs)), 1.0)
    matcher = difflib.SequenceMatcher(None, list(editors.values()), list(jobs.values()))
    lines = {ours[a + i]: theirs[b + i] for a, b, size in matcher.get_matching_blocks() for i in range(size)}
    return Match(lines, matcher.ratio())


def _numbered(text: str) -> list[tuple[int, Hashable]]:
    return [(at // _MARK_CHARS + 1, text[at : at + _MARK_CHARS]) for at in range(0, len(text), _MARK_CHARS)]
