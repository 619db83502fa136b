"""The evaluator, on the frame of a generator that then shows what has changed."""

import signal

import pytest

from raydbg.worker_hook.core.inspection import evaluate
from raydbg.worker_hook.cpython.interrupts import Interrupted
from raydbg.worker_hook.runtime import guard

SOURCE = """\
scale = 10
def work():
    count, values = 2, [1, 2]
    yield
    yield count, scale
"""


@pytest.fixture
def work():
    scope = {}
    exec(SOURCE, scope)
    generator = scope["work"]()
    next(generator)
    return generator


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("count * scale", 20),
        ("[value * count * scale for value in values]", [20, 40]),
        ("(lambda: count)()", 2),
        ("  more = count + 1\n  more * 2", 6),
        ("more = 1", None),
        ("import asyncio; await asyncio.sleep(0, count)", 2),
        ("'$count'", "$count"),
    ],
)
def test_values(work, source, value):
    assert evaluate.run(work.gi_frame, source) == value


def test_an_assignment_reaches_the_running_code(work):
    evaluate.run(work.gi_frame, "count = sum(value * count for value in values)")
    assert next(work) == (6, 10)


def test_a_global_changes_only_when_it_is_declared(work):
    evaluate.run(work.gi_frame, "scale = 5")
    assert work.gi_frame.f_globals["scale"] == 10
    evaluate.run(work.gi_frame, "global scale; scale = 7")
    assert next(work) == (2, 7)


def test_what_was_assigned_before_an_error_stays(work):
    with pytest.raises(ZeroDivisionError):
        evaluate.run(work.gi_frame, "count = 3; 1 / 0")
    assert next(work) == (3, 10)


def test_dollar_variables_stay_out_of_the_frame(work):
    dollars = {"given": 4}
    evaluate.run(work.gi_frame, "$kept = $given * count", dollars)
    assert dollars == {"given": 4, "kept": 8}
    assert sorted(work.gi_frame.f_locals) == ["count", "values"]


def test_interact_changes_only_its_own_copy(work):
    scope = evaluate.Scope(work.gi_frame)
    evaluate.run_in(scope, "count = 9")
    assert (evaluate.run_in(scope, "count"), next(work)) == (9, (2, 10))


def test_a_compiled_snippet_sees_each_new_value(work):
    snippet = evaluate.Snippet("count > 2", expression=True)
    before = snippet.run(work.gi_frame)
    evaluate.run(work.gi_frame, "count = 3")
    assert (before, snippet.run(work.gi_frame)) == (False, True)


def test_a_statement_is_no_expression(work):
    with pytest.raises(SyntaxError):
        evaluate.run(work.gi_frame, "count = 3", expression=True)


def test_a_long_value_says_that_it_was_cut(work):
    assert evaluate.show(work.gi_frame, "values * 1000", 7) == "[1, 2, ... (cut at 7 characters)"


def raised_by(frame, source):
    with pytest.raises(BaseException) as caught:
        evaluate.run(frame, source)
    return caught.value


@pytest.mark.parametrize("source", ["1 / 0", "raise SystemExit", "raise KeyboardInterrupt"])
def test_what_the_user_raises_stays_at_the_prompt(work, source):
    assert not evaluate.must_propagate(raised_by(work.gi_frame, source))


def test_the_users_ctrl_c_stays_at_the_prompt():
    assert not evaluate.must_propagate(Interrupted())


def test_what_a_signal_handler_raises_is_the_jobs(work, monkeypatch):
    def handler(*_):
        raise TimeoutError

    monkeypatch.setattr(guard, "handler_code", set())
    earlier = signal.signal(signal.SIGUSR1, handler)
    try:
        assert evaluate.must_propagate(raised_by(work.gi_frame, "import signal; signal.raise_signal(signal.SIGUSR1)"))
    finally:
        signal.signal(signal.SIGUSR1, earlier)
