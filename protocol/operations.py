"""The operations that a client can ask of a job's processes, each with the types of its argument and its result.

Features declare theirs in `features/`, under names such as "diff.summary". Brokers fold equal answers without reading
them, so a result travels as text: a string as it is, and anything else as JSON.
"""

import json
from dataclasses import dataclass
from typing import Any, Generic, Optional, TypeVar, cast

from ..common import limits
from ..common.errors import ProtocolError
from .codec import build, to_json
from .messages import Call, Group
from .stacks import Thread

Argument = TypeVar("Argument")
Result = TypeVar("Result")


class Op(Generic[Argument, Result]):
    def __init__(self, name: str, argument_type: type[Argument], result_type: type[Result]) -> None:
        self.name = name
        self._argument_type = argument_type
        self._result_type = result_type

    # For a client.

    def call(self, argument: Argument, **options: Any) -> Call:
        return Call(op=self.name, argument=to_json(argument), **options)

    def result_of(self, group: Group) -> Optional[Result]:
        """The result that this group gave. None if its processes have failed, or if their answer cannot be read."""
        if group.value is None or self._result_type is str:
            return cast("Optional[Result]", group.value)
        try:
            return build(self._result_type, json.loads(group.value))
        except (ValueError, RecursionError, ProtocolError):
            return None

    # For a process, or for a node agent that answers in its place.

    def read_argument(self, text: str) -> Argument:
        """Parse the argument of a call. Raises ProtocolError."""
        try:
            return build(self._argument_type, json.loads(text))
        except (ValueError, RecursionError):
            raise ProtocolError(f"the argument of {self.name} is not valid JSON") from None

    def write_result(self, result: Result) -> str:
        return result if isinstance(result, str) else to_json(result)


@dataclass
class ContinueOptions:
    mute: bool = False  # The breakpoint no longer stops that process.


@dataclass
class RetryOptions:
    start_over: bool = False  # Even if that begins a training loop again.
    only_describe: bool = False
    is_alone: bool = False  # Other ranks of its job do not retry, so they would not join a repeated collective.


@dataclass
class StacksOptions:
    with_locals: bool = False


@dataclass
class Expression:
    source: str
    frame: str = ""  # The function whose variables it means, or GLOBALS. Empty for the nearest that has its names.
    thread: str = ""  # The name of the thread whose frames it means.
    max_chars: int = limits.ANSWER_CHARS  # A longer answer is cut there, and gets an ending that says so.


GLOBALS = "<module>"
_NOTHING = type(None)

# On a pause. Each result is a text for the user.
CONTINUE = Op("continue", ContinueOptions, str)
EVAL = Op("eval", Expression, str)
PREVIEW = Op("preview", _NOTHING, str)  # The source around the stop.
RETRY = Op("retry", RetryOptions, str)  # Says what runs again.
PROBE = Op("probe", _NOTHING, str)  # Frees the pause if the client that holds it has gone silent.

# On any process.
PAUSE = Op("pause", bool, str)  # With True, at any line that has source, and not only at one of the user's.
EVAL_RUNNING = Op("eval_running", Expression, str)
STACKS = Op("stacks", StacksOptions, list[Thread])
GRACE = Op("grace", float, str)  # Make torch.distributed wait longer: something is armed within so many seconds.

# Only from a node agent. The result is the id under which a broker then lists the process.
LINK = Op("link", list[str], str)  # Dial a broker. The dispatcher fills in join strings, for a job with another home.
NEW_PROCESSES = Op("new_processes", list[str], str)  # In these jobs: dial if something is armed. Otherwise it is "".
