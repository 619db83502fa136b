"""Verdicts on ranks that wait for each other: one that is stuck, and one that is only slow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ....common.formats import format_duration, format_ranks
from ....protocol import node_agent
from ....protocol.collective import Collective
from ....protocol.features.stuck import collectives
from ....protocol.features.stuck.collectives import DEFAULT_GROUP, ranks_that
from . import seen
from .seen import Seen
from .verdict import Diagnosis, sentences_on

_SAME_WORLD = ("slurm.step_id", "tune.trial_id", node_agent.MEETING)
_PAIRWISE = ("send", "recv", "send_object_list", "recv_object_list")
_WAITS_MUCH, _WAITS_LITTLE = 0.6, 0.25  # Of the time, in collectives.
World = dict[int, Seen]  # The ranks that meet each other.


def stuck(processes: list[Seen], *, all_nodes_answered: bool) -> Diagnosis | None:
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
                each for each in _children_of(late, processes) if not each.moves and not _is_waiting_for_work(each)
            ]
            sentences += sentences_on(late)
        if gone := collective_wait.absent - world.keys():
            how = "died, or never started" if all_nodes_answered else "no process on the nodes that answered"
            sentences.append(f"{ranks_that(gone, 'has', 'have')} {how}.")
        odd = [world[rank] for rank in sorted(collective_wait.odd)]
        if all(each.op in _PAIRWISE for found in waits.values() for each in found):
            odd = [world[rank] for rank in waits]
            sentences += [
                "No rank has made the matching call.",
                *sentences_on([world[it] for it in world if it not in waits]),
            ]
        elif not (odd or collective_wait.absent):
            odd = _on_other_lines(world, lines)
            sentences.append("Every rank has arrived, and the call does not end.")
        if not all(world[rank].sample.from_inside for rank in waits):
            sentences.append(
                "This was read from outside. A rank that can be woken shows groups, counts and shapes too."
            )
        calls = [each for found in waits.values() for each in found]
        usual = max(each.usual_gap for each in calls)
        if late and not (odd or gone) and 0 < max(each.waited for each in calls) <= 1.5 * usual:
            sentences.append(f"Waits of {format_duration(usual)} have ended several times before.")
            return Diagnosis("straggler", "is held up by a slow rank.", sentences, late)
        return Diagnosis("collective", "is stuck in a collective.", sentences, odd + late)
    return _stuck_without_ranks(processes)


def _stuck_without_ranks(processes: list[Seen]) -> Diagnosis | None:
    """A rank that was given only to `init_process_group` cannot be read from outside."""
    waiting = [each for each in processes if each.main and not each.main.ran and _share_waiting(each)]
    if not waiting:
        return None
    names, inside = {each.entry.name for each in waiting}, set(waiting)
    alike = [each for each in processes if each.entry.name in names and each not in inside]
    others = [each for each in alike if not _is_waiting_for_work(each)]
    sentences = [*sentences_on(waiting), *sentences_on(others), "Their ranks could not be told from outside."]
    return Diagnosis("collective", "is stuck in a collective.", sentences, others)


def slow(processes: list[Seen]) -> Diagnosis | None:
    for world in _worlds(processes):
        shares = {rank: _share_waiting(each) for rank, each in world.items() if each.main is not None}
        waiting = [rank for rank, share in shares.items() if share >= _WAITS_MUCH]
        late = [world[rank] for rank, share in sorted(shares.items()) if share <= _WAITS_LITTLE]
        if late and len(waiting) >= max(len(late), len(shares) / 2):
            average = sum(shares[rank] for rank in waiting) / len(waiting)
            who = ranks_that(waiting, "spends", "spend")
            sentences = [f"Collectives do end, but {who.lower()} {average:.0%} of the time waiting in them."]
            return Diagnosis("straggler", "is held up by a slow rank.", sentences + sentences_on(late), late)
    return None


def _worlds(processes: list[Seen]) -> Iterator[World]:
    alike: dict[tuple[str, ...], dict[int, list[Seen]]] = {}
    for each in processes:
        if each.entry.rank is not None and not each.role:
            key = (each.entry.job, *(each.entry.labels.get(label, "") for label in _SAME_WORLD))
            alike.setdefault(key, {}).setdefault(each.entry.rank, []).append(each)
    for claims in alike.values():
        # Where no scout has told a rank from its children, the rank is the one that takes part in collectives.
        sure = {rank: list(filter(_takes_part, found)) or found[:1] for rank, found in claims.items()}
        if all(len(found) == 1 for found in sure.values()):
            yield {rank: found[0] for rank, found in sure.items()}


def _takes_part(process: Seen) -> bool:
    return bool(process.sample.collectives or _share_waiting(process))


def _share_waiting(process: Seen) -> float:
    return sum(each.share for each in process.main.places if seen.collective_at(each)) if process.main else 0.0


def _waits(world: World) -> dict[int, list[Collective]]:
    """From the flight recorders. If any rank's wait shows only in its stack, from the stacks of all."""
    recorded, ops = {}, {}
    for rank, process in world.items():
        calls, main = process.sample.collectives, process.main
        found = [each for each in calls if not each.is_done and not _computes_beside(each, process)]
        if found and not any(each.has_moved for each in calls):
            recorded[rank], ops[rank] = found, found[0].op
        if main is not None and not main.ran and (op := seen.collective_at(main.places[0])):
            ops[rank] = op
    if ops.keys() == recorded.keys():
        return recorded
    members = format_ranks(range(max(max(world) + 1, *(each.entry.world or 0 for each in world.values()))))
    # A stack does not say who the other rank of a send or a recv is.
    return {rank: [Collective(DEFAULT_GROUP, "" if op in _PAIRWISE else members, op=op)] for rank, op in ops.items()}


def _computes_beside(call: Collective, process: Seen) -> bool:
    """The call is then an asynchronous one. Only on a GPU does a thread spin while it waits, and that on one line."""
    main = process.main
    return main is not None and main.busy and (call.back_end == "gloo" or len(set(map(seen.line_of, main.places))) > 1)


def _on_other_lines(world: World, lines: dict[int, str]) -> list[Seen]:
    usual = Counter(lines.values()).most_common(1)[0][0] if lines else ""
    return [world[rank] for rank, line in sorted(lines.items()) if line != usual]


def _children_of(ranks: list[Seen], processes: list[Seen]) -> list[Seen]:
    places = {(each.entry.job, each.entry.rank) for each in ranks}
    return [each for each in processes if each.role == node_agent.CHILD and (each.entry.job, each.entry.rank) in places]


def _is_waiting_for_work(process: Seen) -> bool:
    return process.main is None or process.is_idle or seen.waits_for_its_own(process.main)
