"""The signal handler by which a node agent wakes a process that has no thread of ours.

Every process of a job loads this module, so it imports next to nothing.
"""

import sys

from .. import AT_START, OUR_SIGNAL, WAKE_SIGNAL, WATCHES_SIGNALS, done
from ..wrapping import WrappedCall, wrap
from . import loader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

globals()["__builtins__"] = loader.BUILTINS

_EVENT_LOOPS = ("asyncio.", "trio.")  # These pass over a signal that they have no handler for.
_POSIX, _SIGNAL = AT_START.get("posix", {}), AT_START.get("_signal", {})


class Waker(int):
    """Our signal handler. It equals SIG_DFL, so that is what the `signal` module shows the job in its place.

    So the job never gets hold of it, and it is freed as soon as the job sets a handler of its own.
    """

    def __call__(self, number: int, frame: "FrameType | None") -> None:
        # That signal is caught only to show node agents that SIGURG is ours. Let it end the process, as it would have.
        if number == OUR_SIGNAL:
            _SIGNAL["signal"](number, _SIGNAL["SIG_DFL"])
            _POSIX["kill"](_POSIX["getpid"](), number)
            return
        if not loader.is_loading() and loader.load_guard():  # Otherwise the node agent tries again.
            from . import entry_points

            entry_points.wake()

    def __del__(self) -> None:
        """Stop catching OUR_SIGNAL, by which node agents know that SIGURG is ours."""
        try:
            if type(_SIGNAL["getsignal"](WAKE_SIGNAL)) is not Waker and type(_SIGNAL["getsignal"](OUR_SIGNAL)) is Waker:
                _SIGNAL["signal"](OUR_SIGNAL, _SIGNAL["SIG_DFL"])
        except Exception:  # Python is ending.
            pass


def install() -> None:
    """Set our handler, except while the job has a wake-up descriptor, which Python tells of every handled signal."""

    def before_setting(call: WrappedCall) -> None:
        if call.arguments and call.arguments[0] != -1 and not _is_event_loop(call.caller):
            done[WATCHES_SIGNALS] = None
            if type(_SIGNAL["getsignal"](WAKE_SIGNAL)) is Waker:
                _SIGNAL["signal"](WAKE_SIGNAL, _SIGNAL["SIG_DFL"])

    def after_setting(call: WrappedCall) -> None:
        if call.has_returned and call.arguments == [-1] and WATCHES_SIGNALS in done:
            del done[WATCHES_SIGNALS]
            _listen_for_node_agents()

    original = _SIGNAL["set_wakeup_fd"]
    # Off the main thread both fail, and the original has its own error for that.
    wrapper = wrap(
        original, before_setting, after_setting, lambda fault: type(fault) is ValueError or loader.contain(fault)
    )
    for module in (sys.modules.get("_signal"), sys.modules.get("signal")):
        if getattr(module, "set_wakeup_fd", None) is original:
            vars(module)["set_wakeup_fd"] = wrapper
    if "signal" in sys.modules and _has_wakeup_descriptor() and "asyncio" not in sys.modules:
        done[WATCHES_SIGNALS] = None  # The hook was turned on late.
    else:
        _listen_for_node_agents()


def _has_wakeup_descriptor() -> bool:
    """Whether the job has set a wake-up descriptor. Python tells that only as the descriptor is replaced."""
    try:
        descriptor: int = _SIGNAL["set_wakeup_fd"](-1)
        _SIGNAL["set_wakeup_fd"](descriptor, warn_on_full_buffer=False)
    except (ValueError, OSError):  # Only the main thread may.
        return False
    return descriptor != -1


def _is_event_loop(caller: "FrameType | None") -> bool:
    """Whether an event loop calls `set_wakeup_fd`. uvloop is compiled, so then the caller does not name it."""
    if caller is not None and "set_wakeup_fd" in caller.f_code.co_names:
        return str(caller.f_globals.get("__name__")).startswith(_EVENT_LOOPS)
    return "uvloop" in sys.modules


def _listen_for_node_agents() -> None:
    if all(_SIGNAL["getsignal"](number) == _SIGNAL["SIG_DFL"] for number in (WAKE_SIGNAL, OUR_SIGNAL)):
        try:
            _SIGNAL["signal"](WAKE_SIGNAL, Waker())
            _SIGNAL["signal"](OUR_SIGNAL, Waker())
        except (ValueError, OSError):  # Only the main thread may.
            pass
