"""The table of breakpoints, asked about real frames."""

import sys

import pytest

from raydbg.worker_hook.core.tracing import places
from raydbg.worker_hook.core.tracing.breakpoint import Breakpoint, BreakpointListener, BreakpointSpec, HitRule
from raydbg.worker_hook.core.tracing.breakpoints import Table

SOURCE = """\
def double(number):
    twice = number * 2
    return twice
for index in range(4):
    double(index)
"""


@pytest.fixture
def table():
    return Table()


class Recorder(BreakpointListener):
    def __init__(self):
        self.lines, self.failures = [], []

    def write_line(self, text):
        self.lines.append(text)

    def on_failure(self, why):
        self.failures.append(why)


def at(line, listener=None, *, function=None, enabled=True, **spec):
    place = "job.py".__eq__, lambda code: line
    where = places.Function(*place, function) if function else places.Line(*place)
    made = Breakpoint(BreakpointSpec(where, **spec), listener)
    made.enabled = enabled
    return made


def run(table, *owners):
    """Runs SOURCE, and gives the line, the loop's index and the stopping breakpoints of each stop."""
    stops, scope = [], {}

    def trace(frame, event, argument):
        if event == "line" and (stopping := table.check(owners, frame)):
            stops.append((frame.f_lineno, scope.get("index"), stopping))
        return trace

    sys.settrace(trace)
    try:
        exec(compile(SOURCE, "job.py", "exec"), scope)
    finally:
        sys.settrace(None)
    return stops


def indexes(stops):
    return [index for _, index, _ in stops]


def test_a_line_has_several_owners_each_with_its_own_condition_and_action(table):
    log = Recorder()
    odd, last = at(3, condition="number % 2"), at(3, condition="number == 3")
    table.change("prompt", add=[odd])
    table.change("editor", add=[last])
    table.change("log", add=[at(3, log, log="twice")])
    assert run(table, "prompt", "editor", "log") == [(3, 1, [odd]), (3, 3, [odd, last])]
    assert log.lines == [0, 2, 4, 6]


def test_only_the_named_owners_count(table):
    theirs = at(2)
    table.change("editor", add=[theirs])
    assert (run(table, "prompt"), theirs.hits) == ([], 0)


def test_clearing_one_owner_leaves_the_others_on_that_line(table):
    for owner in ("prompt", "editor"):
        table.change(owner, add=[at(2)])
    table.clear("editor")
    assert (table.has_any(["editor"]), table.has_any(["editor", "prompt"])) == (False, True)
    assert indexes(run(table, "prompt", "editor")) == [0, 1, 2, 3]


def test_an_owners_turn_ends_at_its_first_stop(table):
    first, second = at(2, condition="number < 3"), at(2)
    table.change("prompt", add=[first, second])
    assert [stopping for _, _, stopping in run(table, "prompt")] == [[first]] * 3 + [[second]]
    assert (first.hits, second.hits) == (4, 1)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"enabled": False}, []),
        ({"hits": HitRule(ignore=2)}, [2, 3]),
        ({"condition": "number > 0", "hits": HitRule(ignore=1)}, [2, 3]),
        ({"condition": "number > 0", "hits": HitRule(count_test="2")}, [2]),
        ({"hits": HitRule(count_test="% 2")}, [1, 3]),
        ({"hits": HitRule(count_test=">= 3")}, [2, 3]),
        ({"hits": HitRule(most=2)}, [0, 1]),
        ({"condition": "missing", "on_error": "disable"}, []),
        ({"condition": "any(wanted == number for wanted in (1, 2))"}, [1, 2]),
        ({"hits": HitRule(is_temporary=True), "condition": "number > 0"}, [1]),
    ],
)
def test_which_hits_stop(table, options, wanted):
    table.change("owner", add=[at(2, **options)])
    assert indexes(run(table, "owner")) == wanted


def test_a_functions_breakpoint_stops_on_its_first_line_and_not_at_its_def(table):
    table.change("owner", add=[at(1, function="double")])
    assert [line for line, _, _ in run(table, "owner")] == [2] * 4


@pytest.mark.parametrize(("condition", "kind"), [("missing", NameError), ("1 +", SyntaxError), ("exit()", SystemExit)])
def test_a_condition_that_fails_stops_the_thread_and_keeps_a_temporary_breakpoint(table, condition, kind):
    recorder = Recorder()
    condition = condition.replace("exit", "__import__('sys').exit")
    table.change("owner", add=[at(2, recorder, condition=condition, hits=HitRule(is_temporary=True))])
    assert indexes(run(table, "owner")) == [0, 1, 2, 3]
    assert {why.partition(":")[0] for why in recorder.failures} == {kind.__name__}


@pytest.mark.parametrize(("on_error", "failures"), [("stop", 4), ("disable", 1)])
def test_a_message_that_fails_is_reported_and_stops_nothing(table, on_error, failures):
    recorder = Recorder()
    table.change("owner", add=[at(2, recorder, log="1 / 0", on_error=on_error)])
    assert (run(table, "owner"), len(recorder.failures)) == ([], failures)


def test_only_code_with_a_breakpoint_is_covered(table):
    module = compile(SOURCE, "job.py", "exec")
    table.change("owner", add=[at(3)])
    assert table.covers(("owner",), module.co_consts[0])
    assert not table.covers(("owner",), module)
    assert not table.covers(("owner",), compile(SOURCE, "other.py", "exec").co_consts[0])


def test_a_file_is_matched_once_however_often_it_runs(table):
    asked = []
    table.change(
        "owner", add=[Breakpoint(BreakpointSpec(places.Line(lambda file: asked.append(file) or True, lambda code: 2)))]
    )
    run(table, "owner")
    assert asked.count("job.py") == 1
