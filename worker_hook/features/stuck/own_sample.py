"""A process's sample of itself, with what only it can know: its collectives, and who holds which lock."""

from __future__ import annotations

import os
from typing import Callable

from ....protocol.collective import Collective
from ....protocol.features.stuck.samples import Sample
from ....protocol.stacks import Thread
from ...core.inspection import frames, locks, stacks
from ...integrations.torch import collectives_adapter
from ...runtime import guard, threads
from . import sampling

_LOOKS = 40


def take(seconds: float, stopped: Callable[[], stacks.Stopped]) -> Sample:
    def look() -> list[sampling.Sighting]:
        paused = stopped()
        found = []
        for thread, frame in threads.of_the_job():
            stack = stacks.describe_all(paused.get(thread.ident) or frames.stack_of(frame), with_locals=False)
            described = Thread(thread.name, thread.ident in paused, stack)
            found.append(sampling.Sighting(thread.ident, threads.native_id(thread.ident), described))
        return found

    before = {call.group: call for call in _collectives()}
    sampled = sampling.sample(os.getpid(), look, seconds, _LOOKS)
    collectives = _collectives()
    for call in collectives:
        earlier = before.get(call.group)
        call.has_moved = earlier is None or (earlier.number, earlier.is_done) != (call.number, call.is_done)
    stuck = [ident for ident, thread in sampled.items() if not thread.ran and thread.waits_on == "lock"]
    for ident, (holder, wanted) in locks.waits_of(stuck).items():
        if holder in sampled:
            sampled[ident].waits_for, sampled[ident].wanted = list(sampled).index(holder), wanted
    return Sample(list(sampled.values()), collectives=collectives)


def _collectives() -> list[Collective]:
    with guard.Contained("cannot read torch's flight recorder"):
        return collectives_adapter.latest_calls()
    return []
