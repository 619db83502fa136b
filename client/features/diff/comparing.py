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
from ....protocol.messages import Group
from ...core.formatting import answers
from ...core.processes.process_list import ProcessList
from . import sizing
from .asking import Asker
from .comparison import Comparison, Difference

_MOST_LISTINGS = 32
_MOST_MEASURED, _MOST_PAIRS = 10, 3
_MOST_NAMED = 6
_Listings = dict[str, dict[str, Leaf]]  # By the id of the entry that gave the listing, and then by name.


class _Alike(NamedTuple):
    """Ranks that hold the same. Of what is sharded they may hold different parts, unless `shards` names one."""

    members: list[Entry]
    shards: str


class _Variant(NamedTuple):
    leaf: Leaf | None  # None if these ranks lack it.
    members: list[Entry]


class _Unread(NamedTuple):
    """The ranks that could not read one part, for one reason."""

    members: list[Entry]
    listed: list[Entry]  # The members that gave that reason. A summary does not hold the others' reasons.


def compare(process_list: ProcessList, entries: list[Entry], expression: str) -> Comparison:
    if len(entries) < 2:
        raise RaydbgError(f"only one process matches {process_list.selector.text!r}, and `diff` needs two; try: all")
    asker = Asker(process_list, expression)
    summaries, token = asker.summaries(entries)
    heard = _in_order(entry for _, members in summaries.given for entry in members)
    if len(heard) < 2:
        raise RaydbgError(f"fewer than two processes gave a value:\n{answers.render(summaries.failures).rstrip()}")
    wholes, by_shard = _sort(summaries.given)
    disputed = [rivals for rivals in by_shard if len(rivals) > 1]
    differing = [*wholes, *(group for rivals in disputed for group in rivals)]
    # Holders of a shard also agree when none of them could read it, which only a listing shows.
    agreeing = [rivals[0] for rivals in by_shard if len(rivals) == 1 and len(rivals[0].members) > 1]
    leaves, failures = _list_leaves(asker, token, differing, agreeing)
    if wholes[0].members[0].id not in leaves:
        raise RaydbgError(f"the tensors could not be listed:\n{answers.render(failures).rstrip()}")

    not_itemised = _unlisted(differing, leaves)
    unlisted = _unlisted(differing + agreeing, leaves)
    compared = [entry for entry in heard if entry.id not in unlisted]
    result = Comparison(expression, compared, answers.RankLabels(entries), unlisted=list(unlisted.values()))
    found = [difference for rivals in [wholes, *disputed] for difference in _differences(rivals, leaves)]
    result.differences = _measured(asker, found)
    unread = _unread(differing + agreeing, leaves, result.differences)
    result.unread = list(unread)
    _count_the_rest(result, leaves[wholes[0].members[0].id], summaries.given)

    result.notes += _notes_on_unread(unread, len(heard), result.rank_labels)
    result.notes += _notes_on_steps([(summary.training_step, members) for summary, members in summaries.given], result)
    if not_itemised:
        who = result.rank_labels(not_itemised.values())
        result.notes.append(f"Not itemised: {who}, which differ too. Choose fewer ranks to see how.")
    if unchecked := [entry for entry in result.unlisted if entry.id not in not_itemised]:
        result.notes.append(f"Not compared: {result.rank_labels(unchecked)}, whose shards could not be listed.")
    result.left_out = summaries.failures + failures
    return result


def _sort(given: list[tuple[Summary, list[Entry]]]) -> tuple[list[_Alike], list[list[_Alike]]]:
    """Group the ranks by all that is not sharded; and, for each set of shards, group its holders by that."""
    by_whole: dict[str, list[Entry]] = {}
    by_shards: dict[str, dict[str, list[Entry]]] = {}
    for summary, members in given:
        by_whole.setdefault(summary.whole, []).extend(members)
        for key, digest in summary.shards.items():
            by_shards.setdefault(key, {}).setdefault(digest, []).extend(members)

    def ranked(groups: Iterable[list[Entry]], shards: str) -> list[_Alike]:
        return sorted((_Alike(_in_order(members), shards) for members in groups), key=_most_and_lowest)

    wholes = ranked(by_whole.values(), "")
    return wholes, [ranked(by_digest.values(), key) for key, by_digest in by_shards.items()]


