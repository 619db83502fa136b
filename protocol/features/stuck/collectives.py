"""Says in words why ranks wait in a collective. `raydbg why` uses it, and so does the watchdog inside a job."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ....common import circles
from ....common.formats import format_duration, format_ranks, name_ranks, parse_ranks
from ...collective import Collective

DEFAULT_GROUP = "0"
# In other collectives, ranks may well give tensors of different shapes.
_NEED_EQUAL_INPUTS: tuple[str, ...] = ("all_reduce", "broadcast", "reduce", "all_gather", "reduce_scatter", "new_group")
_NEED_EQUAL_INPUTS += ("_allgather_base", "_all_gather_base", "_reduce_scatter_base")
_PAIRS_NAMED = 4


class CollectiveWait(NamedTuple):
    causes: list[str]  # Sentences on what is wrong, as far as the calls themselves show it.
    sentences: list[str]  # On who waits where.
    waiting: set[int]
    odd: set[int]  # The ranks that wait in another call than most.
    absent: set[int]  # Members of a group in which others wait, that wait nowhere themselves.


def ranks_that(ranks: Iterable[int], singular: str, plural: str) -> str:
    """The start of a sentence, such as "Rank 2 has" or "Ranks 0-1 have"."""
    text = format_ranks(ranks)
    return f"{name_ranks(text).capitalize()} {singular if text.isdigit() else plural}"


def explain(waits: Mapping[int, list[Collective]], places: Mapping[int, str]) -> CollectiveWait:
    """Say why ranks wait. `waits` has each rank's unfinished collectives, and `places` the line that it is on."""
    by_group: dict[tuple[str, str], dict[int, Collective]] = {}
    pairwise: dict[int, Collective] = {}
    for rank, collectives in waits.items():
        for collective in collectives:
            if collective.sends_to or collective.receives_from:
                pairwise[rank] = collective
            else:
                by_group.setdefault((collective.group, collective.members), {})[rank] = collective
    found = CollectiveWait([], [], {rank for rank in waits if waits[rank]}, set(), set())
    elsewhere: set[int] = set()
    for (_, members), inside in sorted(by_group.items(), key=lambda item: -len(item[1])):
        calls = _by_call(inside)
        found.sentences.extend(_describe(ranks, inside, places) for ranks in calls)
        if len(calls) > 1:
            found.causes.append(_difference([inside[ranks[0]] for ranks in calls]))
            most = calls[0] if len(calls[0]) > len(calls[1]) else []
            found.odd.update(inside.keys() - most)
        member_ranges = parse_ranks(members) if members else []
        missing = {rank for span in member_ranges for rank in span} - inside.keys()
        found.absent.update(missing - found.waiting)
        elsewhere |= missing & found.waiting
    if pairwise:
        _explain_pairs(pairwise, places, found)
    elif elsewhere and not (found.absent or found.odd):
        found.causes.append("Ranks wait in different groups, and each group needs a rank that waits in another.")
        found.odd.update(elsewhere & min(by_group.values(), key=len).keys() or elsewhere)
    return found


def _explain_pairs(calls: dict[int, Collective], places: Mapping[int, str], found: CollectiveWait) -> None:
    """Match each send with its recv. A rank waits for the peers that have not made the matching call."""
    nothing = Collective("", "")
    unmatched = {
        rank: [peer for peer in call.sends_to if rank not in calls.get(peer, nothing).receives_from]
        + [peer for peer in call.receives_from if rank not in calls.get(peer, nothing).sends_to]
        for rank, call in calls.items()
    }
    found.absent.update(peer for peers in unmatched.values() for peer in peers if peer not in found.waiting)
    in_circle = circles.find(unmatched)
    if not (in_circle or found.absent):  # Their peers wait in a collective, which needs them.
        found.odd.update(rank for rank, peers in unmatched.items() if any(peer not in calls for peer in peers))
    found.odd.update(in_circle)
    for rank in sorted(calls, key=lambda rank: (rank not in found.odd, not unmatched[rank], rank))[:_PAIRS_NAMED]:
        call = calls[rank]
        ways = [("send to", call.sends_to), ("receive from", call.receives_from)]
        what = " and to ".join(f"{verb} {name_ranks(format_ranks(peers))}" for verb, peers in ways if peers)
        where = f" at {places[rank]}" if places.get(rank) else ""
        found.sentences.append(f"Rank {rank} waits{where} to {what}.")
    if in_circle:
        who = name_ranks(format_ranks(in_circle)).capitalize()
        found.causes.append(f"{who} wait for each other, and none has made the call that matches the other's.")
    elif found.odd & calls.keys():
        found.causes.append("A send or a recv waits for a rank that is in a collective instead.")


def _by_call(inside: dict[int, Collective]) -> list[list[int]]:
    """The ranks that have made the same call, the largest set first."""
    alike: dict[tuple[int, str, str], list[int]] = {}
    for rank, call in sorted(inside.items()):
        inputs = call.inputs if call.op in _NEED_EQUAL_INPUTS else ""
        alike.setdefault((call.number, call.op, inputs), []).append(rank)
    return sorted(alike.values(), key=len, reverse=True)


def _describe(ranks: list[int], inside: dict[int, Collective], places: Mapping[int, str]) -> str:
    call, waited = inside[ranks[0]], max(inside[rank].waited for rank in ranks)
    who = ranks_that(ranks, "has", "have") if waited else ranks_that(ranks, "waits", "wait")
    how_long = f" waited {format_duration(waited)}" if waited else ""
    inputs = f" of {call.inputs}" if call.inputs else ""
    lines = list(dict.fromkeys(filter(None, (places.get(rank) for rank in ranks))))
    where = f" at {' and '.join(lines[:3])}" if lines else ""
    group = "" if call.group == DEFAULT_GROUP else f" of the group of {name_ranks(call.members)}"
    number = f" (collective {call.number}{group})" if call.number else ""
    return f"{who}{how_long} in {call.op}{inputs}{where}{number}."


def _difference(calls: list[Collective]) -> str:
    if len({call.op for call in calls}) > 1:
        return "These are different collectives, and every rank must make the same calls in the same order."
    if len({call.number for call in calls}) > 1:
        return "They have not made the same number of calls."
    if calls[0].op == "new_group":
        return "They ask for different groups, and every rank must make the same groups in the same order."
    return "It is the same collective, but their tensors differ in shape or type."
