"""Loads and calls our copy of debugpy's pydevd, through its private names.

pydevd answers the requests about values: scopes, variables, evaluation and completion. It is called on the
paused thread, with no socket, no thread of its own and no tracing, so nothing of it runs once an editor
has left.
"""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import re
import threading
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

from ....common.errors import RaydbgError
from ....protocol.dap import Json
from ...core.inspection import evaluate, frames
from ...runtime import live_frames
from ...runtime.fork import PerProcess
from . import panes_adapter

OLDEST = (1, 8, 6)  # .ci/install tests this one.
REQUESTS = ("scopes", "variables", "evaluate", "setVariable", "setExpression", "completions")
_FIX = "run `pip install 'debugpy>=1.8.6,<1.9'` in the job's environment; `raydbg attach` works meanwhile"


class _Pydevd:
    def __init__(self) -> None:
        self.loading = threading.RLock()
        self.debugger: Any = None


_pydevd = PerProcess(_Pydevd)
_replies = threading.local()


class _Writer:
    @staticmethod
    def add_command(command: Any) -> None:
        if hasattr(_replies, "messages") and hasattr(command, "as_dict"):
            _replies.messages.append(json.loads(json.dumps(command.as_dict, default=str)))


def load() -> None:
    """Load pydevd. Raises RaydbgError, which names the fix, if debugpy is missing or cannot be used."""
    state = _pydevd.value
    with state.loading:
        if state.debugger is not None:
            return
        try:
            import debugpy
        except ImportError:
            raise RaydbgError(f"debugpy is not installed in the job; {_FIX}") from None
        if tuple(map(int, re.findall(r"\d+", debugpy.__version__)[:3])) < OLDEST:
            raise RaydbgError(f"the job's debugpy {debugpy.__version__} is too old; {_FIX}")
        try:
            state.debugger = _start()
        except (ImportError, AttributeError, TypeError) as error:
            raise RaydbgError(f"the job's debugpy {debugpy.__version__} cannot be used ({error}); {_FIX}") from None


def _start() -> Any:
    # pydevd's compiled parts only speed up tracing, and would import through the job's module table.
    # Its warning, which the last variable turns off, is about tracing too.
    wanted = {"PYDEVD_USE_CYTHON": "NO", "PYDEVD_USE_FRAME_EVAL": "NO", "PYDEVD_DISABLE_FILE_VALIDATION": "1"}
    # pydevd also looks up codecs that it never needs here, which would import them, and `re`, into the job.
    with _replaced(os, environ={**os.environ, **wanted}), _replaced(codecs, lookup=lambda name: None):
        import debugpy._vendored.force_pydevd  # noqa: F401
        import pydevd
        from _pydevd_bundle import pydevd_constants, pydevd_io
    pydevd_constants.set_protocol(pydevd_constants.HTTP_JSON_PROTOCOL)
    from _pydevd_bundle.pydevd_net_command_factory_json import NetCommandFactoryJson

    debugger = pydevd.PyDB(set_as_global=False)
    debugger.writer, debugger.cmd_factory = _Writer(), NetCommandFactoryJson()
    # pydevd's warnings about slow expressions would each need a thread.
    debugger.timeout_tracker.call_on_timeout = lambda *_, **__: contextlib.nullcontext()
    # pydevd would take over every thread's output, under a lock for which other threads' expressions then wait.
    pydevd_io.redirect_stream_to_pydb_io_messages_context = contextlib.nullcontext
    _watch_evaluation()
    panes_adapter.patch()
    return debugger


@contextlib.contextmanager
def _replaced(module: ModuleType, **names: object) -> Iterator[None]:
    """Replace names for the length of the block, in our copy of the module, so that the job sees none of it."""
    before = {name: vars(module)[name] for name in names}
    vars(module).update(names)
    try:
        yield
    finally:
        vars(module).update(before)


def _watch_evaluation() -> None:
    """Keep an error that is meant for the job, as from its SIGTERM handler. pydevd turns every error into an answer."""
    from _pydevd_bundle import pydevd_vars

    evaluate_expression = getattr(pydevd_vars.evaluate_expression, "raydbg_original", pydevd_vars.evaluate_expression)

    def is_kept(error: object) -> bool:
        if not (hasattr(_replies, "messages") and isinstance(error, BaseException)):
            return False
        if kept := evaluate.must_propagate(error):
            _replies.for_the_job = error
        else:
            _replies.errors.append(error)
        return kept

    def watched(*arguments: Any, **options: Any) -> Any:
        try:
            result = evaluate_expression(*arguments, **options)
        except BaseException as error:
            if not is_kept(error):
                raise
            return None
        return None if type(result) is pydevd_vars.ExceptionOnEvaluate and is_kept(result.result) else result

    vars(watched)["raydbg_original"] = evaluate_expression  # A forked child loads again.
    pydevd_vars.evaluate_expression = watched
    pydevd_vars._EvalAwaitInNewEventLoop = _Await


