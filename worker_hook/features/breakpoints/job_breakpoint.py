"""One point as a row of the process's table of breakpoints. What a hit does is up to the two kinds."""

from __future__ import annotations

from collections.abc import Iterable
from types import CodeType, FrameType

from ....common.text import clip, one_line
from ....protocol import armed
from ....protocol.armed import ArmedItem, Report
from ...core.inspection import evaluate, frames, locating, reprs
from ...core.inspection.hot_expression import LONGEST_SECONDS, HotExpression, TooSlow
from ...core.tracing.breakpoints import MOST_CODE_OBJECTS, Breakpoint, Check
from ...runtime import guard, threads
from .resolved_location import ResolvedLocation

_CAN_FIRE = (armed.SET, armed.WAITING, armed.MISSING)


class JobBreakpoint(Breakpoint):
    def __init__(self, item: ArmedItem, site: ResolvedLocation) -> None:
        super().__init__(self._may_be_in, 0)
        self.item, self.site = item, site
        self.why_off = ""
        self._expressions: list[HotExpression] = []
        self._offsets: dict[int, tuple[dict[int, int], CodeType]] = {}  # By the code's id, which holding it keeps.
        self._was_reached = False
        self._condition = None
        if item.condition:
            self._condition = self._expression(f"True if ({item.condition}\n) else False")

    @property
    def count(self) -> int:
        """Of its stops, or its lines."""
        raise NotImplementedError

    @property
    def is_done(self) -> bool:
        return 0 < self.item.hits <= self.count

    @property
    def is_live(self) -> bool:
        return not (self.why_off or self.is_done) and self.site.finding.state in _CAN_FIRE

    def report(self) -> Report:
        finding = self.site.finding
        report = Report(self.item.id, finding.state, self.item.kind, self.item.location, finding.file)
        report.line = finding.statement.line if finding.statement else 0
        report.text, report.digest, report.detail = finding.text, finding.digest, finding.detail
        if self.why_off:
            report.state, report.detail = armed.OFF, self.why_off
        elif self.is_done:
            report.state = armed.DONE
        elif not self._was_reached and self.site.is_in_a_graph():
            report.state = armed.COMPILED
            report.detail = "torch.compile has taken it; TORCHDYNAMO_DISABLE=1 in the job turns that off"
        return report

    def turn_off(self, why: str) -> None:
        self.enabled, self.why_off = False, self.why_off or clip(one_line(why), 500)

    def cut_slow_expressions(self) -> None:
        for each in self._expressions:
            each.cut_if_slow()

    # What the table calls.

    def lines_in(self, code: CodeType) -> Iterable[int]:
        return set(self._beginnings_in(code).values())

    def is_reached(self, frame: FrameType) -> bool:
        known = self._offsets.get(id(frame.f_code))
        return frame.f_lasti in (known[0] if known else self._beginnings_in(frame.f_code))

    def quick_check(self, code: CodeType) -> Check:
        offsets, fires = self._beginnings_in(code), self.fires
        return lambda frame: (self,) if self.enabled and frame.f_lasti in offsets and fires(frame) else ()

    def fires(self, frame: FrameType) -> bool:
        self._was_reached, what = True, "its condition"
        try:
            if self._condition is not None and not self._condition.value_in(frame):
                return False
            what = "its message"
            return self._on_hit(frame)
        except TooSlow:
            self._fail(frame, f"{what} is too slow: it held the job up for {LONGEST_SECONDS:g}s")
        except BaseException as error:
            if evaluate.must_propagate(error):
                raise
            self._fail(frame, f"{what} raised {reprs.describe_error(error)}")
        return False

    # For the two kinds.

    def _on_hit(self, frame: FrameType) -> bool:
        """True to stop the thread."""
        raise NotImplementedError

    def _fail(self, frame: FrameType, why: str) -> None:
        if not self._is_on_our_behalf(frame):
            self.turn_off(why)

    def _is_on_our_behalf(self, frame: FrameType) -> bool:
        """As under pdb, code that is run from a prompt has no hits."""
        return frames.is_ours(frame) or guard.is_entered(frame) or threads.is_ours(frame)

    def _expression(self, source: str) -> HotExpression | None:
        try:
            self._expressions.append(HotExpression(source))
            return self._expressions[-1]
        except (SyntaxError, ValueError, RecursionError) as error:
            self.turn_off(f"the job's Python cannot read its expression ({getattr(error, 'msg', error)})")
            return None

    def _beginnings_in(self, code: CodeType) -> dict[int, int]:
        if known := self._offsets.get(id(code)):
            return known[0]
        if offsets := self.site.beginnings_in(code):
            if len(self._offsets) >= MOST_CODE_OBJECTS:
                self._offsets.clear()
            self._offsets[id(code)] = offsets, code
        return offsets

    def _may_be_in(self, file: str) -> bool:
        return file == self.site.finding.file or locating.may_be_in(self.site.location, file)
