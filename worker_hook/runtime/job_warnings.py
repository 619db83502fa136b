"""Keeps from the job the warnings that Python gives only because of us.

`warnings.catch_warnings` would not do: it acts on every thread, and makes the job's own warnings repeat.
"""

from __future__ import annotations

import contextlib
import os
import sys
from _thread import get_ident
from collections.abc import Iterator
from typing import Any

from .. import AT_START, IS_POSIX
from . import guard, job, threads

_FORK_WARNING = "is multi-threaded, use of fork"
_around_forks: list[_Filter] = []


class _Filter:
    """Goes first among the job's filters, and ignores this thread's warnings that have `text` in them."""

    def __init__(self, text: str = "") -> None:
        self._text, self._ident = text, get_ident()
        self._entry = ("ignore", self, Warning, None, 0)
        filters = job.peek("warnings", "filters")
        self._filters: list[Any] = AT_START["_warnings"]["filters"] if filters is None else filters
        self._filters.insert(0, self._entry)

    def match(self, message: str) -> bool:
        matches = get_ident() == self._ident and self._text in message
        if matches and self._text:
            self.remove()
        return matches

    def remove(self) -> None:
        self._ident = 0  # The job may have copied the list meanwhile.
        with contextlib.suppress(ValueError):
            self._filters.remove(self._entry)


@contextlib.contextmanager
def ignored() -> Iterator[None]:
    ours = _Filter()
    try:
        yield
    finally:
        ours.remove()


def _before_fork() -> None:
    """Python 3.12 warns of a fork in a process with several threads. It should not if the others are all ours."""
    _after_fork()
    with guard.Contained("cannot prepare for a fork"):
        if threads.all_others_are_ours():
            _around_forks.append(_Filter(_FORK_WARNING))


def _after_fork() -> None:
    while _around_forks:
        _around_forks.pop().remove()


# In the parent, the warning may come after the hooks, so the filter removes itself.
if IS_POSIX and sys.version_info >= (3, 12):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
