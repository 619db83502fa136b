"""Typed operations, the folding of their outcomes, and the lines on a wake socket."""

import pytest

from raydbg.common.errors import ErrorCode, ProtocolError, RaydbgError
from raydbg.protocol import armed, fold, operations, wake_messages
from raydbg.protocol.ls_entry import Entry
from raydbg.protocol.messages import Group
from raydbg.protocol.stacks import Frame, Thread


@pytest.mark.parametrize(
    ("op", "argument"),
    [
        (operations.EVAL, operations.Expression("d['a b']\n")),
        (operations.CONTINUE, operations.ContinueOptions(mute=True)),
        (operations.GRACE, 2.5),
        (operations.PAUSE, True),
        (armed.ARM, ["one", "two"]),
    ],
)
def test_an_argument_arrives_as_it_was_given(op, argument):
    assert op.read_argument(op.call(argument).argument) == argument


@pytest.mark.parametrize(("op", "text"), [(operations.EVAL, "1"), (operations.GRACE, '"soon"'), (armed.ARM, "[")])
def test_an_argument_of_another_type_is_refused(op, text):
    with pytest.raises(ProtocolError):
        op.read_argument(text)


def test_a_result_arrives_as_it_was_given_and_text_stays_text():
    threads = [Thread("main", True, [Frame("job.py", 3, "train")])]
    assert operations.STACKS.result_of(Group(operations.STACKS.write_result(threads))) == threads
    assert operations.EVAL.write_result("'loss'") == "'loss'"


@pytest.mark.parametrize("group", [Group(error="it failed"), Group("["), Group('[{"name": 1}]')])
def test_a_failure_or_a_damaged_answer_has_no_result(group):
    assert operations.STACKS.result_of(group) is None


def test_folding_keeps_an_errors_code():
    silent = fold.failure("no answer", ErrorCode.NO_ANSWER)
    outcomes = {"a": silent, "b": fold.failure("no answer"), "c": silent}
    folded = fold.fold(fold.answer([Entry(name)], outcome) for name, outcome in outcomes.items())
    assert [(group.ids, group.code) for group in folded] == [
        (["a", "c"], ErrorCode.NO_ANSWER),
        (["b"], ErrorCode.FAILED),
    ]


def test_a_call_and_its_outcome_cross_a_wake_socket():
    call, outcome = operations.EVAL_RUNNING.call("step"), fold.failure("no broker", ErrorCode.NO_BROKER)
    assert wake_messages.read_call(wake_messages.write_call(call)) == call
    assert wake_messages.read_outcome(wake_messages.write_outcome(outcome)) == outcome


@pytest.mark.parametrize("read", [wake_messages.read_call, wake_messages.read_outcome])
@pytest.mark.parametrize(("line", "version"), [(b'{"op": "stacks", "value": "1"}', 1), (b'{"version": 3}', 3)])
def test_a_wake_socket_refuses_another_version_and_names_both(read, line, version):
    with pytest.raises(RaydbgError, match=f"version {version} of raydbg's protocol, and this side version 2"):
        read(line)
