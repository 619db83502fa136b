"""The breakpoints that this process passes over, and how often it has done so."""

from __future__ import annotations

import atexit
from collections import Counter
from types import CodeType, FrameType
from typing import NamedTuple

from ....common.formats import count
from ....protocol.ls_entry import Site, place
from ....protocol.messages import Skip, SkipReason
from ... import skipped_calls
from ...runtime import guard
from ...runtime.fork import PerProcess

_MOST_FAST_CALLS = 1000


class _FastCall(NamedTuple):
    """A call of breakpoint() that counts its own hits in `skipped_calls`, without entering raydbg."""

    code: CodeType  # Holding it keeps other code from getting its id.
    offset: int
    hits_by_offset: dict[int, int]
    site: Site
    why: SkipReason


class Skips:
    def __init__(self) -> None:
        self._reasons: dict[Site, SkipReason] = {}
        self._hits: Counter[tuple[Site, SkipReason]] = Counter()
        self._fast: list[_FastCall] = []
        self._rules: set[Site] = set()  # The broker's mutes, of any job, that this process has not run into.

    @property
    def needs_link(self) -> bool:
        """True while this process skips a breakpoint, since `raydbg unmute` must be able to reach it."""
        return bool(self._reasons)

    def reason(self, site: Site) -> SkipReason | None:
        if site in self._rules:
            self.mute(site, SkipReason.MUTED)
        return self._reasons.get(site)

    def note_rule(self, site: Site) -> None:
        self._rules.add(site)

    def forget_rules(self) -> None:
        """Drop the broker's mutes, since with no link an unmute would go unheard. The next link brings them again."""
        self._rules.clear()

    def mute(self, site: Site, why: SkipReason) -> None:
        self._reasons[site] = why

    def unmute(self, site: Site) -> None:
        self._forget_fast_calls()
        self._rules.discard(site)
        self._reasons.pop(site, None)
        for key in [key for key in self._hits if key[0] == site]:
            del self._hits[key]

    def lift_caps(self) -> None:
        """Stop skipping capped sites. A cap holds for a moment only; then the next hit asks the broker again."""
        capped = [site for site, why in list(self._reasons.items()) if why is SkipReason.CAPPED]
        if capped:
            self._forget_fast_calls()
        for site in capped:
            self._reasons.pop(site, None)

    def count_hit(self, site: Site, why: SkipReason, frame: FrameType | None) -> None:
        """Count a skipped hit. Later hits of the call that `frame` is making take `boot.set_trace`'s fast path."""
        self._hits[site, why] += 1
        if frame is not None and frame.f_lasti not in skipped_calls.get(id(frame.f_code), ()):
            if len(self._fast) >= _MOST_FAST_CALLS:
                self._forget_fast_calls()
            hits_by_offset = skipped_calls.setdefault(id(frame.f_code), {})
            hits_by_offset[frame.f_lasti] = 0
            self._fast.append(_FastCall(frame.f_code, frame.f_lasti, hits_by_offset, site, why))

    def report(self) -> list[Skip]:
        totals = Counter({**dict.fromkeys(list(self._reasons.items()), 0), **self._hits})
        for call in list(self._fast):
            totals[call.site, call.why] += call.hits_by_offset[call.offset]
        return [Skip(*site, why, total) for (site, why), total in totals.items()]

    def after_fork(self, childs_skips: Skips) -> None:
        """A forked child keeps the mutes, but counts its own hits."""
        skipped_calls.clear()
        childs_skips._reasons.update(self._reasons)
        childs_skips.lift_caps()

    def _forget_fast_calls(self) -> None:
        skipped_calls.clear()
        while self._fast:
            call = self._fast.pop()
            self._hits[call.site, call.why] += call.hits_by_offset[call.offset]


skips = PerProcess(Skips, Skips.after_fork)


@atexit.register
def _sum_up() -> None:
    for skip in skips.value.report():
        if skip.hits:
            guard.say(f"passed the breakpoint at {place(skip.file, skip.line)} {count(skip.hits, 'time')} ({skip.why})")
