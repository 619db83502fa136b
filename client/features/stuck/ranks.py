"""Verdicts on ranks that wait for each other: one that is stuck, and one that is only slow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ....common.formats import format_duration, format_ranks, parse_ranks
from ....protocol import node_agent
from ....protocol.collective import Collective
from ....protocol.features.stuck import collectives
from ....protocol.features.stuck.collectives import DEFAULT_GROUP, ranks_that
from ...core.processes.coverage import Coverage
from . import seen
from .seen import Seen
from .verdict import Diagnosis, sentences_on

_SAME_WORLD = ("slurm.step_id", "tune.trial_id", node_agent.MEETING)
_PAIRWISE = ("send", "recv", "send_object_list", "recv_object_list")
_WAITS_MUCH, _WAITS_LITTLE = 0.6, 0.25  # Of the time, in collectives.
World = dict[int, Seen]  # The ranks that meet each other.


def stuck(processes: list[Seen], coverage: Coverage) -> Diagnosis | None:
    for world in _worlds(processes):
        waits = _waits(world)
        if not waits:
            continue
        lines = {rank: seen.line_of(main.places[0]) for rank in waits if (main := world[rank].main) and not main.ran}
        collective_wait = collectives.explain(waits, lines)
        late = [world[rank] for rank in sorted(collective_wait.absent) if rank in world]
        sentences = collective_wait.sentences
        if late:
            sentences.append(f"{ranks_that(collective_wait.absent & world.keys(), 'has', 'have')} not arrived.")
            late += [
                child for child in _children_of(late, processes) if not child.moves and not _is_waiting_for_work(child)
            ]
            sentences += sentences_on(late)
        gone = collective_wait.absent - world.keys()
        if dead := gone - coverage.out_of_reach(gone, [process.entry for process in world.values()]):
            sentences.append(f"{ranks_that(dead, 'has', 'have')} died, or never started.")
        odd = [world[rank] for rank in sorted(collective_wait.odd)]
        if all(call.op in _PAIRWISE for found in waits.values() for call in found):
            odd = [world[rank] for rank in waits]
            sentences += [
                "No rank has made the matching call.",
                *sentences_on([world[rank] for rank in world if rank not in waits]),
            ]
        elif not (odd or collective_wait.absent):
            odd = _on_other_lines(world, lines)
            sentences.append("Every rank has arrived, and the call does not end.")
        if not all(world[rank].sample.from_inside for rank in waits):
            sentences.append(
                "This was read from outside. A rank that can be woken shows groups, counts and shapes too."
            )
        calls = [call for found in waits.values() for call in found]
        usual = max(call.usual_gap for call in calls)
        if late and not (odd or gone) and 0 < max(call.waited for call in calls) <= 1.5 * usual:
            sentences.append(f"Waits of {format_duration(usual)} have ended several times before.")
            return Diagnosis("straggler", "is held up by a slow rank.", sentences, late)
        return Diagnosis("collective", "is stuck in a collective.", sentences, odd + late)
    return _stuck_without_ranks(processes)


def _stuck_without_ranks(processes: list[Seen]) -> Diagnosis | None:
    """The verdict where ranks are unknown. One given only to `init_process_group` cannot be read from outside."""
    waiting = [process for process in processes if process.main and not process.main.ran and _share_waiting(process)]
    if not waiting:
        return None
    names, inside = {process.entry.name for process in waiting}, set(waiting)
    alike = [process for process in processes if process.entry.name in names and process not in inside]
    others = [process for process in alike if not _is_waiting_for_work(process)]
    sentences = [*sentences_on(waiting), *sentences_on(others), "Their ranks could not be told from outside."]
    return Diagnosis("collective", "is stuck in a collective.", sentences, others)


def slow(processes: list[Seen]) -> Diagnosis | None:
    for world in _worlds(processes):
        shares = {rank: _share_waiting(process) for rank, process in world.items() if process.main is not None}
        waiting = [rank for rank, share in shares.items() if share >= _WAITS_MUCH]
        late = [world[rank] for rank, share in sorted(shares.items()) if share <= _WAITS_LITTLE]
        if late and len(waiting) >= max(len(late), len(shares) / 2):
            average = sum(shares[rank] for rank in waiting) / len(waiting)
            who = ranks_that(waiting, "spends", "spend")
            sentences = [f"Collectives do end, but {who.lower()} {average:.0%} of the time waiting in them."]
            return Diagnosis("straggler", "is held up by a slow rank.", sentences + sentences_on(late), late)
    return None


def out_of_reach(processes: list[Seen], coverage: Coverage) -> list[str]:
    """A sentence for each world of which some ranks may be on hosts that were not seen."""
    sentences = []
    for world in _worlds(processes):
        peers = [process.entry for process in world.values()]
        groups = {call.members for process in world.values() for call in process.sample.collectives if call.members}
        wanted = {rank for members in groups for span in parse_ranks(members) for rank in span}
        wanted.update(range(max(peer.world or 0 for peer in peers)))
        if missing := coverage.out_of_reach(wanted, peers):
            sentences.append(f"Only {coverage.describe(missing, len(wanted | world.keys()), peers)}.")
    return sentences


def _worlds(processes: list[Seen]) -> Iterator[World]:
    alike: dict[tuple[str, ...], dict[int, list[Seen]]] = {}
    for process in processes:
        if process.entry.rank is not None and not process.role:
            key = (process.entry.job, *(process.entry.labels.get(label, "") for label in _SAME_WORLD))
            alike.setdefault(key, {}).setdefault(process.entry.rank, []).append(process)
    for by_rank in alike.values():
        # Where no node agent has told a rank from its children, the rank is the one that takes part in collectives.
        sure = {rank: list(filter(_takes_part, found)) or found[:1] for rank, found in by_rank.items()}
        if all(len(found) == 1 for found in sure.values()):
            yield {rank: found[0] for rank, found in sure.items()}


def _takes_part(process: Seen) -> bool:
    return bool(process.sample.collectives or _share_waiting(process))


def _share_waiting(process: Seen) -> float:
    return sum(spot.share for spot in process.main.places if seen.collective_at(spot)) if process.main else 0.0


def _waits(world: World) -> dict[int, list[Collective]]:
    """Each rank's waits, from the flight recorders; or from the stacks of all, if any wait shows only in a stack."""
    recorded, ops = {}, {}
    for rank, process in world.items():
        calls, main = process.sample.collectives, process.main
        found = [call for call in calls if not call.is_done and not _computes_beside(call, process)]
        if found and not any(call.has_moved for call in calls):
            recorded[rank], ops[rank] = found, found[0].op
        if main is not None and not main.ran and (op := seen.collective_at(main.places[0])):
            ops[rank] = op
    if ops.keys() == recorded.keys():
        return recorded
    members = format_ranks(range(max(max(world) + 1, *(process.entry.world or 0 for process in world.values()))))
    # A stack does not say who the other rank of a send or a recv is.
    return {rank: [Collective(DEFAULT_GROUP, "" if op in _PAIRWISE else members, op=op)] for rank, op in ops.items()}


def _computes_beside(call: Collective, process: Seen) -> bool:
    """Whether the process computes while the call is pending, so that the call is an asynchronous one.

    Only on a GPU does a thread spin while it waits, and that on one line.
    """
    main = process.main
    return main is not None and main.busy and (call.back_end == "gloo" or len(set(map(seen.line_of, main.places))) > 1)


def _on_other_lines(world: World, lines: dict[int, str]) -> list[Seen]:
    usual = Counter(lines.values()).most_common(1)[0][0] if lines else ""
    return [world[rank] for rank, line in sorted(lines.items()) if line != usual]


def _children_of(ranks: list[Seen], processes: list[Seen]) -> list[Seen]:
    places = {(process.entry.job, process.entry.rank) for process in ranks}
    return [
        process
        for process in processes
        if process.role == node_agent.CHILD and (process.entry.job, process.entry.rank) in places
    ]


def _is_waiting_for_work(process: Seen) -> bool:
    return process.main is None or process.is_idle or seen.waits_for_its_own(process.main)
