"""The check for numpy, which reports its own invalid operations. It still warns of each, as it would have."""

from __future__ import annotations

import sys
from functools import cache, wraps

from ....protocol.armed import FULL
from ... import AT_START
from ...runtime import guard
from ...runtime.entry_point_registry import entry_point
from . import messages, places
from .messages import LastInf
from .subscribers import NanReport, is_for_the_user, subscribers

_KINDS = ("invalid", "divide", "over")  # The first makes a NaN, and the others an Inf.


class _Log:
    """The object that numpy logs its errors to. A callback would not be told which operation it was."""

    last_inf: LastInf | None = None

    @entry_point
    def write(self, line: str) -> None:
        message = line.removeprefix("Warning: ").strip()
        report = None
        with guard.Contained("the NaN check could not look at an operation of numpy's"):
            if subscribers.level() == FULL and not is_for_the_user():
                report = self._judge(message)
        if report is not None:
            subscribers.report(report)
        AT_START["_warnings"]["warn"](message, RuntimeWarning, 2)

    def _judge(self, message: str) -> NanReport | None:
        kind, _, operation = message.partition(" encountered in ")
        name = f"numpy's {operation}"
        place = places.of(sys._getframe())
        rows = messages.last_inf(self.last_inf)
        if kind != "invalid value":
            self.last_inf = LastInf(name, place)
            return None
        what = "A NaN or an Inf is cast to a whole number" if operation == "cast" else f"A NaN is made by {name}"
        headline = f"{what}{messages.inside(place)}: numpy reports an invalid value."
        return NanReport(places.shown_frame(sys._getframe()), lambda: messages.text(headline, rows), {})


_LOG = _Log()


def turn(*, on: bool) -> None:
    """Turn the check on or off for the calling thread. Any setting of the job's but "warn" is kept.

    The log stays in place afterwards, since the job may have saved the setting that needs it, to put it back later.
    """
    numpy = sys.modules["numpy"]
    if numpy.geterrcall() is None and on:
        _give_way_to_the_jobs_callbacks()
        numpy.seterrcall(_LOG)
    if numpy.geterrcall() is _LOG:
        old, new = ("warn", "log") if on else ("log", "warn")
        numpy.seterr(**{kind: new for kind, action in numpy.geterr().items() if kind in _KINDS and action == old})


@cache
def _give_way_to_the_jobs_callbacks() -> None:
    """numpy has one place for a log or a callback. If the job's took it while we ask for a log, numpy would raise."""
    numpy = sys.modules["numpy"]
    set_callback, set_up_block = numpy.seterrcall, numpy.errstate.__init__

    @wraps(set_callback)
    def seterrcall(func: object) -> object:
        turn(on=False)
        earlier = set_callback(func)
        if func is _LOG and subscribers.level() == FULL:
            turn(on=True)
        return earlier

    def set_up(block: object, **options: object) -> None:
        if "call" in options and numpy.geterrcall() is _LOG and "all" not in options:
            options = {**{kind: "warn" for kind, action in numpy.geterr().items() if action == "log"}, **options}
        set_up_block(block, **options)

    vars(numpy)["seterrcall"], numpy.errstate.__init__ = seterrcall, set_up
