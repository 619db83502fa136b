"""Whether the other ranks of torch.distributed can wait for a pause in this one, and for how long.

A rank has a grace for good if its job means to pause. Otherwise it takes one when something is armed in it, or when a
client asks, and gives it back once no rank has anything armed. The ranks count themselves in torch's store: those
that have something armed, and those that are ready, which means that all their waits have the grace.
"""

from __future__ import annotations

import _thread
import contextlib
import dis
import math
import mmap
import os
import time
from types import FrameType
from typing import Any

from ...runtime import settings, threads
from ...runtime.fork import PerProcess
from . import collectives_adapter, timeouts_adapter, torch_adapter

_LONGEST_MARGIN, _USUAL_MARGIN, _SHORTEST_MARGIN = 60.0, 0.25, 4.0  # Seconds, a share of the time-out, and seconds.
_ANSWER_SECONDS = 1.0
_ARMED, _READY = "armed", "ready"


class Peers:
    """This rank's view of its peers. `update` may block on the store, so it runs on a background thread."""

    def __init__(self) -> None:
        self.is_for_good = False
        self._fails_at = math.inf  # As `hear_of_failure` has it.
        self.is_rank = False  # A rank's forked child is none, and must stay out of the groups that it has inherited.
        self._all_ready = mmap.mmap(-1, 1)  # Such a child shares this byte.
        self._worlds = 0  # How many default groups this process has had.
        self._counted = {_ARMED: False, _READY: False}
        self._asked_until = 0.0  # A client is about to arm something in another rank.
        self._can_wait_longer = True
        self._before_grace: tuple[Any, set[object], bool] | None = None  # Counters, marks, and whether in a call.
        self._holding_since, self._counters_then = -math.inf, object()
        self._lock = _thread.allocate_lock()

    @property
    def needs_updates(self) -> bool:
        """False with no grace, and with one that every group has had from its start."""
        is_settled = self.is_for_good and self._counted[_READY] and not timeouts_adapter.has_short_pair_calls()
        return bool(timeouts_adapter.grace()) and not is_settled

    @property
    def has_lost_its_group(self) -> bool:
        return self.is_rank and torch_adapter.rank_and_world() is None

    def after_fork(self, child: Peers) -> None:
        child.is_for_good, child._all_ready = self.is_for_good, self._all_ready

    def on_new_world(self) -> None:
        """On the job's thread, once the default group is there."""
        self.is_rank = True
        self._worlds += 1
        self._before_grace = None
        self._counted = dict.fromkeys(self._counted, False)
        self._all_ready = mmap.mmap(-1, 1)
        self._all_ready[0] = bool(timeouts_adapter.grace())  # Until the store says otherwise.
        if timeouts_adapter.grace():
            self.update_briefly(is_armed=False, is_paused=False)

    def take_grace(self) -> None:
        if grace := settings.peer_grace():
            is_new = not timeouts_adapter.grace()
            self._can_wait_longer = timeouts_adapter.set_grace(grace)
            if is_new and self.is_rank:
                self._before_grace = *collectives_adapter.progress(), any(map(collectives_adapter.calls_of, _stacks()))

    def on_request(self, seconds: float) -> bool:
        """A client will arm something within that time. False if this torch cannot give this rank's groups longer."""
        if self.is_rank:
            self._asked_until = time.monotonic() + seconds
            self.take_grace()
            self.update_briefly(is_armed=self._counted[_ARMED], is_paused=False)
        return self._can_wait_longer

    def update_briefly(self, *, is_armed: bool, is_paused: bool) -> None:
        """Run `update` in the background, from any thread, and wait only briefly for it."""
        running = _thread.allocate_lock()

        def run() -> None:
            try:
                self.update(is_armed=is_armed, is_paused=is_paused)
            finally:
                running.release()

        running.acquire()
        with contextlib.suppress(RuntimeError):
            threads.start(run)
            running.acquire(timeout=_ANSWER_SECONDS)

    def update(self, *, is_armed: bool, is_paused: bool) -> None:
        if not self.is_rank or not self._lock.acquire(timeout=_ANSWER_SECONDS):
            return
        try:
            if is_armed or timeouts_adapter.grace():
                self.take_grace()
            if timeouts_adapter.grace():
                self._exchange(collectives_adapter.store(), is_armed=is_armed, is_paused=is_paused)
        except RuntimeError:  # The store has gone just now.
            pass
        finally:
            self._lock.release()

    def on_stop(self) -> None:
        """On the stopping thread. Its peers may have waited since an earlier stop, if no call has come between."""
        timeouts_adapter.note_earlier_groups()
        counters = collectives_adapter.progress()[0] if self.is_rank else object()
        if counters != self._counters_then or time.monotonic() > self._holding_since + self._peers_timeout():
            self._holding_since, self._counters_then, self._fails_at = time.monotonic(), counters, math.inf
        self.update_briefly(is_armed=True, is_paused=True)

    def hear_of_failure(self, seconds_left: float, said_ago: float) -> None:
        """A rank that waits with no grace has said how long it has left. It may have begun before this one stopped."""
        if time.monotonic() - said_ago > self._holding_since:
            self._fails_at = min(self._fails_at, time.monotonic() + seconds_left)

    @property
    def are_ready(self) -> bool:
        return bool(self._all_ready[0])

    def margin(self) -> float:
        """How long before the peers would fail a pause must end."""
        timeout = self._peers_timeout()
        return min(_LONGEST_MARGIN, max(_USUAL_MARGIN * timeout, _SHORTEST_MARGIN), timeout / 2)

    def deadline(self) -> float:
        """When a stop must end, by `time.monotonic`. Infinite where no other rank can be waiting."""
        if (torch_adapter.rank_and_world() or (0, 1))[1] == 1 or self._peers_timeout() == math.inf:
            return math.inf
        fails_at = self._holding_since + self._peers_timeout()
        return (fails_at if self.are_ready else min(fails_at, self._fails_at)) - self.margin()

    def _peers_timeout(self) -> float:
        timeout = timeouts_adapter.shortest()
        grace = settings.peer_grace()
        return timeout + grace if self.are_ready else timeout

    def _exchange(self, store: Any, *, is_armed: bool, is_paused: bool) -> None:
        is_ready = (is_paused and not self._has_old_call()) or self._is_ready()
        if self.is_for_good and not is_paused and self._counted == {_ARMED: is_armed, _READY: is_ready}:
            return  # This rank has nothing new to tell the store, and no pause that depends on its answer.
        armed_ranks = int(is_armed)
        if store is not None:
            armed_ranks = self._count(store, _ARMED, is_armed)
            if is_ready != self._counted[_READY] or is_armed or not self.is_for_good:
                world = (torch_adapter.rank_and_world() or (0, 1))[1]
                ready_ranks = self._count(store, _READY, is_ready)
                if is_armed or not self.is_for_good:
                    self._all_ready[0] = ready_ranks >= world
        if armed_ranks:
            self._asked_until = 0.0
        elif not self.is_for_good and time.monotonic() > self._asked_until:
            self._all_ready[0] = False
            if store is not None:
                self._count(store, _READY, False)
            timeouts_adapter.set_grace(0.0)

    def _count(self, store: Any, what: str, is_so: bool) -> int:
        """Count this rank in or out, and give the total. torchrun may keep one store for all its attempts."""
        key = f"raydbg/{what}/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{self._worlds}"
        total: int = store.add(key, is_so - self._counted[what])
        self._counted[what] = is_so
        return total

    def _is_ready(self) -> bool:
        if not self._can_wait_longer or self._has_old_call():
            return False
        if self._before_grace is not None:
            (numbers, counts), _, was_in_call = self._before_grace
            is_in_call = was_in_call and any(map(collectives_adapter.calls_of, _stacks()))
            # With torch's recorder off, only a later call shows that the earlier ones are over.
            if (is_in_call or not counts) and collectives_adapter.progress()[0] == (numbers, counts):
                return False
        return not (timeouts_adapter.has_short_pair_calls() and any(map(_may_be_in_pair_call, _stacks())))

    def _has_old_call(self) -> bool:
        return self._before_grace is not None and bool(self._before_grace[1] & collectives_adapter.progress()[1])


peers = PerProcess(Peers, Peers.after_fork)


def _stacks() -> list[FrameType]:
    return [innermost for _, innermost in threads.of_the_job()]


def _may_be_in_pair_call(innermost: FrameType) -> bool:
    """The `wait` of an `isend` or `irecv` has no frame of its own, and no record."""
    if calls := collectives_adapter.calls_of(innermost):
        return any(call.f_code.co_name in (*collectives_adapter.PAIR_CALLS, "monitored_barrier") for call in calls)
    if "wait" not in innermost.f_code.co_names or collectives_adapter.progress()[1]:
        return False
    earlier = [step for step in dis.get_instructions(innermost.f_code) if step.offset <= innermost.f_lasti]
    return any(step.argval == "wait" for step in earlier[-8:])
