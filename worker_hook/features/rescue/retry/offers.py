"""The functions that rewritten code calls with an error in hand. Each offer gives the exceptions to catch there."""

from __future__ import annotations

import _thread
import ast
import sys
from types import FrameType
from typing import TYPE_CHECKING, Any

from ....runtime import guard
from ....runtime.entry_point_registry import entry_point
from ....runtime.error_set import paused
from . import rewriting

if TYPE_CHECKING:
    from .....protocol.operations import RetryOptions
    from ....runtime.guard import Resume, TraceFunction
    from .choosing import Choice

_NONE, _ANY = (), (BaseException,)
_LONGEST_CHAIN = 100

_chosen: dict[FrameType, tuple[BaseException, Choice]] = {}  # By the frame to which that error is to unwind.
_replacements: dict[tuple[int, int], Any] = {}  # Reloaded statements, by the old code's id and the line in it.
_of_this_thread = _thread._local()


class _Failure:
    """One error at its pause, which `Stop.retry` holds."""

    def __init__(self, error: BaseException, offer: str) -> None:
        self._error, self._offer = error, offer

    def __call__(self, options: RetryOptions) -> str:
        from . import choosing, repeating

        failed, entry = [], self._error.__traceback__
        while entry is not None:
            failed.append(repeating.Running(entry.tb_frame, entry.tb_lineno, entry.tb_lasti))
            entry = entry.tb_next
        choice = choosing.choose(failed, options, is_in_statement=self._offer == rewriting.OFFER_STATEMENT)
        if not options.only_describe:
            _chosen[choice.frame] = self._error, choice
            guard.say(f"retry: {choice.text}")
        return f"{choice.text}."


@entry_point
def _offer_statement() -> tuple[type, ...]:
    return _offer(rewriting.OFFER_STATEMENT, sys._getframe(1), sys.exc_info()[1])


@entry_point
def _offer_block() -> tuple[type, ...]:
    return _offer(rewriting.OFFER_BLOCK, sys._getframe(1), sys.exc_info()[1])


@entry_point
def _offer_function() -> tuple[type, ...]:
    return _offer(rewriting.OFFER_FUNCTION, sys._getframe(1), sys.exc_info()[1])


def _offer(offer: str, frame: FrameType, error: Any) -> tuple[type, ...]:
    if frame not in _chosen:
        if not isinstance(error, Exception) or isinstance(error, (StopIteration, StopAsyncIteration, RecursionError)):
            return _NONE
        is_unhandled = is_replaced = False
        with guard.Contained("cannot tell whether an error will be handled"):
            is_unhandled = _is_unhandled(error, frame)
            is_replaced = is_unhandled and bool(_replacements) and _choose_replacement(error, frame)
        if not is_unhandled:
            return _NONE
        if not is_replaced:
            _pause(error, frame, offer)
    return _carry_out(offer, frame, error) if frame in _chosen else _NONE


def _is_unhandled(error: BaseException, frame: FrameType) -> bool:
    if sys.is_finalizing() or getattr(_of_this_thread, "is_looking", False):
        return False
    from . import handling

    _of_this_thread.is_looking = True  # A finalizer of the job's may run meanwhile.
    try:
        return not handling.may_be_handled(error, frame) and not any(link in paused for link in _chain(error))
    finally:
        _of_this_thread.is_looking = False


def _chain(error: BaseException | None) -> list[BaseException]:
    """The error, and those that it was raised from."""
    chain: list[BaseException] = []
    while error is not None and len(chain) < _LONGEST_CHAIN:
        chain.append(error)
        error = error.__cause__
    return chain


def _choose_replacement(error: BaseException, frame: FrameType) -> bool:
    """If the error comes from a statement that has been replaced before, replace that again."""
    from .choosing import Choice

    if (new := _replacements.get(_statement_of(frame))) is not None:
        paused.add(error)
        _chosen[frame] = error, Choice(frame, "", replacement=new)
    return new is not None


def _statement_of(frame: FrameType) -> tuple[int, int]:
    from ....core.inspection import frames
    from . import syntax

    place = syntax.place_of(frame.f_code, frames.line_of(frame))
    return id(frame.f_code), place.statement.lineno if place and place.statement else 0


def _pause(error: BaseException, frame: FrameType, offer: str) -> None:
    def trigger(jobs_tracer: TraceFunction) -> Resume | None:
        from ....core.process import triggers

        return triggers.before_unwinding(error, frame, _Failure(error, offer), jobs_tracer)

    guard.enter(trigger)


def _carry_out(offer: str, frame: FrameType, error: BaseException) -> tuple[type, ...]:
    failure, choice = _chosen[frame]
    if offer != (rewriting.OFFER_STATEMENT if choice.call is None else rewriting.OFFER_FUNCTION):
        return _NONE
    del _chosen[frame]
    paused.discard(failure)  # The job may raise the same object again.
    _of_this_thread.replacement = choice.replacement
    if choice.is_lasting:
        _replacements[_statement_of(frame)] = choice.replacement
    _of_this_thread.result = choice.call
    failure.__traceback__ = None  # Its frames hold the tensors of the attempt that has failed.
    return _ANY


@entry_point
def _is_replaced() -> bool:
    """Run the reloaded statement, if there is one, in place of that which has failed."""
    statement = vars(_of_this_thread).pop("replacement", None)
    if statement is None:
        return False
    from ....core.inspection import evaluate

    frame = sys._getframe(1)
    is_return = isinstance(statement, ast.Return)
    snippet = evaluate.Snippet(ast.unparse(statement.value if is_return else statement), expression=is_return)
    try:
        _of_this_thread.result = snippet.run(frame)
    except Exception as error:
        guard.say(f"the reloaded statement has failed too ({guard.describe_fault(error)}), so the old one runs again")
        for place in [place for place, known in _replacements.items() if known is statement]:
            del _replacements[place]
        return False
    return True


@entry_point
def _take_result() -> Any:
    return vars(_of_this_thread).pop("result")


BY_NAME = {
    rewriting.OFFER_STATEMENT: _offer_statement,
    rewriting.OFFER_BLOCK: _offer_block,
    rewriting.OFFER_FUNCTION: _offer_function,
    rewriting.IS_REPLACED: _is_replaced,
    rewriting.RESULT: _take_result,
}
