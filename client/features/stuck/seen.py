"""What each process, thread and program of a job was seen to do, in the terms that verdicts use."""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Union

from ....common import known_waits, stack_parts
from ....common.activities import WAITS_FOR_A_GPU
from ....common.errors import ErrorCode
from ....common.known_waits import Kind, KnownWait
from ....protocol import node_agent
from ....protocol.features.stuck.samples import Place, Program, Sample, SampledThread
from ....protocol.ls_entry import Entry, place
from ....protocol.stacks import Frame
from ...core.formatting import families

_MOSTLY = 0.75
_NOTABLE_SHARE = 0.1
# Variables whose change says only that time has passed.
_NO_NEWS = re.compile(r"tr(y|ies)|attempt|wait|elapsed|poll|delay|backoff|sleep|time|now|second|beat|tick|alive|remain")
_READING = re.compile(r"(^|[._])(mem|memory|rss|cpu|gpu|usage|util|used|free|percent)($|_)")  # As a monitor takes.
_MONITOR = re.compile(r"monitor|heartbeat|watchdog|keep_?alive")  # In the name of a thread's first function.
_COUNTS_TURNS = re.compile(r"(.*\.)?(_|i|n|k|count|counter|status|message|msg)")  # No news in a loop that only looks.


class Severity(enum.IntEnum):
    """How surely a wait is a fault, if nothing behind it is left to blame. The surest comes first."""

    FROZEN = enum.auto()  # The process can run no Python.
    HOPELESS = enum.auto()  # What could have ended the wait is gone.
    BLOCKED = enum.auto()  # On a lock, a queue, a pipe or the like.
    POLLING = enum.auto()  # Or asleep for long. That is usual while others work.
    WAITING = enum.auto()  # For work that is done elsewhere.
    UNCLEAR = enum.auto()  # It may only be slow.


class Evidence(enum.IntEnum):
    """Of progress."""

    NONE = 0
    LIGHT = 1  # New lines or new values, as a heartbeat with a counter might show too.
    HEAVY = 2  # Computing, or bytes moved.


# Ranks that answer alike share their places, so what is worked out for one serves the next.
once_for_each_place = lru_cache(maxsize=1024)


@once_for_each_place
def own_frames(spot: Place) -> Sequence[Frame]:
    return stack_parts.since_fork(spot.frames)


@once_for_each_place
def users_frame(spot: Place) -> Frame | None:
    return next((frame for frame in reversed(own_frames(spot)) if not frame.library and frame.file), None)


def function_of(spot: Place) -> str:
    """The user's innermost function that has a name of its own, unlike a comprehension."""
    users = [frame for frame in own_frames(spot) if not frame.library and frame.file] or spot.frames[-1:]
    named = (frame.function for frame in reversed(users) if not frame.function.endswith(("comp>", "<genexpr>")))
    return next(named, users[-1].function)


@once_for_each_place
def tail_of(spot: Place) -> Sequence[Frame]:
    return stack_parts.beneath_users(own_frames(spot))


@once_for_each_place
def line_of(spot: Place) -> str:
    frame = users_frame(spot) or spot.frames[-1]
    return place(frame.file, frame.line)


@once_for_each_place
def _wait_at(spot: Place) -> KnownWait | None:
    return known_waits.find(tail_of(spot))


