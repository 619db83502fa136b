"""Runs a few steps in C so that none of the job's code can come between them."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Iterable
from itertools import chain, compress, starmap


def run_at_once(*steps: Iterable[object]) -> None:
    """Exhaust these iterators, which must be written in C, with no other thread running meanwhile.

    Python passes the GIL on only between bytecodes. These have none, and no collection can run a finalizer's.
    """
    was_collecting: list[bool] = []
    before = chain(map(was_collecting.append, starmap(gc.isenabled, [()])), starmap(gc.disable, [()]))
    after = starmap(gc.enable, compress([()], was_collecting))
    try:
        deque(chain(before, *steps, after), 0)
    except BaseException:
        deque(after, 0)
        raise
