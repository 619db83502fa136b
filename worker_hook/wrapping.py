"""The one wrapper that raydbg puts around a function of the job's, or of its libraries.

It passes any arguments on, and keeps a fault in our callbacks from the job. `runtime/patching.py` applies it to
libraries. `startup/boot.py` needs it as Python starts, so it imports nothing.
"""

from . import AT_START

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any, Optional

    Callback = Optional[Callable[["WrappedCall"], object]]

globals()["__builtins__"] = {**AT_START["builtins"], "__raydbg__": True}  # The job may mock its own.
_this_frame: "Callable[[], FrameType]" = AT_START["sys"]["_getframe"]


class WrappedCall:
    """One call of a wrapped function, as the callbacks see it.

    `before` may change the function and its arguments. `after` runs however the call ends, and may change `result`.
    """

    def __init__(
        self, function: "Any", arguments: "tuple[Any, ...]", options: "dict[str, Any]", caller: "FrameType | None"
    ) -> None:
        self.function, self.arguments, self.options = function, list(arguments), dict(options)
        self.caller = caller  # None if C code made the call, with no Python beneath it.
        self.result: Any = None
        self.has_returned = False  # It stays False if the function raises.
        self.error: Exception | None = None  # `after` may set one, to be raised in place of the result.
        self.state: Any = None  # For `before` to leave something for `after`.

    def get(self, name: str, default: "Any" = None) -> "Any":
        """The argument for this parameter, whether it was given by position or by name."""
        position = self._position_of(name)
        return self.options.get(name, default) if position is None else self.arguments[position]

    def set(self, name: str, value: object) -> None:
        position = self._position_of(name)
        if position is None:
            self.options[name] = value
        else:
            self.arguments[position] = value

    def run_instead(self, function: "Callable[..., Any]", /, *arguments: object, **options: object) -> None:
        """Call `function` in place of the original. Like the original, it is not guarded."""
        self.function, self.arguments, self.options = function, list(arguments), options

    def skip(self) -> None:
        """Return None, and do not call the original."""
        self.run_instead(_do_nothing)

    def _position_of(self, name: str) -> "int | None":
        function = self.function
        while hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        code = getattr(function, "__code__", None)
        names = code.co_varnames[: min(code.co_argcount, len(self.arguments))] if code else ()
        return names.index(name) if name in names else None


def wrap(
    original: "Any", before: "Callback", after: "Callback", contain: "Callable[[Exception], bool]"
) -> "Callable[..., Any]":
    """Wrap `original`. `contain` gets each error of a callback, and gives False for one that must reach the job."""

    def succeeds(callback: "Callable[[WrappedCall], object]", call: WrappedCall) -> bool:
        try:
            callback(call)
        except Exception as fault:
            if not contain(fault):
                raise
            return False
        return True

    def wrapper(*arguments: "Any", **options: "Any") -> "Any":
        __tracebackhide__ = True  # For pytest.
        call = WrappedCall(original, arguments, options, _this_frame().f_back)
        if before is not None and not succeeds(before, call):
            call.run_instead(original, *arguments, **options)
        try:
            result = call.function(*call.arguments, **call.options)
        except BaseException as error:
            if after is not None:
                succeeds(after, call)
            # From Python 3.11 on, this keeps the wrapper's frame out of the job's traceback.
            BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)
            raise
        call.result, call.has_returned = result, True
        if after is not None and not succeeds(after, call):
            return result
        if call.error is not None:
            raise call.error
        return call.result

    # What `functools.wraps` does. The signature then shows as the original's, and a pickle names the original's place.
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        if hasattr(original, name):
            setattr(wrapper, name, getattr(original, name))
    vars(wrapper).update(getattr(original, "__dict__", {}), __wrapped__=original)
    return wrapper


def _do_nothing() -> None:
    pass
