"""Reads a process's stacks and their variables into the plain data of state.json. `surroundings.py` adds the rest.

A task's routine error has this read too, so the module imports little.
"""

from __future__ import annotations

import time

from ....common.text import clip
from ...core import events
from ...core.inspection import credentials, frames
from ...cpython import variables
from ...integrations.torch import dynamo_adapter
from ...runtime import guard, job
from . import classes, redaction
from .values import Values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

    Entries = list[tuple[FrameType, int]]  # Each frame with its line, the oldest first.
    Json = dict[str, Any]  # The fields of one of the classes in `protocol/features/snapshots.py`.

_MOST_THREADS, _MOST_EXCEPTIONS = 100, 20
_MOST_FRAMES, _MOST_FRAMES_ELSEWHERE = 2000, 100
_MOST_NAMES, _MOST_NAMES_IN_ALL = 2000, 40_000
_LEAST_FRAMES, _LEAST_NAMES = 12, 150
_LONGEST_MESSAGE = 10_000
# Distances, as `values.py` counts them.
_TO_CALLER, _FURTHEST_CALLER, _TO_LIBRARY, _TO_GLOBALS, _TO_OTHER_STACK = 2, 8, 14, 8, 8


class Subject:
    """What a snapshot is of. The first of the threads is the one that failed, paused or asked."""

    def __init__(self, threads: list[tuple[str, Entries]], error: BaseException | None = None) -> None:
        self.threads, self.error = threads, error
        # Gives the threads that run on meanwhile. A frame of theirs that was held would keep its values alive.
        self.running_threads: Callable[[], list[tuple[str, Entries]]] = list
        self.is_ending = False  # The process does no more work.
        self.is_asked_for = False
        self.is_near_a_limit = False  # The job must be able to free any array at once, so none is held and saved.
        self.share = 1.0  # Of the usual budgets.
        self.began_at = time.time()  # Since when the job has been waiting for the snapshot.
        self.extra: dict[str, object] = {}  # For the innermost frame, such as `self`.
        self.named: set[str] = set()  # Values along these names come first, in place of those on the innermost lines.
        self.notes: list[str] = []
        self.explanation = ""
        self.finding = ""  # What the NaN check has said,
        self.values: dict[str, object] = {}  # and the values that it names.


