"""Every way from the job's code into a pause. Each loads the heavy part of raydbg only inside the guard."""

from __future__ import annotations

from ..support import guard
from ..support.entry_points import entry_point

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, TracebackType

    from ..support.guard import GoOn, TraceFunction
    from ..tracing.stop import Cause


@entry_point
def pause_at(frame: FrameType, header: str | None = None) -> None:
    """`breakpoint()` and its relatives."""

    def trigger(jobs_tracer: TraceFunction) -> GoOn | None:
        from ..process import triggers

        return triggers.at_breakpoint(frame, header, jobs_tracer)

    guard.enter(trigger)


def post_mortem(error: BaseException | TracebackType | None, prepare: Callable[[], None]) -> None:
    """The job asks to pause where `error` was raised."""

    def trigger(jobs_tracer: TraceFunction) -> GoOn | None:
        from ..process import triggers

        prepare()
        return triggers.at_exception(error, jobs_tracer)

    guard.enter(trigger)


def report_failure(error: BaseException | None) -> None:
    """`error` is leaving a task, thread or program. It pauses, unless it has done so before."""

    def trigger(jobs_tracer: TraceFunction) -> GoOn | None:
        from ..process import triggers

        return triggers.at_failure(error, jobs_tracer)

    guard.enter(trigger)


def arrive(frame: FrameType, label: str, cause: Cause) -> None:
    """A step that began in another process ends in `frame`."""

    def trigger(jobs_tracer: TraceFunction) -> GoOn | None:
        from ..process import triggers

        return triggers.at_arrival(frame, label, cause, jobs_tracer)

    guard.enter(trigger)
