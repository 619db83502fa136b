"""Names the calls that are under way as their functions change. Each keeps the old code until it returns."""

from __future__ import annotations

import dis
import gc
from collections.abc import Iterator
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, GeneratorType

from ....core.inspection.reloaded import Successor
from ....cpython.code_objects import SUSPENDABLE
from ....runtime import live_frames
from . import pairing

_FRAME_OF = {GeneratorType: "gi_frame", CoroutineType: "cr_frame", AsyncGeneratorType: "ag_frame"}


def sentences(successors: list[Successor], running: list[FrameType]) -> list[str]:
    changed = {id(successor.old): successor.old for successor in successors if successor.is_changed}
    found = []
    for frame in [*running, *_suspended([code for code in changed.values() if code.co_flags & SUSPENDABLE])]:
        name = _name_of(frame.f_code)
        if id(frame.f_code) in changed:
            found.append(f"{name} is running, and that call keeps the old code until it returns")
        for inner in _still_to_define(frame):
            if any(id(code) in changed for _, code in [("", inner), *pairing.functions_in(inner)]):
                found.append(f"{name} is running, and will define {inner.co_name} with the old code")
    return list(dict.fromkeys(found))


def _name_of(code: CodeType) -> str:
    return "the top level" if code.co_name == "<module>" else getattr(code, "co_qualname", code.co_name)


def _suspended(codes: list[CodeType]) -> Iterator[FrameType]:
    for referrer in gc.get_referrers(*codes) if codes else ():
        if type(referrer) in _FRAME_OF and (frame := live_frames.of_suspended(referrer, _FRAME_OF[type(referrer)])):
            yield frame


def _still_to_define(frame: FrameType) -> list[CodeType]:
    """The functions and classes whose definitions lie ahead of the frame, or in a loop that it is in."""
    if all(map(pairing.is_expression, pairing.inner_codes(frame.f_code))):
        return []
    instructions = list(dis.get_instructions(frame.f_code))
    jumps = (*dis.hasjrel, *dis.hasjabs)
    # Python puts handlers after the last `return`, and those jump back too.
    first_handler = min(
        (step.offset for step in instructions if step.opname == "PUSH_EXC_INFO"), default=len(frame.f_code.co_code)
    )
    starts = [
        step.argval for step in instructions if step.opcode in jumps and frame.f_lasti <= step.offset < first_handler
    ]
    earliest = min([frame.f_lasti, *starts])
    return [
        step.argval
        for step in instructions
        if step.offset >= earliest and isinstance(step.argval, CodeType) and not pairing.is_expression(step.argval)
    ]
