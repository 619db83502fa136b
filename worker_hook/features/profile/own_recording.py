"""A process's recording of its own stacks, for where py-spy may not read it.

Each look needs the GIL. So Python code that runs for less than the switch interval tends to be missed, and its time
goes to the next call that releases the GIL.
"""

from __future__ import annotations

import os
import time
from types import CodeType
from typing import Callable

from ....common.text import clip
from ....protocol.features.profile import Location, Recording, Recordings, RecordOptions, ThreadRecording
from ...core.inspection import frames, source, stacks
from ...integrations.cloudpickle import sent_code
from ...integrations.torch import dynamo_adapter
from ...runtime import guard, identity, threads
from . import folding
from .collector_clock import CollectorClock
from .counters import Counters
from .folding import Folder, Span

_GAP_SECONDS = 0.02
_MOST_OVERHEAD = 0.01  # With many or deep stacks, the looks get fewer.
_MOST_FRAMES = 200
_Stack = tuple[tuple[int, int], ...]  # Each frame's code, by its id, and its line.


class _Looks:
    """It keeps code objects and no frame, so that the job's variables are freed as they would be."""

    def __init__(self, stopped: Callable[[], stacks.Stopped]) -> None:
        self.threads: dict[int, ThreadRecording] = {}
        self.spans: dict[int, list[Span]] = {}  # By thread. Their stacks are numbered as in `stacks`.
        self.stacks: dict[_Stack, int] = {}
        self.codes: dict[int, CodeType] = {}
        self.saw_a_pause = False
        self._stopped = stopped

    def look(self, since: float, now: float) -> None:
        paused = self._stopped()
        self.saw_a_pause |= bool(paused)
        for thread, innermost in threads.of_the_job():
            stack = (paused.get(thread.ident) or frames.stack_of(innermost))[-_MOST_FRAMES:]
            key = tuple((id(frame.f_code), line) for frame, line in stack)
            if key not in self.stacks:
                self.stacks[key] = len(self.stacks)
                self.codes.update({id(frame.f_code): frame.f_code for frame, _ in stack})
            if thread.ident not in self.threads:
                self.threads[thread.ident] = ThreadRecording(thread.name, not self.threads, [], [], ident=thread.ident)
            self.spans.setdefault(thread.ident, []).append(Span(self.stacks[key], since, now - since))


def take(options: RecordOptions, stopped: Callable[[], stacks.Stopped]) -> Recordings:
    looks, counters = _Looks(stopped), Counters(os.getpid())
    recording = Recording(identity.own_id(), os.getpid(), time.time(), 0.0, 0, [], from_inside=True)
    began, gap = time.monotonic(), _GAP_SECONDS
    with CollectorClock() as collector:
        while recording.seconds < options.seconds and not threads.is_exiting():
            # Uneven gaps, so that the looks do not fall in step with a loop of the job's.
            time.sleep(min(options.seconds - recording.seconds, gap * (0.5 + os.urandom(1)[0] / 255)))
            now, cpu_before = time.monotonic() - began, time.thread_time()
            looks.look(recording.seconds, now)
            gap = max(_GAP_SECONDS, (time.thread_time() - cpu_before) / _MOST_OVERHEAD)
            recording.seconds, recording.looks = now, recording.looks + 1
    counters.stop()
    counters.add_to(recording)
    recording.collecting, recording.was_paused = collector.seconds, looks.saw_a_pause
    folder = Folder()
    numbers = [folder.add(_locations(stack, looks.codes)) for stack in looks.stacks]
    for ident, thread in looks.threads.items():
        spans = (span._replace(stack=numbers[span.stack]) for span in looks.spans[ident])
        folding.fill(thread, spans, is_timeline=recording.process in options.timeline)
        thread.task = threads.native_id(ident) or 0
        thread.usage = counters.usage_of(thread.task)
    recording.threads = folding.most_telling(list(looks.threads.values()))
    return Recordings(folder.table, [recording])


def _locations(stack: _Stack, codes: dict[int, CodeType]) -> list[Location]:
    found = []
    for code_id, line in stack:
        code = codes[code_id]
        name, is_library = dynamo_adapter.name_of(code), frames.is_library(code.co_filename)
        qualified_name = getattr(code, "co_qualname", "") if name == code.co_name else ""
        found.append(Location(name, sent_code.file_of(code), line, is_library, qualified_name))
    if found and not found[-1].library:
        with guard.Contained("cannot read the job's source"):
            found[-1].source = clip("".join(source.of(code).lines[line - 1 : line]).strip(), 200)
    return found
