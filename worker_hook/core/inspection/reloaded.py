"""Which files have been reloaded in this process.

A reload's code is compiled under the name of a copy of its text, RAYDBG_HOME/reloads/DIGEST/PATH. So a traceback
shows the right lines both for new code, and for a frame that still runs the old.
"""

from __future__ import annotations

import re
from types import CodeType
from typing import NamedTuple

FOLDER = "reloads"
DIGEST_BYTES = 8
_COPY = re.compile(rf"/{FOLDER}/[0-9a-f]{{{2 * DIGEST_BYTES}}}(/.+)")


class Successor(NamedTuple):
    old: CodeType
    new: CodeType
    is_changed: bool  # Otherwise at most its lines have moved.


copies: dict[str, str] = {}  # The latest, by the path of the job's own file.
successors: dict[int, Successor] = {}  # By the id of the old code.
generation = 0  # It grows with each reload, and with each that is undone.


def original_of(file: str) -> str:
    found = _COPY.search(file)
    return found[1] if found else file


def latest(file: str) -> str:
    """The name under which the file's newest code goes."""
    original = original_of(file)
    return copies.get(original, original) if copies else file