class SeenThread:
    """A thread, or some coroutines that await at the same place."""

    def __init__(self, process: Seen, facts: SampledThread) -> None:
        self.process, self.facts = process, facts
        self.place = facts.places[0]
        self.waits = list(map(_wait_at, facts.places))  # At each place.
        self.has_users_code = any(map(users_frame, facts.places))

    @cached_property
    def wait(self) -> KnownWait | None:
        """The library's wait in which it spent most of its time."""
        commonest = self.waits[0]
        time_seen = sum(spot.share for spot in self.facts.places)
        if commonest is None or self.share_in(commonest.kind) < _MOSTLY * time_seen:
            return None
        return commonest

    @cached_property
    def kind(self) -> Kind | None:
        if self.wait is not None:
            return self.wait.kind
        is_in_torch = self.process.entry.rank is not None and not tail_of(self.place)
        if is_in_torch and WAITS_FOR_A_GPU.search(self.facts.source):
            return Kind.DEVICE
        if self.facts.wait.endswith("processes share"):
            return Kind.RELATIVE
        return Kind.CHILD if self.facts.wait.startswith("waits for a child") else None

    @property
    def is_in_backward_pass(self) -> bool:
        return self.wait is not None and "autograd" in self.wait.file

    @property
    def is_on_one_line(self) -> bool:
        return len(set(map(line_of, self.facts.places))) == 1

    def share_in(self, *kinds: Kind) -> float:
        return sum(spot.share for spot, wait in zip(self.facts.places, self.waits) if wait and wait.kind in kinds)

    @cached_property
    def holds_gil(self) -> bool:
        return sum(spot.share for spot in self.facts.places if spot.holds_gil) > 0.7 and self.is_on_one_line

    @cached_property
    def polls(self) -> bool:
        """Whether it is in a loop that only sleeps and looks."""
        loop = self.facts.loop
        if loop is None or not loop.only_looks or (self.kind is not None and not loop.target):
            return False
        is_asleep = sum(spot.share for spot in self.facts.places if spot.asleep) >= 0.5
        if self.facts.busy:
            return loop.is_bare and (is_asleep or bool(loop.target) or "(" not in loop.condition)
        return is_asleep

    @property
    def sleeps_for_ever(self) -> bool:
        loop = self.facts.loop
        return loop is not None and loop.is_bare and not loop.has_exit and self.kind is None and not self.evidence

    @property
    def will_soon_wake(self) -> bool:
        """Whether it sleeps between two pieces of work."""
        return self.facts.is_short_sleep and not (self.polls or self.sleeps_for_ever)

    @property
    def is_waiting_for_a_future(self) -> bool:
        is_bare_await = bool(self.facts.coroutines) and self.kind is None and self.facts.waits_on != "sleep"
        return is_bare_await or (self.wait is not None and "futures/_base" in self.wait.file)

    @property
    def pool(self) -> str:
        """The name of its ThreadPoolExecutor, or empty. From outside, only the default names can be told."""
        has_default_name = self.facts.name.startswith(("ThreadPoolExecutor", "asyncio_"))
        return self.facts.name.rpartition("_")[0] if has_default_name else self.facts.pool

    @property
    def blocks_its_event_loop(self) -> bool:
        frames = own_frames(self.place)
        is_in_a_step = any(frame.function == "_run" and frame.file.endswith("asyncio/events.py") for frame in frames)
        return is_in_a_step and self.kind is not Kind.EVENT_LOOP

    @cached_property
    def news(self) -> list[str]:
        """The variables whose change shows progress."""
        names = [name for name in self.facts.changed if not _NO_NEWS.search(name.lower())]
        names = [name for name in names if not _READING.search(name.lower())]
        if not self.facts.ran or self.kind is Kind.EVENT_LOOP:  # Another thread or a coroutine has changed them.
            return []
        names.sort(key=lambda name: name == "_")  # The first is shown.
        return [name for name in names if not (self.polls and _COUNTS_TURNS.fullmatch(name))]

    @cached_property
    def evidence(self) -> Evidence:
        facts = self.facts
        if facts.paused:
            return Evidence.NONE
        if facts.busy and self.is_in_backward_pass:  # On a GPU, another thread would run that.
            return Evidence.HEAVY
        if self._is_monitor() and not (facts.busy or facts.moves_bytes):
            return Evidence.NONE
        if self._only_seems_to_work():
            return Evidence.LIGHT if self.news else Evidence.NONE
        if facts.busy or facts.moves_bytes:
            return Evidence.HEAVY
        return Evidence.LIGHT if self.news or self.receives or self._has_new_lines() else Evidence.NONE

    @property
    def receives(self) -> bool:
        """Linux does not count a socket's bytes for a thread. But only data wakes a read that has no time-out."""
        return self.facts.ran and self.facts.wait.startswith("reads a socket")

    def _is_monitor(self) -> bool:
        first = next((frame for frame in own_frames(self.place) if not frame.library), None)
        return first is not None and bool(_MONITOR.search(first.function.lower()))

    def _only_seems_to_work(self) -> bool:
        """Some waits use a core, and Ray's own threads never rest."""
        spins_in_a_wait = self.is_on_one_line and self.kind in (Kind.RAY, Kind.DEVICE)
        is_in_ray = not self.has_users_code and any("/ray/" in frame.file for frame in self.place.frames)
        return self.polls or self.holds_gil or spins_in_a_wait or (is_in_ray and self is not self.process.threads[0])

    def _has_new_lines(self) -> bool:
        if not self.has_users_code or self.kind is Kind.EVENT_LOOP:
            return False
        shares: dict[tuple[object, ...], float] = {}
        for spot in self.facts.places:
            lines = tuple((frame.file, frame.line) for frame in spot.frames if not frame.library)
            shares[lines] = shares.get(lines, 0) + spot.share
        return self.facts.has_left or sum(share >= _NOTABLE_SHARE for share in shares.values()) > 1

    @cached_property
    def is_idle(self) -> bool:
        """Whether it waits for work that nobody owes it."""
        facts = self.facts
        if self.evidence:
            return False
        if self.kind in (Kind.IDLE, Kind.SERVER) or facts.wait.startswith("waits for a connection"):
            return True
        if self.sleeps_for_ever and any(other.kind is Kind.SERVER for other in self.process.threads):
            return True
        if facts.coroutines and self._may_wait_for_requests():
            feeders = [self.process.threads[index] for index in facts.shared_with]
            return all(feeder.kind in (Kind.NETWORK, Kind.SERVER) for feeder in feeders)
        if facts.waits_for and not facts.wanted:  # It waits for others to end, as in a `gather` of a server and more.
            others = [self.process.threads[index] for index in facts.waits_for]
            serves = facts.has_server or any(other.kind is Kind.SERVER for other in others)
            return serves and all(not other.facts.waits_for and other.is_idle for other in others)
        # It has started a server, and now only keeps the process alive.
        is_bare_await = bool(facts.coroutines) and self.kind is None and not self.polls
        is_one_sleep = facts.waits_on == "sleep" and facts.loop is None
        rests = self.sleeps_for_ever or self.kind is Kind.SIGNAL or is_bare_await or is_one_sleep
        return rests and facts.has_server and not facts.waits_for

    def _may_wait_for_requests(self) -> bool:
        """Whether it reads a queue that the handlers of a server in its process may fill."""
        if self.wait is None or (self.kind, self.wait.functions) != (Kind.SIGNAL, "get") or self.process.sample.deaths:
            return False
        return any(other.kind is Kind.SERVER or other.facts.has_server for other in self.process.threads)

    @cached_property
    def severity(self) -> Severity:
        facts = self.facts
        if facts.waits_on == "stopped" or (self.holds_gil and not facts.busy):
            return Severity.FROZEN
        if self.holds_gil:
            return Severity.BLOCKED
        if self.polls or self.sleeps_for_ever:
            return Severity.POLLING
        if self.kind in (Kind.DEVICE, Kind.COLLECTIVE):
            return Severity.UNCLEAR
        if self.kind is Kind.ALL_THREADS and any(other.kind is Kind.SERVER for other in self.process.threads):
            return Severity.UNCLEAR  # It may be meant to serve on.
        if self._may_wait_for_requests() or (self.kind is Kind.SIGNAL and facts.is_short_sleep):
            return Severity.UNCLEAR
        is_in_a_ray_call = self.process.is_ray_worker and not facts.ran
        if self.kind is Kind.EVENT_LOOP and not (self.process.sample.from_inside or is_in_a_ray_call):
            return Severity.UNCLEAR  # Its coroutines cannot be seen from outside, and may wait for requests.
        if self.kind in (Kind.RAY, Kind.EVENT_LOOP, Kind.ALL_THREADS):
            return Severity.WAITING
        if facts.call or (facts.coroutines and self.process.is_ray_worker):  # As a queue's `get` that others call.
            return Severity.UNCLEAR if facts.is_short_sleep else Severity.POLLING
        if self.kind is None and facts.waits_on == "sleep":
            return Severity.UNCLEAR if facts.is_short_sleep else Severity.POLLING
        # A wait with a time-out wakes now and then. So does one that gets its data a little at a time.
        is_known_wait = self.kind is not None or bool(facts.wanted or facts.children)
        return Severity.BLOCKED if is_known_wait or not facts.ran else Severity.UNCLEAR