def _list_leaves(
    asker: Asker, token: str, differing: list[_Alike], agreeing: list[_Alike]
) -> tuple[_Listings, list[Group]]:
    """Ask each group's first member for its listing, and give the failures too. Of `differing`, only some are asked."""
    asked = {group.members[0].id: group.members[0] for group in differing}
    asked = dict(list(asked.items())[:_MOST_LISTINGS])
    asked.update({group.members[0].id: group.members[0] for group in agreeing})
    representatives = list(asked.values())
    leaves: _Listings = {}
    failures = []
    for start in range(0, len(representatives), _MOST_LISTINGS):
        listings = asker.listings(token, representatives[start : start + _MOST_LISTINGS])
        failures += listings.failures
        for listing, members in listings.given:
            for entry in members:
                leaves[entry.id] = {leaf.name: leaf for leaf in listing.leaves}
    return leaves, failures


def _unlisted(groups: list[_Alike], leaves: _Listings) -> dict[str, Entry]:
    """The members of the groups that have no listing, by id."""
    return {entry.id: entry for group in groups if group.members[0].id not in leaves for entry in group.members}


def _differences(rivals: list[_Alike], leaves: _Listings) -> Iterable[tuple[_Variant, _Variant, str]]:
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


def _unread(groups: list[_Alike], leaves: _Listings, differences: list[Difference]) -> dict[str, dict[str, _Unread]]:
    """The parts that some ranks could not read: by name, and then by the reason."""
    differing = {difference.name for difference in differences}
    unread: dict[str, dict[str, _Unread]] = {}
    for group in groups:
        first = group.members[0]
        for leaf in leaves.get(first.id, {}).values():
            if not leaf.why_unread or leaf.shard != group.shards.rpartition("|")[0]:
                continue
            if leaf.kind or leaf.name not in differing:  # What is no tensor, where others have one, is a difference.
                ranks = unread.setdefault(leaf.name, {}).setdefault(leaf.why_unread, _Unread([], []))
                ranks.members.extend(group.members)
                ranks.listed.append(first)
    return unread


def _count_the_rest(result: Comparison, leaves: dict[str, Leaf], given: list[tuple[Summary, list[Entry]]]) -> None:
    """Count the parts that do not differ: those that no other rank holds, and those that are equal."""
    compared = {entry.id for entry in result.entries}
    holders = Counter(
        key for summary, members in given for entry in members if entry.id in compared for key in summary.shards
    )
    # By the digest of their names: tensors of which some shard has only one holder.
    unreplicated = {key.rpartition("|")[2] for key, number in holders.items() if number == 1}
    shard_keys = [key for summary, _ in given for key in summary.shards]
    unreplicated_shards = {key.rpartition("|")[0] for key in shard_keys if key.rpartition("|")[2] in unreplicated}
    differing = {difference.name for difference in result.differences}
    rest = {name: leaf for name, leaf in leaves.items() if name not in differing}
    sharded = {name for name, leaf in rest.items() if leaf.shard == UNKNOWN_SHARD or leaf.shard in unreplicated_shards}
    result.sharded = len(sharded)
    if len(compared) > 1:
        result.equal = len(rest.keys() - sharded - set(result.unread))


def _notes_on_unread(unread: dict[str, dict[str, _Unread]], everyone: int, labels: answers.RankLabels) -> list[str]:
    """One note for each reason and set of ranks. `everyone` is the number of ranks that gave a value."""
    names_by_cause: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for name, by_reason in unread.items():
        for why, ranks in by_reason.items():
            ids = tuple(sorted(entry.id for entry in ranks.members))
            names_by_cause.setdefault((why, ids), []).append(name)
    notes = []
    for (why, ids), names in names_by_cause.items():
        if len(ids) == everyone:
            notes.append(f"Not compared: {count(len(names), 'value')}, such as {names[0]} ({why}).")
            continue
        members, listed = unread[names[0]][why]
        parts = ", ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            parts += f" and {len(names) - _MOST_NAMED:,} more"
        whose = f"{labels(listed)}: " if len(listed) < len(members) else ""
        notes.append(f"Not compared: {parts}, which {labels(members)} could not read ({whose}{why}).")
    return notes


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
