"""Runs the watchdogs of a few ranks on one thread, against a made-up clock, store and flight recorder."""

from __future__ import annotations

import dataclasses
import math
from types import SimpleNamespace

from raydbg.protocol.features.stuck.samples import Collective
from raydbg.protocol.ls_entry import Entry
from raydbg.worker_hook.features.stuck import hang_report, shared_notes, watchdog
from raydbg.worker_hook.integrations.torch import timeouts_adapter
from raydbg.worker_hook.integrations.torch.collectives_adapter import Unfinished
from raydbg.worker_hook.runtime import threads

TIME_OUT = 15.0
_EPOCH = 1_800_000_000


@dataclasses.dataclass
class Rank:
    """What one rank does. Times are in seconds from the start."""

    op: str = ""  # The call in which it waits, if any.
    begins: float = 0.0
    ends: float = math.inf
    inputs: str = ""
    back_end: str = "gloo"
    is_recorded: bool = True  # The flight recorder has neither gloo's `recv` nor the making of a group.
    paused_until: float = 0.0
    counter_lags: bool = False  # In another group, torch's counter shows a call that has long ended.
    step_seconds: float = math.inf  # The rank ends a collective this often.


class _Store:
    def __init__(self):
        self.values: dict[str, str] = {}

    def check(self, keys):
        return all(key in self.values for key in keys)

    def get(self, key):
        return self.values[key].encode()

    def set(self, key, text):
        self.values[key] = text

    def append(self, key, text):
        self.values[key] = self.values.get(key, "") + text

    def add(self, key, amount):
        self.values[key] = str(int(self.values.get(key, 0)) + amount)

    def compare_set(self, key, expected, wanted):
        if self.values.get(key, "") == expected:
            self.values[key] = wanted
        return self.get(key)


class Job:
    def __init__(self, monkeypatch, ranks, *, hang="6", grace=3600.0, has_store=True, child_paused_until=-math.inf):
        self.now = 0.0
        self.store = _Store() if has_store else None
        self.messages: list[tuple[float, str]] = []
        self.saved: list[int] = []  # The ranks that have saved a snapshot.
        self.failed_at: dict[int, float] = {}  # When each rank's connections were closed.
        self.failure_times_heard: list[float] = []  # When the others would fail, as a paused rank has heard.
        self._ranks, self._grace, self._child_paused_until = ranks, grace, child_paused_until
        self._watchdogs = [watchdog._Watchdog() for _ in ranks]
        for rank, own_watchdog in zip(ranks, self._watchdogs):
            own_watchdog.open_set_ups = int(rank.op == "new_group")
        self._next_ticks = [number / 100 for number in range(len(ranks))]
        self._number = 0  # The rank whose watchdog is running.
        self._background_work = []
        self._claims = set()
        monkeypatch.setenv("RAYDBG_HANG", hang)
        self._stand_in_for_the_process(monkeypatch)

    @property
    def log(self):
        return "".join(f"raydbg: {text}\n" for _, text in self.messages)

    def times_of(self, phrase):
        return [moment for moment, text in self.messages if phrase in text]

    def run(self, seconds):
        """Advance the clock. This also replaces `time.sleep`, since the other ranks run while one sleeps."""
        end, caller = self.now + seconds, self._number
        while (due := min(self._next_ticks)) <= end:
            self.now, self._number = due, self._next_ticks.index(due)
            self._next_ticks[self._number] = due + self._watchdogs[self._number].tick()
            while self._background_work:
                self._background_work.pop()()
        self.now, self._number = max(self.now, end), caller
        return self

    @property
    def _rank(self):
        return self._ranks[self._number]

    def _is_waiting(self):
        rank = self._rank
        return bool(rank.op) and rank.begins <= self.now < rank.ends and self._number not in self.failed_at

    def _progress(self):
        has_record = self._is_waiting() and self._rank.is_recorded
        counters = (self.now // self._rank.step_seconds, has_record)
        marks = {"the call"} if has_record else set()
        if self._rank.counter_lags:
            marks.add("the lagging counter")
        return counters, marks

    def _calls(self, *, is_recorded):
        rank = self._rank
        if not self._is_waiting() or rank.is_recorded != is_recorded:
            return []
        call = Collective("0", f"0-{len(self._ranks) - 1}", op=rank.op, inputs=rank.inputs, back_end=rank.back_end)
        call.number, call.is_done = 2 if is_recorded else 0, False
        return [Unfinished(call, TIME_OUT + self._grace)]

    def _claim_on_this_node(self, key):
        is_first = key not in self._claims
        self._claims.add(key)
        return is_first

    def _stand_in_for_the_process(self, monkeypatch):
        group = timeouts_adapter.Group(TIME_OUT, TIME_OUT + self._grace)
        group.threads = {"gloo's thread"}
        peers = SimpleNamespace(
            needs_updates=False, hear_of_failure=lambda left, ago: self.failure_times_heard.append(self.now + left)
        )
        debugger = SimpleNamespace(has_stopped_thread=lambda: self.now < self._rank.paused_until)
        stand_ins = {
            "time": SimpleNamespace(monotonic=lambda: self.now, time=lambda: _EPOCH + self.now, sleep=self.run),
            "threads": SimpleNamespace(OneAtATime=threads.OneAtATime, of_the_job=lambda: [(None, None)]),
            "collectives_adapter": SimpleNamespace(
                progress=self._progress,
                calls_of=lambda frame: self._is_waiting(),
                unfinished=lambda: self._calls(is_recorded=True),
                store=lambda: self.store,
            ),
            "gloo_adapter": SimpleNamespace(
                quiet_seconds=lambda threads: self.now - self._rank.begins if threads else None,
                cut=lambda threads: self.failed_at.setdefault(self._number, self.now),
            ),
            "peers": SimpleNamespace(value=peers),
            "current": SimpleNamespace(existing_debugger=lambda: debugger),
            "describe": SimpleNamespace(process=lambda name: Entry("", rank=self._number, job="4711")),
            "discovery": SimpleNamespace(paused_ago=lambda job: max(0, self.now - self._child_paused_until)),
            "guard": SimpleNamespace(say=lambda text: self.messages.append((self.now, text))),
            "is_armed": lambda: False,
            "unrecorded_calls": SimpleNamespace(find=lambda: self._calls(is_recorded=False)),
            "_users_line": lambda: "job.py:24",
            "_emit_hang_reported": lambda report: self.saved.append(self._number),
        }
        for name, stand_in in stand_ins.items():
            modules = [module for module in (watchdog, hang_report) if hasattr(module, name)]
            assert modules, f"neither module has {name}"
            for module in modules:
                monkeypatch.setattr(module, name, stand_in)
        monkeypatch.setattr(threads, "start", self._background_work.append)
        monkeypatch.setattr(timeouts_adapter, "process_groups", lambda: {"0": None})
        monkeypatch.setattr(timeouts_adapter, "_groups", {"0": group})
        monkeypatch.setattr(shared_notes.SharedNotes, "_claim_on_this_node", self._claim_on_this_node)
