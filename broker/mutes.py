"""Job-wide mutes, and the count of breakpoint hits that processes passed over."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable

from ..common import limits
from ..protocol.ls_entry import Entry, Site
from ..protocol.messages import Rule, Skip, SkipReason
from .registry import Peer


class Mutes:
    def __init__(self) -> None:
        self.rules: dict[Site, Rule] = {}
        # The last counts of processes that have gone. A process that comes back sends its counts again.
        self._departed: dict[str, list[Skip]] = {}

    def apply(self, rule: Rule, peers: Iterable[Peer]) -> None:
        site = (rule.job, rule.file, rule.line)
        if rule.muted:
            self.rules[site] = rule
            return
        self.rules.pop(site, None)
        for skips in (*self._departed.values(), *(peer.skips for peer in peers)):
            skips[:] = [skip for skip in skips if (skip.job, skip.file, skip.line) != site]

    def arrive(self, peer: Peer) -> None:
        self._departed.pop(peer.key or "", None)

    def depart(self, peer: Peer) -> None:
        if peer.key and peer.skips:
            self._departed[peer.key] = peer.skips
        if len(self._departed) > limits.LINKS:
            self._departed = {"": _add_up(self._departed.values())}

    def totals(self, peers: Iterable[Peer], entries: Iterable[Entry]) -> list[Skip]:
        """Add up the skips. A job with no process in sight counts as ended, and only its job-wide mutes are listed."""
        present = [peer.skips for peer in peers if peer.skips]
        if not (present or self.rules or self._departed):
            return []
        alive = {entry.job for entry in entries} | {skip.job for skips in present for skip in skips if not skip.ended}
        rules = [Skip(*site, SkipReason.MUTED) for site in self.rules]
        reports = [
            [skip for skip in skips if skip.job in alive or (skip.job, skip.file, skip.line) in self.rules]
            for skips in (rules, *present, *self._departed.values())
        ]
        return [dataclasses.replace(skip, ended=skip.job not in alive) for skip in _add_up(reports)]


def _add_up(reports: Iterable[list[Skip]]) -> list[Skip]:
    hits: Counter[tuple[str, str, int, SkipReason]] = Counter()
    for skips in reports:
        for skip in skips:
            hits[skip.job, skip.file, skip.line, skip.why] += skip.hits
    return [Skip(*key, total) for key, total in hits.most_common(limits.SKIPS_PER_LINK)]