class SeenProgram:
    """A process that only the kernel has described: it is no Python, or not the job's."""

    def __init__(self, process: Seen, facts: Program) -> None:
        self.process, self.facts = process, facts  # The job's process that has described it.
        self.evidence = Evidence.HEAVY if facts.is_working else Evidence.NONE
        self.is_idle = False

    @property
    def severity(self) -> Severity:
        if self.facts.waits_on == "stopped":
            return Severity.FROZEN
        is_blocked = self.facts.wait.startswith(("reads", "writes", "opens", "connects", "waits for a lock on"))
        return Severity.BLOCKED if is_blocked else Severity.UNCLEAR


class Seen:
    """A process. One that could not be read stands for itself among the threads."""

    evidence = Evidence.NONE
    is_idle = False

    def __init__(
        self, entry: Entry, sample: Sample | None, error: str | None, error_code: ErrorCode | None = None
    ) -> None:
        self.entry, self.error, self.error_code = entry, error, error_code
        self.process = self
        self.role = entry.labels.get(node_agent.ROLE, "")
        self.is_ray_worker = families.is_ray_worker(entry)
        self.sample = sample or Sample([])
        self.threads = [SeenThread(self, facts) for facts in self.sample.threads]
        self.users_threads = [thread for thread in self.threads if thread.has_users_code]
        self.programs = [SeenProgram(self, facts) for facts in self.sample.programs]

    @property
    def severity(self) -> Severity:
        return Severity.FROZEN if self.error_code is ErrorCode.NO_ANSWER else Severity.UNCLEAR

    @property
    def has_ended(self) -> bool:
        return self.error_code is ErrorCode.ENDED

    @cached_property
    def main(self) -> SeenThread | None:
        """The thread from which the process's work starts. Ray runs some calls on other threads than the first."""
        if not self.threads:
            return None
        return self.users_threads[0] if self.is_ray_worker and self.users_threads else self.threads[0]

    @cached_property
    def in_collective(self) -> SeenThread | None:
        return next((thread for thread in self.threads if thread.share_in(Kind.COLLECTIVE)), None)


Node = Union[SeenThread, SeenProgram, Seen]