class _Await:
    """Replaces the thread on which pydevd would run an `await`. The paused thread runs it, as at the prompt."""

    def __init__(self, debugger: object, code: CodeType, outer: dict[str, Any], inner: dict[str, Any] | None) -> None:
        self._coroutine = eval(code, outer, inner)
        self.evaluated_value, self.exc = None, None

    def start(self) -> None:
        from ...core.inspection import awaiting

        self.evaluated_value = awaiting.run(self._coroutine)

    def join(self) -> None:
        """`start` has done it all."""


def _clear_our_frames(errors: list[BaseException]) -> None:
    """Break a reference cycle: pydevd keeps an error in a frame that the error refers to.

    That frame also holds a copy of the job's variables.
    """
    for innermost, _ in [entry for error in errors for entry in frames.traceback_entries(error.__traceback__)]:
        for frame in list(filter(frames.is_ours, live_frames.outward(innermost))):
            with contextlib.suppress(RuntimeError):  # The frame is still running.
                frame.clear()


class Shown:
    """A stopped thread's frames, made known to pydevd until `close`. Make it on that thread."""

    def __init__(self, stack: list[FrameType], settings: Json) -> None:
        from _pydevd_bundle._debug_adapter.pydevd_base_schema import BaseSchema
        from _pydevd_bundle.pydevd_constants import get_current_thread_id
        from _pydevd_bundle.pydevd_frame_utils import FramesList

        panes_adapter.begin_stop()
        self._debugger = _pydevd.value.debugger
        listed = FramesList()
        for frame in stack:
            listed.append(frame)
        self._thread = get_current_thread_id(threading.current_thread())
        self._tracking = contextlib.ExitStack()
        self._presentation = _presentation(self._debugger, settings.get("variablePresentation"))
        tracker = self._tracker = self._tracking.enter_context(
            self._debugger.suspended_frames_manager.track_frames(self._debugger)
        )
        tracker.track(self._thread, listed)
        self.frame_ids: list[int] = [BaseSchema._translate_id_to_dap(id(frame)) for frame in stack]

    def answer(self, request: Json) -> list[Json]:
        from _pydevd_bundle._debug_adapter.pydevd_base_schema import from_json
        from _pydevd_bundle.pydevd_process_net_command_json import PyDevJsonCommandProcessor

        messages = _replies.messages = []
        _replies.errors = []
        self._debugger.variable_presentation = self._presentation
        try:
            PyDevJsonCommandProcessor(from_json).process_net_command_json(self._debugger, json.dumps(request))
            self._debugger.process_internal_commands((self._thread,))
        finally:
            del _replies.messages
            _clear_our_frames(vars(_replies).pop("errors"))
        if (error := vars(_replies).pop("for_the_job", None)) is not None:
            raise error
        return messages

    def rows_for(self, values: dict[str, Any]) -> list[Json]:
        """Values that are no variables, as rows of the Variables view."""
        from _pydevd_bundle._debug_adapter.pydevd_base_schema import BaseSchema

        rows = []
        for name, value in values.items():
            row = self._tracker.obtain_as_variable(name, value).get_var_data()
            reference = row.get("variablesReference") and BaseSchema._translate_id_to_dap(row["variablesReference"])
            rows.append(
                {
                    "name": name,
                    "value": row["value"],
                    "type": row["type"],
                    "variablesReference": reference or 0,
                }
            )
        return [{**row, "presentationHint": {"attributes": ["readOnly"]}} for row in rows]

    def close(self) -> None:
        self._tracking.close()


def _presentation(debugger: Any, asked: object) -> Any:
    """debugpy's `variablePresentation` says which kinds of names are grouped, shown in line, or hidden."""
    kind = type(debugger.variable_presentation)
    if not isinstance(asked, dict):
        return kind()
    valid = {key: value for key, value in asked.items() if value in ("group", "inline", "hide")}
    return kind(*(valid.get(key, valid.get("all", "group")) for key in ("special", "function", "class", "protected")))
