"""Breakpoints that this process passes over, and how often it has done so."""

from __future__ import annotations

import atexit
from collections import Counter
from types import FrameType

from ..protocol.ls_entry import Site, place
from ..protocol.messages import Skip
from ..protocol.spelling import count
from . import boot, guard

_MOST_CODE_OBJECTS = 1000

_reasons: dict[Site, str] = {}
_hits: Counter[tuple[Site, str]] = Counter()
_fast: list[tuple[dict[int, int], int, Site, str]] = []


def reason(site: Site) -> str | None:
    return _reasons.get(site)


def mute(site: Site, why: str) -> None:
    _reasons[site] = why


def unmute(site: Site) -> None:
    forget_fast_paths()
    _reasons.pop(site, None)
    for key in [key for key in _hits if key[0] == site]:
        del _hits[key]


def lift_caps() -> None:
    """A cap holds for a moment only; then the next hit asks the broker again."""
    capped = [site for site, why in list(_reasons.items()) if why == "capped"]
    if capped:
        forget_fast_paths()
    for site in capped:
        _reasons.pop(site, None)


def count_hit(site: Site, why: str, frame: FrameType | None) -> None:
    """Count a hit, and let later ones at this very call take the fast path in `boot.set_trace`."""
    _hits[site, why] += 1
    if frame is not None and frame.f_lasti not in boot.passed.get(id(frame.f_code), ()):
        if len(boot.passed_code) >= _MOST_CODE_OBJECTS:
            forget_fast_paths()
        boot.passed_code.append(frame.f_code)
        hits = boot.passed.setdefault(id(frame.f_code), {})
        hits[frame.f_lasti] = 0
        _fast.append((hits, frame.f_lasti, site, why))


def forget_fast_paths() -> None:
    boot.passed.clear()
    while _fast:
        hits, offset, site, why = _fast.pop()
        _hits[site, why] += hits[offset]
    boot.passed_code.clear()


def report() -> list[Skip]:
    totals = Counter({**dict.fromkeys(list(_reasons.items()), 0), **_hits})
    for hits, offset, site, why in list(_fast):
        totals[site, why] += hits[offset]
    return [Skip(*site, why, total) for (site, why), total in totals.items()]


def after_fork() -> None:
    """The mutes stay; the counts are the parent's."""
    forget_fast_paths()
    lift_caps()
    _hits.clear()


@atexit.register
def _sum_up() -> None:
    for skip in report():
        if skip.hits:
            guard.say(f"passed the breakpoint at {place(skip.file, skip.line)} {count(skip.hits, 'time')} ({skip.why})")
