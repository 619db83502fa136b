"""Finds where ranks that wait parted ways: groups that they made in another order, or a call that only some made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ....common.formats import count, format_ranks, name_ranks
from ....protocol.collective import CallSite, Collective
from ....protocol.features.stuck.collectives import ranks_that
from .seen import Seen

Explanation = tuple[list[str], set[int]]  # Sentences, and the ranks at fault.
_RECORDS_KEPT = 2000  # By default. Past that, the ranks' counts are of different spans.
_OUT_OF_STEP = "Every later call has paired with the wrong one."


def explain(world: Mapping[int, Seen], waits: Mapping[int, list[Collective]]) -> Explanation | None:
    return _groups_in_another_order(world) or _group_skipped(waits) or _earlier_call(waits)


def _groups_in_another_order(world: Mapping[int, Seen]) -> Explanation | None:
    """torch names a group by how many were made before it. So one name must mean the same ranks to all its members."""
    by_name: dict[str, dict[str, set[int]]] = {}
    for rank, process in world.items():
        for call in process.sample.collectives:
            if call.members and call.group.isdecimal():
                by_name.setdefault(call.group, {}).setdefault(call.members, set()).add(rank)
    for name, meanings in by_name.items():
        if len(meanings) > 1:
            (usual, most), (other, fewest) = sorted(meanings.items(), key=lambda item: -len(item[1]))[:2]
            odd = fewest if len(fewest) < len(most) else _odd_in_every_group(by_name) or fewest | most
            text = (
                f"{ranks_that(odd, 'has', 'have')} made groups in a different order, or skipped one: "
                f"group {name} is {name_ranks(other)} to {_name(fewest)}, and {name_ranks(usual)} to {_name(most)}."
            )
            return [text], odd
    return None


def _odd_in_every_group(by_name: dict[str, dict[str, set[int]]]) -> set[int]:
    """The ranks that take part in every disagreement, if there are several and only some do."""
    involved = [set().union(*meanings.values()) for meanings in by_name.values() if len(meanings) > 1]
    return set.intersection(*involved) if len(involved) > 1 else set()


def _group_skipped(waits: Mapping[int, list[Collective]]) -> Explanation | None:
    """Ranks that are making the same group never meet if they have made different numbers of groups before it."""
    by_members: dict[str, dict[int, int]] = {}
    for rank, calls in waits.items():
        for call in calls:
            if call.groups_made:
                by_members.setdefault(call.inputs, {})[rank] = call.groups_made
    for made in by_members.values():
        if behind := {rank for rank in made if made[rank] < max(made.values())}:
            text = (
                f"{ranks_that(behind, 'has', 'have')} made fewer groups than {_name(made.keys() - behind)}. "
                "Every rank must call new_group for every group, even one that it is not in."
            )
            return [text], behind
    return None


def _earlier_call(waits: Mapping[int, list[Collective]]) -> Explanation | None:
    """A call that only some ranks made has paired with the others' next one, so the hang comes only later."""
    by_group: dict[str, dict[int, Collective]] = {}
    for rank, calls in waits.items():
        for call in calls:
            if call.sites:
                by_group.setdefault(call.group, {})[rank] = call
    for calls_by_rank in by_group.values():
        do_differ = len({(call.op, call.inputs, call.sites[-1].place) for call in calls_by_rank.values()}) > 1
        if do_differ and (found := _site_of_only_some(calls_by_rank) or _site_used_unequally(calls_by_rank)):
            return found
    return None


def _by_site(calls: dict[int, Collective]) -> list[dict[int, CallSite]]:
    """For each place and operation, what each rank that has used it says of it."""
    sites: dict[tuple[str, str], dict[int, CallSite]] = {}
    for rank, call in calls.items():
        for site in call.sites:
            sites.setdefault((site.op, site.place), {})[rank] = site
    return list(sites.values())


def _site_of_only_some(calls: dict[int, Collective]) -> Explanation | None:
    partial = [(next(iter(made.values())), set(made)) for made in _by_site(calls) if len(made) < len(calls)]
    # Ranks may well make one collective from different lines. Those calls have the same number and the same name.
    lines_of = Counter((site.op, site.last_number) for site, _ in partial)
    for site, callers in sorted(partial, key=lambda pair: pair[0].last_number):
        if lines_of[site.op, site.last_number] == 1 and all(site.last_number < calls[rank].number for rank in callers):
            rest = calls.keys() - callers
            call = f"{site.op} at {site.place} (collective {site.last_number})"
            if len(callers) <= len(rest):
                return [f"Only {_name(callers)} called {call}. {_OUT_OF_STEP}"], callers
            return [f"{ranks_that(rest, 'has', 'have')} skipped {call}. {_OUT_OF_STEP}"], rest
    return None


def _site_used_unequally(calls: dict[int, Collective]) -> Explanation | None:
    if max(call.number for call in calls.values()) > _RECORDS_KEPT:
        return None
    for made in _by_site(calls):
        by_count: dict[int, set[int]] = {}
        for rank, site in made.items():
            by_count.setdefault(site.count, set()).add(rank)
        if len(by_count) > 1:
            # Of two equal sets, the one with fewer calls has left first.
            (usual, most), (other, fewest) = sorted(by_count.items(), key=lambda item: (-len(item[1]), -item[0]))[:2]
            site = next(iter(made.values()))
            text = (
                f"{ranks_that(fewest, 'has', 'have')} called {site.op} at {site.place} {count(other, 'time')}, and "
                f"{_name(most)} {count(usual, 'time')}, as when ranks have uneven data, or each decides when to stop."
            )
            return [text], fewest
    return None


def _name(ranks: set[int]) -> str:
    return name_ranks(format_ranks(ranks))
