"""A brief capture of the variables at an error in a task, a pool's worker or a data loader.

The caller may well handle such an error, so nothing is written. The capture travels with the error, and only a process
that dies of it saves it as a snapshot. It runs on the task's own thread, so it imports little and has tight budgets.
"""

from __future__ import annotations

import marshal
import os
import sys
import time
from _blake2 import blake2b
from types import CodeType, SimpleNamespace

from ....common import code_paths
from ... import CAPTURE
from ...core.inspection import credentials, frames
from ...cpython import variables
from ...integrations.ray import failures
from ...runtime import guard, settings, threads
from ...runtime.error_set import saved
from ...runtime.fork import PerProcess
from .state import Describer, Subject

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from .state import Entries

ALREADY_SAVED = b""
# For the first error on a line, and for each later one: a share of a snapshot's budgets, seconds, and bytes of arrays.
_FIRST, _LATER = (0.05, 0.005, 1 << 20), (0.003, 0.001, 1 << 14)
_MOST_LINES = 20
_SHARE_OF_TIME, _MOST_CREDIT = 0.01, 0.02  # Later errors may take so much of the process's time, or seconds at once.
_NOTE = "This task's error might have been handled, so only the values nearest to it were kept."


class _Budget:
    def __init__(self) -> None:
        self.lines: set[tuple[str, int]] = set()
        self.credit, self.counted_at = _MOST_CREDIT, time.monotonic()
        self.secrets: credentials.Credentials | None = None

    def has_credit(self) -> bool:
        now = time.monotonic()
        self.credit = min(self.credit + (now - self.counted_at) * _SHARE_OF_TIME, _MOST_CREDIT)
        self.counted_at = now
        return self.credit > 0


_budget = PerProcess(_Budget)


def prepare() -> None:
    variables.prepare()


def capture(given: BaseException, on_first: Callable[[bytes], None] | None = None) -> bytes | None:
    """What is to travel with the error. An error that has come from another task keeps what it has brought.

    `on_first` gets the capture too, if it is the first on its line.
    """
    error = failures.unwrap(given)
    budget = _budget.value
    if not isinstance(error, Exception) or isinstance(error, StopIteration) or error.__traceback__ is None:
        return None
    if error in saved:
        return ALREADY_SAVED
    brought = brought_by(error)
    if brought is not None or failures.came_from_elsewhere(error) or guard.is_abort(error):
        return brought
    last = error.__traceback__
    while last.tb_next is not None:
        last = last.tb_next
    line = last.tb_frame.f_code.co_filename, last.tb_lineno
    is_first = line not in budget.lines and len(budget.lines) < _MOST_LINES
    if not (is_first or budget.has_credit()) or not settings.saves_snapshots():
        return None
    began = time.thread_time()
    raised_in = frames.traceback_entries(error.__traceback__)
    if all(frames.is_plumbing(frame) for frame, _ in raised_in):
        return None
    if is_first:
        budget.lines.add(line)
        budget.secrets = None
    try:
        budget.secrets = budget.secrets or credentials.Credentials()
        captured = _read(error, frames.trimmed(raised_in), budget.secrets, is_first=is_first)
    finally:
        if not is_first:
            budget.credit -= time.thread_time() - began
    if is_first and on_first is not None:
        on_first(captured)
    return captured


def brought_by(error: BaseException) -> bytes | None:
    """The capture that has come with this error, or with the one that it was raised from."""
    for raised in (error, error.__cause__, getattr(error.__cause__, "__cause__", None)):
        carriers = [raised]
        for frame, _ in frames.traceback_entries(raised.__traceback__ if raised is not None else None)[-1:]:
            if frame.f_code.co_name == "reraise" and frame.f_globals.get("__name__") == "torch._utils":
                carriers.append(variables.first_argument(frame))  # A DataLoader makes a new error from that.
        for carrier in carriers:
            if type(found := getattr(carrier, "__dict__", {}).get(CAPTURE)) is bytes:
                return found
    return None


def _read(error: Exception, stack: Entries, secrets: credentials.Credentials, *, is_first: bool) -> bytes:
    share, seconds, data_bytes = _FIRST if is_first else _LATER
    subject = Subject([(threads.JobThread.current().name, stack)], error)
    subject.notes.append(_NOTE)
    innermost = next((frame for frame, _ in reversed(stack) if frames.is_users(frame)), stack[-1][0]).f_code
    named = {*innermost.co_names, *innermost.co_varnames, *(text for text in innermost.co_consts if type(text) is str)}
    describer = Describer(subject, named, secrets, share)
    if is_first:
        describer.explain_error()
    describer.read_messages(_text_of)
    describer.read_stacks()
    found = describer.values.read_parts(time.thread_time() + seconds, time.thread_time)
    describer.hide_credentials()
    data: dict[str, bytes] = {}
    if found:
        from .arrays import Saver

        def keep(member: str, pieces: Iterable[bytes]) -> None:
            data[member] = b"".join(pieces)

        Saver(keep, max(seconds, 0.002), reads_devices=False, is_brief=True).save(found, data_bytes, lambda: None)
    codes = {  # Not the code itself, whose constants may be credentials.
        file: [digest_of(code) for code in of_file.values() if "@pytest_ar" not in code.co_names]
        for file, of_file in describer.codes.items()
        if not (frames.is_library(file) or code_paths.is_cell(file))
    }
    captured = {"state": describer.state, "nodes": describer.values.nodes, "data": data, "entry": _entry()}
    return marshal.dumps(
        (sys.hexversion >> 16, marshal.dumps({**captured, "codes": codes, "known": secrets.digests()}))
    )


def unpack(captured: bytes) -> dict[str, Any] | None:
    """Unpack a capture. None if another release of Python has made it, as may be under ray://."""
    version, packed = marshal.loads(captured)
    return marshal.loads(packed) if version == sys.hexversion >> 16 else None


def digest_of(code: CodeType) -> bytes:
    """A digest that is the same for code that another process compiles from the same text."""
    plain = [constant for constant in code.co_consts if type(constant) in (str, bytes, float)]
    lines = getattr(code, "co_linetable", None) or code.co_lnotab
    facts = code.co_name, code.co_firstlineno, code.co_code, code.co_names, lines, plain
    return blake2b(ascii(facts).encode(), digest_size=8).digest()


def _text_of(error: BaseException) -> str:
    """The error's message. This needs no time limit, since the library is about to ask for the same."""
    try:
        return str(error)
    except Exception as failure:
        if guard.is_the_jobs(failure):
            raise
        return "(its __str__ failed)"


def _entry() -> dict[str, Any]:
    """The fields in which this process's entry differs from that of its caller."""
    entry: Any = SimpleNamespace(host=os.uname().nodename, pid=os.getpid(), labels={})
    if "ray" not in sys.modules:
        return dict(vars(entry))
    from ...integrations.ray import adapter

    if adapter.is_worker():
        entry.name, entry.rank, entry.world = "", None, None
        if "torch.distributed" in sys.modules:
            from ...integrations.torch import torch_adapter

            entry.rank, entry.world = torch_adapter.rank_and_world() or (None, None)
        with guard.Contained("cannot tell which Ray task this is"):
            adapter.describe(entry, True)
    return dict(vars(entry))
