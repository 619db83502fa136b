"""The tracer alone: a script stands in for the user, and says how to resume at each stop."""

import sys
import threading
from functools import partial

import pytest

from raydbg.worker_hook.core.tracing import places
from raydbg.worker_hook.core.tracing.breakpoint import Breakpoint, BreakpointSpec
from raydbg.worker_hook.core.tracing.breakpoints import table
from raydbg.worker_hook.core.tracing.step_plan import StepKind, StepPlan
from raydbg.worker_hook.core.tracing.stop import Cause
from raydbg.worker_hook.core.tracing.tracer import Tracer
from raydbg.worker_hook.cpython import visits
from tests.support.world import TIMEOUT, eventually

SOURCE = """\
def double(number):
    return number * 2
def fail():
    raise KeyError("no")
def main(start):
    start()
    total = double(1)
    try:
        fail()
    except KeyError:
        total += 100
    result.append(total)
"""


class Run:
    """Runs `main` on a thread of its own. The first step plan is for the start; after the last, it continues."""

    def __init__(self, *plans, lines=(), jobs_tracer=None):
        self.stops, self.result = [], []
        self._plans = list(plans)
        self.tracer = Tracer(self._on_stop, jobs_tracer)
        self.tracer.owners = (self,)
        wanted = [places.Line("job.py".__eq__, lambda code, line=line: line) for line in lines]
        table.value.change(self, add=[Breakpoint(BreakpointSpec(where)) for where in wanted])
        scope = {"result": self.result, "__name__": "job", "tracer": self.tracer, "sys": sys, "run": self}
        exec(compile(SOURCE, "job.py", "exec"), scope)
        # As in the hook, the code that sets the tracer going counts as raydbg's own, so that no step enters it.
        ours = {"__name__": "raydbg.test", "sys": sys, "run": self, "main": scope["main"]}
        exec("def start(): sys.settrace(run.resume(sys._getframe(1), mid_line=True)())", ours)
        exec("def target(): main(start); run.tracer_after = sys.gettrace(); run.release()", ours)
        thread = threading.Thread(target=ours["target"])
        thread.start()
        thread.join(TIMEOUT)
        table.value.clear(self)

    @property
    def places(self):
        return [(stop.cause, stop.stack[-1][1]) for stop in self.stops]

    def release(self):
        self.tracer.release(threading.get_ident())

    def resume(self, frame, *, mid_line=False, returning=False):
        kind, options = self._plans.pop(0) if self._plans else (StepKind.CONTINUE, {})
        plan = StepPlan(kind, None if kind is StepKind.STEP else frame, **options)
        if returning:
            plan = self.tracer.past_return(plan, frame)
        return partial(self.tracer.resume, plan, frame, mid_line=mid_line)

    def _on_stop(self, stop):
        self.tracer.suspend(stop.frame.f_back)
        self.stops.append(stop)
        return self.resume(stop.frame, returning=stop.cause is Cause.RETURN)


STEP, NEXT, RETURN, CONTINUE = (
    (kind, {}) for kind in (StepKind.STEP, StepKind.NEXT, StepKind.RETURN, StepKind.CONTINUE)
)


def test_step_enters_a_call_and_stops_at_its_return():
    run = Run(*[STEP] * 5)
    assert run.places == [(Cause.LINE, 7), (Cause.CALL, 1), (Cause.LINE, 2), (Cause.RETURN, 2), (Cause.LINE, 8)]
    assert run.stops[3].returned == 2


def test_next_passes_over_calls_and_stops_where_an_exception_arrives():
    run = Run(*[NEXT] * 5)
    assert run.places == [(Cause.LINE, 7), (Cause.LINE, 8), (Cause.LINE, 9), (Cause.EXCEPTION, 9), (Cause.LINE, 10)]
    assert repr(run.stops[3].error) == "KeyError('no')"


def test_an_editors_steps_stop_on_lines_only():
    run = Run(*[(StepKind.STEP, {"lines_only": True})] * 3)
    assert run.places == [(Cause.LINE, 7), (Cause.LINE, 2), (Cause.LINE, 8)]


def test_until_and_return():
    assert Run((StepKind.NEXT, {"line": 11}), RETURN).places == [(Cause.LINE, 11), (Cause.RETURN, 12)]


def test_a_jump_from_the_middle_of_a_line_lands_before_its_target():
    run = Run((StepKind.JUMP, {"line": 8}), (StepKind.JUMP, {"line": 7}))
    assert (run.places, run.result) == ([(Cause.LINE, 8), (Cause.LINE, 7)], [102])


def test_breakpoints_stop_a_thread_that_continues():
    run = Run(lines=(2, 11))
    assert run.places == [(Cause.BREAKPOINT, 2), (Cause.BREAKPOINT, 11)]
    assert [hit.spec.where.line_in(None) for hit in run.stops[0].breakpoints] == [2]


def test_a_breakpoint_cuts_a_step_short():
    assert Run(NEXT, NEXT, lines=(2,)).places == [(Cause.LINE, 7), (Cause.BREAKPOINT, 2)]


def test_breakpoints_need_no_trace_function_where_sys_monitoring_exists():
    assert (Run(lines=(11,)).tracer_after is None) == (sys.version_info >= (3, 12))


def test_continuing_gives_the_jobs_own_tracer_back():
    def coverage(*_):
        return None

    assert Run(NEXT, CONTINUE, jobs_tracer=coverage).tracer_after is coverage


@pytest.fixture
def spinning():
    going = [True]

    def spin():
        while going:
            len(going)

    thread = threading.Thread(target=spin)
    thread.start()
    yield thread
    going.clear()
    thread.join()


def test_a_visit_runs_on_the_other_thread(spinning):
    seen = []
    assert visits.visit(spinning.ident, lambda frame: seen.append(threading.current_thread()))
    assert eventually(lambda: seen) == [spinning]


def test_two_visits_to_a_blocked_thread_both_run_and_a_cancelled_one_does_not():
    seen, waiting = [], []
    gate = threading.Lock()

    def wait():
        waiting.append(True)
        gate.acquire()
        waiting.clear()

    thread = threading.Thread(target=wait)
    with gate:
        thread.start()
        eventually(lambda: waiting)
        visits.visit(thread.ident, lambda frame: seen.append("cancelled"))
        visits.cancel(thread.ident)
        for name in ("first", "second"):
            visits.visit(thread.ident, lambda frame, name=name: seen.append(name))
    thread.join(TIMEOUT)
    assert seen == ["first", "second"]