class Describer:
    """Reads a subject's stacks and variables into `state` and `values`.

    `named` has the words on the lines that the innermost frames are at. `share` scales each budget.
    """

    def __init__(self, subject: Subject, named: set[str], secrets: credentials.Credentials, share: float = 1.0) -> None:
        self._subject, self._secrets, self._share = subject, secrets, share
        self.state: Json = {"threads": [], "exceptions": [], "scopes": [], "notes": list(subject.notes)}
        self.codes: dict[str, dict[int, CodeType]] = {}  # By file, and by id.
        self.values = Values(secrets, named, share)
        self._scopes: dict[int, int] = {}  # By the id of a frame, or of a module's globals.
        self._names_left = max(int(share * share * _MOST_NAMES_IN_ALL), _LEAST_NAMES)
        self._errors = self._chain()
        variables.prepare()
        self._messages: list[str] = []
        if (default_dtype := job.peek("torch._C", "get_default_dtype")) is not None:
            self.state["default_dtype"] = str(default_dtype())

    def read_messages(self, text_of: Callable[[BaseException], str]) -> None:
        """Read the exceptions' messages. `text_of` runs the job's `__str__`."""
        self._messages = [str.__getitem__(text_of(error), slice(2 * _LONGEST_MESSAGE)) for error in self._errors]

    def explain_error(self) -> None:
        """Add what other features know of the error."""
        if (error := self._subject.error) is not None and self._subject.threads:
            self.state["explanation"] = events.explanation_of(
                error, [frame for frame, _ in self._subject.threads[0][1]]
            )

    def read_stacks(self) -> None:
        (name, entries), *others = self._subject.threads + self._subject.running_threads()
        if self._subject.values:
            self.state["values"] = self._scope(list(self._subject.values.items()), 0)
        self.state["threads"].append(self._stack(name, entries, 0, _MOST_FRAMES))
        for error, message in zip(self._errors, self._messages):
            is_last = error is self._subject.error
            raised_in = [] if is_last else frames.trimmed(frames.traceback_entries(error.__traceback__))
            stack = self._stack(classes.name_of(type(error)), raised_in, 4, _MOST_FRAMES_ELSEWHERE)
            self.state["exceptions"].append(
                {**stack, "message": message, "scope": self._scope([("exception", error)], 4)}
            )
        for name, entries in others[: _MOST_THREADS - 1]:
            self.state["threads"].append(self._stack(name, entries, _TO_OTHER_STACK, _MOST_FRAMES_ELSEWHERE))
        left_out = len(others) + 1 - _MOST_THREADS
        if left_out > 0:
            self.state["notes"].append(f"{left_out:,} more of its threads had no room.")

    def hide_credentials(self) -> None:
        """Call this once the values have been read, since those show what the job's credentials are."""
        secrets, state = self._secrets, self.state
        for text in (self._subject.finding, *self._messages):
            secrets.are_in(text)
        redaction.drop_credentials(secrets, state["scopes"], self.values.nodes, self.values.after_the_cut)
        state["finding"] = secrets.masked(self._subject.finding)
        state["explanation"] = secrets.masked(state.get("explanation", self._subject.explanation))
        for error in state["exceptions"]:
            error["message"] = clip(secrets.masked(error["message"]), _LONGEST_MESSAGE)
        for thread in state["threads"]:
            thread["name"] = secrets.masked(thread["name"])

    def _chain(self) -> list[BaseException]:
        """The chain of exceptions: the last raised comes last, after its causes and the members of a group."""
        found: list[BaseException] = []
        waiting: list[Any] = [self._subject.error]
        while waiting:
            error = waiting.pop()
            if issubclass(type(error), BaseException) and not any(error is earlier for earlier in found):
                if len(found) == _MOST_EXCEPTIONS:
                    self.state["notes"].append(f"Only the last {_MOST_EXCEPTIONS} exceptions of the chain were kept.")
                    break
                found.insert(0, error)
                members = classes.Class(type(error)).own_attributes(error).get("exceptions")
                waiting += [frames.cause_of(error), *(members[:_MOST_EXCEPTIONS] if type(members) is tuple else ())]
        return found

    def _stack(self, name: str, entries: Entries, distance: int, most: int) -> Json:
        most = max(int(most * self._share), _LEAST_FRAMES)
        if len(entries) > most:
            self.state["notes"].append(f"{name} had {len(entries) - most:,} more frames, in the middle of its stack.")
            entries = entries[: most // 2] + entries[-most // 2 :]
        described: list[Json] = []
        nearness = distance
        for frame, line in reversed(entries):
            is_near = frames.is_users(frame) or not described
            extra = self._subject.extra if not (described or distance) else {}
            described.append(self._frame(frame, line, nearness if is_near else distance + _TO_LIBRARY, extra))
            if frames.is_users(frame):
                nearness = min(nearness + _TO_CALLER, distance + _FURTHEST_CALLER)
        return {"name": name, "frames": described[::-1]}

    def _frame(self, frame: FrameType, line: int, distance: int, extra: dict[str, object]) -> Json:
        code, module = frame.f_code, dict.get(frame.f_globals, "__name__")
        saved: Json = {"file": frames.file_of(frame), "line": line or 0, "function": frames.name_of(frame)}
        saved.update(first_line=code.co_firstlineno, module=module if type(module) is str else "")
        saved.update(library=not frames.is_users(frame), arguments=list(frames.arguments_of(code)))
        written = dynamo_adapter.original_of(code) or code
        self.codes.setdefault(saved["file"], {})[id(written)] = written
        with guard.Contained("cannot read a frame's variables for the snapshot"):
            found = variables.read(frame)
            if found is not frame.f_globals and issubclass(type(found), dict) and id(frame) not in self._scopes:
                self._scopes[id(frame)] = self._scope([*extra.items(), *dict.items(found)], distance)
            saved["globals"] = self._globals(frame, distance, is_own=found is frame.f_globals)
            saved["variables"] = saved["globals"] if found is frame.f_globals else self._scopes.get(id(frame))
        return saved

    def _globals(self, frame: FrameType, distance: int, *, is_own: bool) -> int:
        """Add the frame's globals, and give their scope's number.

        The globals that its code names count as near. In a library, or in a brief capture, only those are kept.
        """
        names = frame.f_globals
        keeps_all = frames.is_users(frame) and (self._share == 1 or self._subject.is_near_a_limit)
        if id(names) not in self._scopes:
            self._scopes[id(names)] = self._scope(list(dict.items(names)) if keeps_all else [], distance + _TO_GLOBALS)
            self.state["scopes"][-1]["is_whole"] &= keeps_all
        kept = self.state["scopes"][self._scopes[id(names)]]["names"]
        used = [(name, dict.get(names, name)) for name in frame.f_code.co_names if dict.__contains__(names, name)]
        used = [(name, value) for name, value in used if name not in kept or frames.is_users(frame)]
        if self._names_left > 0:
            self.values.add_to(kept, _worth_keeping(used), distance if is_own else distance + 1)
        return self._scopes[id(names)]

    def _scope(self, pairs: list[tuple[Any, object]], distance: int) -> int:
        pairs = _worth_keeping(pairs)
        kept = pairs[: max(0, min(_MOST_NAMES, self._names_left))]
        self._names_left -= len(kept)
        self.state["scopes"].append({"names": self.values.by_name(kept, distance), "is_whole": len(kept) == len(pairs)})
        return len(self.state["scopes"]) - 1


def _worth_keeping(pairs: list[tuple[Any, object]]) -> list[tuple[str, object]]:
    named = [(name, value) for name, value in pairs if type(name) is str and len(name) <= 200]
    return [(name, value) for name, value in named if name in ("__name__", "__file__") or not classes.is_special(name)]
