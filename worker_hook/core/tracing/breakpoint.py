"""One breakpoint: its specification, and the rules by which a hit stops the thread or logs a line.

A prompt, an editor, `raydbg break` and `raydbg log` all make these. They differ only in the specification.
"""

from __future__ import annotations

import dataclasses
import itertools
import operator
import re
from functools import lru_cache
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable, Literal

from ....common.text import clip, one_line
from ....protocol.messages import SkipReason
from ...runtime import guard, threads
from ..inspection import evaluate, frames, reprs
from ..inspection.hot_expression import LONGEST_SECONDS, HotExpression, TooSlow
from .places import Line, Raised, Statements

if TYPE_CHECKING:
    from ...runtime.guard import Resume

_COUNT_TESTS: dict[str, Callable[[int, int], bool]] = {
    "": operator.eq,
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "%": lambda count, number: count % number == 0,
}


@dataclasses.dataclass
class HitRule:
    """Which of the hits that meet the condition are acted on."""

    ignore: int = 0  # How many more matches to skip.
    count_test: str = ""  # As an editor has it: 5, >= 5 or % 5.
    most: int = 0  # After so many stops or lines, the breakpoint is done. 0 is no limit.
    is_temporary: bool = False  # The breakpoint leaves the table at its first stop.

    def takes(self, count: int) -> bool:
        """Whether to act on the match with this number. Raises ValueError for a test that cannot be read."""
        if self.ignore > 0:
            self.ignore -= 1
            return False
        if not self.count_test:
            return True
        parts = re.fullmatch(r"(==|[<>]=?|%|)\s*([0-9]+)", self.count_test)
        if parts is None:
            raise ValueError("write a hit count like 5, >= 5 or % 5")
        return _COUNT_TESTS[parts[1]](count, int(parts[2]))


@dataclasses.dataclass
class BreakpointSpec:
    where: Line | Statements | Raised
    condition: str = ""
    hits: HitRule = dataclasses.field(default_factory=HitRule)
    log: str | None = None  # An expression that gives a line of text. With one, the thread never stops.
    # What an expression that fails does. "stop" is for a user who is watching. "disable" is for a job that runs
    # unattended, so it also cuts a slow expression short, and lets none assign to the job's variables.
    on_error: Literal["stop", "disable"] = "stop"


class BreakpointListener:
    """Whoever has set a breakpoint for every thread. It is called on the thread that has the hit, with no lock held."""

    def may_stop(self, frame: FrameType) -> bool:
        """Return False to skip this hit, as on a muted line."""
        return True

    def hold(self, stop: Any) -> Resume:
        """Pause the thread at this `Stop`."""
        raise NotImplementedError

    def has_room_for_line(self) -> bool:
        return True

    def write_line(self, text: str) -> None:
        raise NotImplementedError

    def on_failure(self, why: str) -> None:
        """Called when the breakpoint's condition or message has failed."""


class Breakpoint:
    """A breakpoint and its counts. With no `listener` it is a prompt's, and stops only threads that have a pause."""

    def __init__(self, spec: BreakpointSpec, listener: BreakpointListener | None = None) -> None:
        self.spec = spec
        self.listener = listener
        self.enabled = True
        self.why_off = ""
        self.hits = 0  # How often its place was reached.
        self.is_used_up = False  # It is temporary, and has had its turn.
        # Any thread may have a hit. Taking a number and appending are atomic.
        self._matches = itertools.count(1)
        self._lines_begun = itertools.count(1)
        self._lines_finished = itertools.count(1)
        self._stops: list[None] = []
        self._has_all_lines = False
        self._condition: HotExpression | None = None
        self._message: HotExpression | None = None
        if spec.on_error == "disable":
            self._compile()

    @property
    def stop_count(self) -> int:
        return len(self._stops)

    @property
    def is_done(self) -> bool:
        return self._has_all_lines or 0 < self.spec.hits.most <= self.stop_count

    def turn_off(self, why: str) -> None:
        self.enabled = False
        self.why_off = self.why_off or clip(one_line(why), 500)

    def cut_slow_expressions(self) -> None:
        """Cut short a condition or a message that has run for too long. Call it from another thread."""
        for expression in (self._condition, self._message):
            if expression is not None:
                expression.cut_if_slow()

    def cancel_stop(self, reason: SkipReason) -> None:
        """Take back a stop that nobody has seen. After a time-out, turn the breakpoint off instead."""
        if self.listener is None:
            return
        if reason is SkipReason.TIMED_OUT:
            self.turn_off("nobody attached before RAYDBG_TIMEOUT")
        elif self._stops:
            self._stops.pop()

    def on_hit(self, frame: FrameType) -> bool:
        """Count a hit, and act on it. True if the thread is to stop."""
        self.hits += 1
        part = "its condition"
        try:
            if self._condition is not None:
                if not self._condition.value_in(frame):
                    return False
            elif self.spec.condition and not _compiled(self.spec.condition).run(frame):
                return False
            if self.spec.log is None:
                return self._take_stop(frame)
            part = "its message"
            self._log(frame, self.spec.log)
            return False
        except BaseException as error:
            if evaluate.must_propagate(error):
                raise
            return self._on_error(frame, part, error)

    def _take_stop(self, frame: FrameType) -> bool:
        if self.is_done or self._is_run_by_us(frame) or not self.spec.hits.takes(next(self._matches)):
            return False
        if self.listener is not None and not self.listener.may_stop(frame):
            return False
        self._stops.append(None)
        if 0 < self.spec.hits.most < self.stop_count:  # Another thread was quicker.
            self._stops.pop()
            return False
        self.is_used_up = self.spec.hits.is_temporary
        return True

    def _log(self, frame: FrameType, source: str) -> None:
        listener, most = self.listener, self.spec.hits.most
        if listener is None or not listener.has_room_for_line() or self._is_run_by_us(frame):
            return
        if not self.spec.hits.takes(next(self._matches)):
            return
        if most > 0 and next(self._lines_begun) > most:
            return
        self._message = self._message or HotExpression(source)
        listener.write_line(self._message.value_in(frame))
        if next(self._lines_finished) == most:
            self._has_all_lines = True
            self.enabled = False

    def _on_error(self, frame: FrameType, part: str, error: BaseException) -> bool:
        if self._is_run_by_us(frame):
            return False
        if self.spec.on_error == "stop":
            why = reprs.describe_error(error) if self.listener else ""
        elif isinstance(error, TooSlow):
            why = f"{part} is too slow: it held the job up for {LONGEST_SECONDS:g}s"
        else:
            why = f"{part} raised {reprs.describe_error(error)}"
        if self.spec.on_error == "disable":
            self.turn_off(why)
        if self.listener is not None:
            self.listener.on_failure(why)
        return self.spec.on_error == "stop" and self.spec.log is None

    def _is_run_by_us(self, frame: FrameType) -> bool:
        """Whether a prompt runs this code, which as under pdb has no hits. A prompt's breakpoints do, for `debug`."""
        if self.listener is None:
            return False
        return frames.is_ours(frame) or guard.is_entered(frame) or threads.is_ours(frame)

    def _compile(self) -> None:
        try:
            if self.spec.condition:
                self._condition = HotExpression(f"True if ({self.spec.condition}\n) else False")
            if self.spec.log is not None:
                self._message = HotExpression(self.spec.log)
        except (SyntaxError, ValueError, RecursionError) as error:
            self.turn_off(f"the job's Python cannot read its expression ({getattr(error, 'msg', error)})")


@lru_cache(maxsize=256)
def _compiled(condition: str) -> evaluate.Snippet:
    return evaluate.Snippet(condition, expression=True)
