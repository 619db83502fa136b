"""Announces the time limit, if no other process of the job has done so from the same place."""

from __future__ import annotations

import math
import time

from ....common.formats import format_duration
from ....protocol.features.snapshots import COLLECTIVE, RUNNING, STILL, TIME_LIMIT
from ....protocol.ls_entry import place
from ...core import events
from ...core.claims import Claims
from ...core.inspection import frames, stacks
from ...integrations.torch import collectives_adapter
from ...runtime import live_frames, threads

# A job's running ranks are on many lines, and would leave no slot for the one that is stuck. So each kind has its own.
_SLOTS = {RUNNING: 2, COLLECTIVE: 2, STILL: 6}
_LOOKS, _GAP_SECONDS = 5, 0.2
_FRAMES = 8


def announce(claims: Claims, end: float) -> None:
    seen = set()
    for _ in range(_LOOKS):
        time.sleep(_GAP_SECONDS)
        if threads.is_exiting() or not stacks.has_own_work():
            return
        seen.add(_where())
    line, is_in_collective = min(seen)
    kind = COLLECTIVE if is_in_collective else STILL
    if len(seen) > 1:
        kind = RUNNING
    for slot in [f"{kind}{number}" for number in range(_SLOTS[kind])]:
        name = f"{end:.0f}-{slot}"
        if not claims.read(name) and claims.take(name, line):
            sentence = f"Slurm's time limit ends the job in {format_duration(end - time.time())}."
            events.limit_nears(events.NearLimit(TIME_LIMIT, slot, sentence, math.inf, ends_at=end))
            return
        if claims.read(name) == line:
            return


def _where() -> tuple[str, bool]:
    """The lines of the user's code that the busiest thread is in, and whether it waits for other ranks."""
    innermost = live_frames.of_each_thread().get(stacks.busiest_thread().ident)
    if innermost is None:
        return "ended", False
    own = [frame for frame in live_frames.outward(innermost) if frames.is_users(frame)][:_FRAMES] or [innermost]
    lines = " ".join(place(frames.file_of(frame), frames.line_of(frame)) for frame in own)
    return ascii(lines)[:500], bool(collectives_adapter.calls_of(innermost))
