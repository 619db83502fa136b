"""Everything that raydbg knows about Dynamo, which rewrites the functions that `torch.compile` is given.

Dynamo splits a function at `breakpoint()`. The first part calls the hook, and then the rest, which we call its
continuation. Only there do the variables that were computed on the way get their names back.
"""

from __future__ import annotations

import re
from collections import deque
from types import CodeType, FrameType
from typing import Any, Callable

from ...runtime import entry_point_registry, job
from ...runtime.patching import Patch, WrappedCall

NOTE = (
    "This function is compiled: variables that it does not use from here on may be missing or out of date, "
    "and a step runs a whole graph. TORCHDYNAMO_DISABLE=1 in the job turns that off."
)
_CONTINUATION = re.compile(r"torch_dynamo_resume_in_(.+)_at_\d+")
_TEMPORARY = re.compile(r"tmp_\d+|graph_out_\d+|___stack\d+|__nested_\w+")
_compiled: deque[list[CodeType]] = deque(maxlen=256)  # One list for each of the latest compilations.


def exempt_entry_points(eval_frame: Any) -> None:
    """Have Dynamo neither inline our entry points nor look at the frames beneath them."""

    def exempt(function: Any) -> None:
        function._torchdynamo_disable = True
        if hasattr(eval_frame, "FrameExecStrategy"):
            skip = eval_frame.FrameAction.SKIP
            eval_frame.set_code_exec_strategy(function.__code__, eval_frame.FrameExecStrategy(skip, skip))

    entry_point_registry.for_each(exempt)


def rows() -> list[Patch]:
    """Dynamo lists the functions that it inlines, but only for as long as it compiles."""

    def note_compiled_code(call: WrappedCall) -> None:
        _compiled.append(vars(call.arguments[0]).get("traced_code", []))

    return [Patch("torch._guards", "TracingContext.__init__", after=note_compiled_code, optional=True)]


def before_compiling(prepare: Callable[[Any], None]) -> Patch:
    """`prepare` gets a function that is true only in the code that Dynamo reads."""

    def before(call: WrappedCall) -> None:
        prepare(job.peek("torch.compiler", "is_dynamo_compiling") or job.peek("torch.compiler", "is_compiling"))

    return Patch("torch._guards", "TracingContext.__init__", before=before)


def compiled_code() -> list[CodeType]:
    """The functions that Dynamo has taken into a graph, wholly or in part."""
    return list({id(code): code for codes in list(_compiled) for code in list(codes)}.values())


def original_of(code: CodeType) -> CodeType | None:
    """What Dynamo has made this code from, if it has."""
    originals = job.peek("torch._dynamo.utils", "orig_code_map")
    return None if originals is None else vars(originals).get("values", {}).get(id(code))


def is_compilers(frame: FrameType) -> bool:
    """Whether the frame is Dynamo's own, as one is beneath all that it compiles or runs."""
    return "/torch/_dynamo/" in frame.f_code.co_filename


def is_made_by_dynamo(code: CodeType) -> bool:
    return is_continuation(code) or original_of(code) is not None


def reset() -> bool:
    """Have all that is compiled be compiled again, and keep the job's settings. False if nothing is compiled."""
    if not getattr(job.peek("torch._dynamo.convert_frame", "input_codes"), "seen", None):
        return False
    (job.peek("torch._dynamo", "reset_code_caches") or job.peek("torch._dynamo", "reset"))()
    return True


def is_continuation(code: CodeType) -> bool:
    return code.co_name.startswith("torch_dynamo_resume_in_")


def name_of(code: CodeType) -> str:
    """The name of the function as the user wrote it."""
    found = _CONTINUATION.fullmatch(code.co_name)
    return found[1] if found else code.co_name


def is_temporary(variable: str) -> bool:
    return _TEMPORARY.fullmatch(variable) is not None
