"""Shares out a thread's time among the phases, by its stacks and by what the kernel says that it waited for."""

from __future__ import annotations

from functools import cached_property

from ....common.activities import Activity
from ....protocol.features.profile import Usage
from .stacks import Traits, Weights

PHASES = ("data", "compute", "collective", "io", "other")
_AMONG_RANKS = (Activity.COLLECTIVE, Activity.POINT_TO_POINT)
_FOR_OTHERS = (Activity.WAIT, Activity.RAY_WAIT, Activity.IDLE)
_NOISE = 0.04  # The stacks and the kernel's account may differ by this much by chance.
_MUCH_FOR_THE_GIL = 0.2
_Kinds = dict[tuple[Activity, bool], float]  # Shares by activity, and by whether it is part of loading data.


class TimeUse:
    def __init__(
        self,
        seconds: Weights,
        usage: Usage,
        traits: Traits,
        *,
        collecting: float,
        others_running: float | None,
    ) -> None:
        """`others_running` is the other Python threads' seconds on a core, if waits for the GIL could not be seen."""
        self.seconds = sum(seconds.values())
        self.shares = {stack: spent / self.seconds for stack, spent in seconds.items()}
        self.activities = {stack: stack.activity(traits) for stack in seconds}
        self._kinds = self._by_kind(self.shares)
        kernel = {name: spent / usage.seconds if usage.seconds else 0.0 for name, spent in vars(usage).items()}
        self.running, self.core_wait, self.gil_wait = kernel["running"], kernel["queued"], kernel["gil"]

        # The time asleep that no stack explains was spent in C code, beneath a line that looks like computing.
        reads_and_sleeps = (
            kernel["sleep"] + kernel["io"] + kernel["unknown"] - self.share_of(Activity.SLEEP, Activity.IO)
        )
        unexplained = max(0.0, reads_and_sleeps)
        polling = min(unexplained, self.share_of(*_FOR_OTHERS))  # Some of those waits are on a pipe, and not on a lock.
        hidden = 0.0 if kernel["unknown"] else unexplained - polling
        on_locks = kernel["lock"] + unexplained - hidden - self.share_of(*_AMONG_RANKS, *_FOR_OTHERS)
        backward, compute = self.share_of(Activity.BACKWARD), self.share_of(Activity.COMPUTE)
        in_backward = min(max(0.0, on_locks), backward)
        hidden_locks = _unless_noise(on_locks - in_backward)
        if others_running is not None and usage.seconds:
            self.gil_wait = min(hidden_locks, others_running / usage.seconds)
            hidden_locks -= self.gil_wait
        # With a GPU, other threads run the backward pass, and the driver waits in C.
        self._backward_waits = in_backward / backward if backward and traits.is_rank and not traits.uses_gpu else 0.0
        hidden_io = _unless_noise(hidden) if kernel["io"] > kernel["sleep"] - self.share_of(Activity.SLEEP) else 0.0
        hidden_other = _unless_noise(hidden) - hidden_io + hidden_locks
        self._hidden_io = 0.0 if traits.uses_gpu else _fraction(hidden_io, compute)
        self._hidden_other = 0.0 if traits.uses_gpu else min(1 - self._hidden_io, _fraction(hidden_other, compute))
        at_work = compute * (1 - self._hidden_io - self._hidden_other) + backward * (1 - self._backward_waits)
        self.held_up = self.gil_wait + collecting
        self._held_up_at_work = _fraction(self.held_up, at_work + self.share_of(Activity.IO))

    def share_of(self, *activities: Activity) -> float:
        return sum(share for (activity, _), share in self._kinds.items() if activity in activities)

    @cached_property
    def phases(self) -> dict[str, float]:
        return self._phases_of(self._kinds)

    def phases_in(self, weights: Weights) -> dict[str, float]:
        """Share out the weights of some of the thread's stacks."""
        return self._phases_of(self._by_kind(weights))

    @property
    def loading(self) -> float:
        return self.phases["data"]

    @property
    def lacks_the_gil(self) -> bool:
        """On a crowded node, a part of the wait for the GIL shows as one for a core."""
        return self.gil_wait >= max(_NOISE, _MUCH_FOR_THE_GIL * (1 - self.core_wait))

    @property
    def gpu_wait(self) -> float:
        return self.share_of(Activity.GPU_WAIT)

    @property
    def waiting_for_ranks(self) -> float:
        """A collective on a GPU does not hold the CPU. The wait then shows at the next call that needs the GPU."""
        return self.phases["collective"] + self.gpu_wait

    @cached_property
    def own_work(self) -> Weights:
        """The shares, without the time in which it waits for other ranks, or is idle."""
        left_out = (*_AMONG_RANKS, Activity.GPU_WAIT, Activity.IDLE)
        return {
            stack: share * (1 - self._backward_waits if self.activities[stack] is Activity.BACKWARD else 1)
            for stack, share in self.shares.items()
            if self.activities[stack] not in left_out
        }

    @cached_property
    def busy(self) -> Weights:
        """Its own work, without the waits for any other thread or process."""
        return {stack: share for stack, share in self.own_work.items() if self.activities[stack] not in _FOR_OTHERS}

    def _by_kind(self, weights: Weights) -> _Kinds:
        kinds: _Kinds = {}
        for stack, weight in weights.items():
            kind = self.activities[stack], stack.is_loading
            kinds[kind] = kinds.get(kind, 0.0) + weight
        return kinds

    def _phases_of(self, kinds: _Kinds) -> dict[str, float]:
        phases = dict.fromkeys(PHASES, 0.0)
        for (activity, is_loading), weight in kinds.items():
            working = 0.0
            if activity in _AMONG_RANKS:
                phases["collective"] += weight
            elif is_loading:
                phases["data"] += weight
            elif activity is Activity.GPU_WAIT:
                phases["compute"] += weight
            elif activity is Activity.BACKWARD:
                phases["collective"] += weight * self._backward_waits
                working = weight * (1 - self._backward_waits)
            elif activity is Activity.COMPUTE:
                phases["io"] += weight * self._hidden_io
                phases["other"] += weight * self._hidden_other
                working = weight * max(0.0, 1 - self._hidden_io - self._hidden_other)
            elif activity is Activity.IO:
                phases["io"] += weight * (1 - self._held_up_at_work)
                phases["other"] += weight * self._held_up_at_work
            else:
                phases["other"] += weight
            phases["other"] += working * self._held_up_at_work
            phases["compute"] += working * (1 - self._held_up_at_work)
        return phases


def _unless_noise(share: float) -> float:
    return share if share >= _NOISE else 0.0


def _fraction(part: float, whole: float) -> float:
    return min(1.0, part / whole) if whole > 0 else 0.0
