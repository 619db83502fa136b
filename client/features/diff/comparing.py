"""Compares the ranks: by one digest each, then the tensors of those that differ, and last by how much."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Callable, NamedTuple

from ....common.errors import RaydbgError
from ....common.formats import count
from ....common.shards import UNKNOWN_SHARD
from ....protocol.features.diff import Leaf, Summary, TrainingStep
from ....protocol.ls_entry import Entry
from ...core.formatting import answers
from ...core.processes.process_list import ProcessList
from . import sizing
from .asking import Asker
from .comparison import Comparison, Difference

_MOST_LISTINGS = 32
_MOST_MEASURED, _MOST_PAIRS = 10, 3
_MOST_NAMED = 6


class _Alike(NamedTuple):
    """Ranks that hold the same. Of what is sharded they may hold different parts, unless `shards` names one."""

    members: list[Entry]
    shards: str


class _Variant(NamedTuple):
    leaf: Leaf | None  # None if these ranks lack it.
    members: list[Entry]


def compare(process_list: ProcessList, entries: list[Entry], expression: str) -> Comparison:
    if len(entries) < 2:
        raise RaydbgError(f"only one process matches {process_list.selector.text!r}, and `diff` needs two; try: all")
    asker = Asker(process_list, expression)
    summaries, token = asker.summaries(entries)
    heard = _in_order(entry for _, members in summaries.given for entry in members)
    if len(heard) < 2:
        raise RaydbgError(f"fewer than two processes gave a value:\n{answers.render(summaries.failures).rstrip()}")
    result = Comparison(expression, heard, answers.RankLabels(entries))
    wholes, sharded = _sort(summaries.given)
    asked = [*wholes, *(group for rivals in sharded for group in rivals)]
    representatives = {group.members[0].id: group.members[0] for group in asked}
    listings = asker.listings(token, list(representatives.values())[:_MOST_LISTINGS])
    leaves = {
        entry.id: {leaf.name: leaf for leaf in listing.leaves}
        for listing, members in listings.given
        for entry in members
    }
    if wholes[0].members[0].id not in leaves:
        raise RaydbgError(f"the tensors could not be listed:\n{answers.render(listings.failures).rstrip()}")
    found = [difference for rivals in [wholes, *sharded] for difference in _differences(rivals, leaves)]
    result.differences = _measured(asker, found)
    _count_the_rest(result, leaves[wholes[0].members[0].id], summaries.given)
    result.notes += _notes_on_steps([(summary.training_step, members) for summary, members in summaries.given], result)
    if unlisted := [entry for group in asked if group.members[0].id not in leaves for entry in group.members]:
        result.notes.append(
            f"Not itemised: {result.rank_labels(unlisted)}, which differ too. Choose fewer ranks to see how."
        )
    result.left_out = summaries.failures + listings.failures
    return result


def _sort(given: list[tuple[Summary, list[Entry]]]) -> tuple[list[_Alike], list[list[_Alike]]]:
    """Group the ranks by all that is not sharded; and again for each set of shards on which its holders disagree."""
    by_whole: dict[str, list[Entry]] = {}
    by_shards: dict[str, dict[str, list[Entry]]] = {}
    for summary, members in given:
        by_whole.setdefault(summary.whole, []).extend(members)
        for key, digest in summary.shards.items():
            by_shards.setdefault(key, {}).setdefault(digest, []).extend(members)

    def ranked(groups: Iterable[list[Entry]], shards: str) -> list[_Alike]:
        return sorted((_Alike(_in_order(members), shards) for members in groups), key=_most_and_lowest)

    return ranked(by_whole.values(), ""), [
        ranked(by_digest.values(), key) for key, by_digest in by_shards.items() if len(by_digest) > 1
    ]


def _differences(rivals: list[_Alike], leaves: dict[str, dict[str, Leaf]]) -> Iterable[tuple[_Variant, _Variant, str]]:
    """For each tensor: what most ranks have, and each other variant."""
    listed = [(leaves[group.members[0].id], group.members) for group in rivals if group.members[0].id in leaves]
    for name in dict.fromkeys(name for known, _ in listed for name in known):
        held = [(known.get(name), members) for known, members in listed]
        shard = next(leaf.shard for leaf, _ in held if leaf)
        if shard == UNKNOWN_SHARD or shard != rivals[0].shards.rpartition("|")[0]:
            continue
        variants: dict[object, _Variant] = {}
        for leaf, members in held:
            if not (leaf and leaf.why_unread and leaf.kind):
                variants.setdefault(leaf and (leaf.kind, leaf.digest), _Variant(leaf, [])).members.extend(members)
        ranked = sorted(
            (_Variant(variant.leaf, _in_order(variant.members)) for variant in variants.values()), key=_most_and_lowest
        )
        yield from ((ranked[0], odd, name) for odd in ranked[1:])


def _measured(asker: Asker, found: list[tuple[_Variant, _Variant, str]]) -> list[Difference]:
    """The differences, of which only the first few are measured, since each pair of ranks takes a few more rounds."""
    pairs: dict[tuple[str, str], tuple[Entry, Entry, list[Leaf]]] = {}
    for usual, odd, _ in found[:_MOST_MEASURED]:
        if usual.leaf and odd.leaf and usual.leaf.kind == odd.leaf.kind and odd.leaf.size > 1:
            ours, theirs = usual.members[0], odd.members[0]
            pairs.setdefault((ours.id, theirs.id), (ours, theirs, []))[2].append(odd.leaf)
    sizes = {
        key: sizing.measure(asker, leaves, ours, theirs)
        for key, (ours, theirs, leaves) in list(pairs.items())[:_MOST_PAIRS]
    }
    return [
        Difference(name, *odd, *usual, sizes.get((usual.members[0].id, odd.members[0].id), {}).get(name))
        for usual, odd, name in found
    ]


def _count_the_rest(result: Comparison, leaves: dict[str, Leaf], given: list[tuple[Summary, list[Entry]]]) -> None:
    holders = Counter(key for summary, members in given for key in summary.shards for _ in members)
    # By the digest of their names: tensors of which some shard has only one holder.
    unreplicated = {key.rpartition("|")[2] for key, number in holders.items() if number == 1}
    unreplicated_shards = {key.rpartition("|")[0] for key in holders if key.rpartition("|")[2] in unreplicated}
    differing = {difference.name for difference in result.differences}
    rest = [leaf for leaf in leaves.values() if leaf.name not in differing]
    is_alone = {leaf.name for leaf in rest if leaf.shard == UNKNOWN_SHARD or leaf.shard in unreplicated_shards}
    result.sharded = len(is_alone)
    unread: dict[str, list[str]] = {}
    for leaf in rest:
        if leaf.why_unread and leaf.name not in is_alone:
            unread.setdefault(leaf.why_unread, []).append(leaf.name)
    result.equal = len(rest) - len(is_alone) - sum(map(len, unread.values()))
    result.notes += [
        f"Not compared: {count(len(names), 'value')}, such as {names[0]} ({why})." for why, names in unread.items()
    ]


def _notes_on_steps(training_steps: list[tuple[TrainingStep, list[Entry]]], result: Comparison) -> list[str]:
    def listing(label: Callable[[TrainingStep], str]) -> str:
        groups: dict[str, list[Entry]] = {}
        for training_step, members in training_steps:
            groups.setdefault(label(training_step) or "unknown", []).extend(members)
        ranked = sorted(groups.items(), key=lambda item: -len(item[1]))
        parts = [f"{text} on {result.rank_labels(members)}" for text, members in ranked[:_MOST_NAMED]]
        if len(ranked) > len(parts):
            parts.append("...")
        return "; ".join(parts) if len(groups) > 1 else ""

    notes = []
    if places := listing(lambda training_step: training_step.place):
        notes.append(f"The ranks were at different lines: {places}.")
    if steps := listing(lambda training_step: training_step.step):
        notes.append(f"The ranks were at different steps: {steps}.")
    elif result.differences and (updates := listing(lambda training_step: count(training_step.updates, "time"))):
        notes.append(f"The tensors had been changed in place unequally often, as at different steps: {updates}.")
    torn = [entry for training_step, members in training_steps if training_step.is_torn for entry in members]
    if result.differences and torn:
        notes.append(
            f"The tensors of {result.rank_labels(torn)} changed while they were read. Pause the ranks to be sure."
        )
    return notes


def _in_order(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (entry.rank is None, entry.rank, entry.pid))


def _most_and_lowest(group: _Alike | _Variant) -> tuple[int, int, int]:
    return -len(group.members), group.members[0].rank or 0, group.members[0].pid
