"""What one process was seen to do, in the terms and words that verdicts use."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from ....common.errors import ErrorCode
from ....protocol import node_agent
from ....protocol.features.stuck.samples import Place, Sample, SampledThread
from ....protocol.ls_entry import Entry, place
from ....protocol.stacks import Frame

_COLLECTIVES = ("torch/distributed/distributed_c10d.py", "torch/distributed/_functional_collectives.py")
_RAY_WAITS = ("get", "wait", "get_objects", "result")
_JOINS = ("join", "_wait_for_tstate_lock", "_shutdown", "communicate")
_PLACES_NAMED = 3
_MOSTLY = 0.75


def users_frame(spot: Place) -> Frame | None:
    return next((frame for frame in reversed(spot.frames) if not frame.library and frame.file), None)


def line_of(spot: Place) -> str:
    frame = users_frame(spot) or spot.frames[-1]
    return place(frame.file, frame.line)


def collective_at(spot: Place) -> str:
    """The function of torch.distributed at this place, if any. DDP calls its collectives from C++, in `backward`."""
    for frame in spot.frames:
        if frame.file.endswith(_COLLECTIVES):
            return frame.function
    return "backward" if spot.asleep and "torch/autograd/" in spot.frames[-1].file else ""


def waits_for_ray(spot: Place) -> bool:
    return "/ray/" in spot.frames[-1].file and spot.frames[-1].function in _RAY_WAITS


def waits_for_its_own(thread: SampledThread) -> bool:
    """Whether the thread waits for threads or child processes that it has started, or for work from its parent."""
    last = thread.places[0].frames[-1]
    is_pool = any(
        frame.library and ("/multiprocessing/" in frame.file or "/concurrent/" in frame.file) for frame in _tail(thread)
    )
    return (last.library and last.function in _JOINS) or is_pool or "child process" in thread.wait


def _tail(thread: SampledThread) -> Iterable[Frame]:
    """The frames beneath the last of the user's."""
    frames = thread.places[0].frames
    return frames[max((index + 1 for index, frame in enumerate(frames) if not frame.library), default=0) :]


def has_users_code(thread: SampledThread) -> bool:
    return any(users_frame(spot) for spot in thread.places)


def is_still(thread: SampledThread) -> bool:
    """Whether the thread made no progress. `ray.get` wakes now and then to look for signals, which does not count."""
    return not thread.ran or (not thread.busy and all(map(waits_for_ray, thread.places)))


def holds_gil(thread: SampledThread) -> bool:
    return (
        len({line_of(spot) for spot in thread.places}) == 1
        and sum(spot.share for spot in thread.places if spot.holds_gil) > 0.7
    )


class Seen:
    def __init__(
        self, entry: Entry, sample: Sample | None, error: str | None, error_code: ErrorCode | None = None
    ) -> None:
        self.entry, self.error, self.error_code = entry, error, error_code
        self.sample = sample or Sample([])
        self.threads = [thread for thread in self.sample.threads if thread.places and thread.places[0].frames]
        self.users_threads = list(filter(has_users_code, self.threads))
        self.role = entry.labels.get(node_agent.ROLE, "")

    @cached_property
    def main(self) -> SampledThread | None:
        """The thread that does the process's work, as far as can be told."""
        in_collective = [thread for thread in self.users_threads if any(map(collective_at, thread.places))]
        working = [thread for thread in self.users_threads if not waits_for_its_own(thread)]
        return next(iter(in_collective or working or self.users_threads or self.threads), None)

    @property
    def is_idle(self) -> bool:
        return bool(self.threads) and not self.users_threads and not any(thread.busy for thread in self.threads)

    @property
    def is_busy(self) -> bool:
        return any(thread.busy and not holds_gil(thread) for thread in self.users_threads or self.threads)

    @property
    def moves(self) -> bool:
        """Whether the process makes progress. A heartbeat thread does not make up for a main thread that waits."""
        judged = self.users_threads[:1] if self.threads and self.main is self.threads[0] else self.users_threads
        return self.is_busy or any(not is_still(thread) and not holds_gil(thread) for thread in judged)

    @property
    def awaits(self) -> bool:
        """Whether this is an async actor that is in a call, with no thread in that call's code."""
        return self.is_idle and "ray.task_id" in self.entry.labels and "ray.actor_id" in self.entry.labels

    @property
    def name(self) -> str:
        entry = self.entry
        if entry.rank is not None:
            return (
                f"rank {entry.rank}"
                if self.role != node_agent.CHILD
                else f"rank {entry.rank}'s child (pid {entry.pid})"
            )
        return f"{entry.name} (pid {entry.pid} on {entry.host})"

    @property
    def doing(self) -> str:
        """What the process does, as the words that follow its name in a sentence."""
        if (gil := next(filter(holds_gil, self.threads), None)) is not None and gil.waits_on != "stopped":
            inside = f", and {gil.wait}" if gil.wait else ", in one long call or a loop on one line"
            return f"holds the GIL {_at(gil.places[0])}{inside}"
        if (thread := self.main) is None:
            return f"could not be seen ({self.error or 'it runs no Python code'})"
        first = thread.places[0]
        if self.awaits:
            return "is in a call, but no thread is in your code, as when a coroutine awaits"
        if self.is_idle and thread.waits_on != "stopped":
            return "is idle, in none of your code"
        if is_still(thread):
            return f"{_wait_of(thread)} {_at(first)}"
        shares: dict[str, float] = {}
        for spot in thread.places:
            shares[_at(spot)] = shares.get(_at(spot), 0) + spot.share
        commonest = sorted(shares.items(), key=lambda item: -item[1])[:_PLACES_NAMED]
        verb = "computes" if thread.busy else "runs now and then"
        if commonest[0][1] >= _MOSTLY:
            return f"{verb}, and was {'always' if len(shares) == 1 else 'mostly'} {commonest[0][0]}"
        return f"{verb}, and was {', '.join(f'{int(share * 100)}% of the time {where}' for where, share in commonest)}"

    @property
    def subject(self) -> str:
        """The process's name, for the start of a sentence."""
        return self.name if self.entry.rank is None else self.name.capitalize()


def _wait_of(thread: SampledThread) -> str:
    first = thread.places[0]
    if thread.waits_on == "stopped":
        return thread.wait
    if waits_for_ray(first):
        return "waits in ray.get or ray.wait"
    if collective_at(first):
        return f"waits in {collective_at(first)}"
    if any("/asyncio/" in frame.file for frame in _tail(thread)):
        return "waits in its event loop"
    return thread.wait or "does not run"


def _at(spot: Place) -> str:
    frame = users_frame(spot) or spot.frames[-1]
    return f"at {place(frame.file, frame.line)} in {frame.function}"
