"""The snapshots that a route leads to: listing them by trigger, choosing one, and bringing it here."""

from __future__ import annotations

import contextlib
import os
import time
from typing import TYPE_CHECKING, Callable

from ....common.errors import BadInput, ErrorCode, RaydbgError, Unreachable
from ....common.formats import count, unwrap
from ....common.text import one_line
from ....protocol import messages as m
from ....protocol.codec import Chunk
from ....protocol.features import snapshots
from ....protocol.features.snapshots import FetchSnapshot, Listed, ListSnapshots, Snapshots
from ....protocol.ls_entry import ID_LENGTH
from ....protocol.selectors import Selector
from ....storage import home, snapshot_folder
from ....storage.atomic import replacing
from ...core.brokers.broker_set import BrokerSet

if TYPE_CHECKING:
    from ...core.routes.pipe import Pipe
    from .contents import Contents

_SAME_TRIGGER_SECONDS = 60.0  # Between one snapshot and the next.
_RECENT_SECONDS = 3 * 86400.0
_COPIES_KEPT = 5
_BAR_WIDTH = 24
# Gets all snapshots and that of the newest failure, and gives the one for the job that has died last.
ChooseLast = Callable[[list[Listed], Listed], Listed]


def by_trigger(brokers: BrokerSet, selector: str | None) -> list[list[Listed]]:
    """The snapshots grouped by trigger. The newest group comes first, and within it the earliest snapshot."""
    wanted = Selector(selector)
    found = _listing(brokers)
    for problem in found.unreadable:
        brokers.on_gap(problem)
    return _narrowed(grouped(found.listed), wanted)


def grouped(listed: list[Listed]) -> list[list[Listed]]:
    groups: list[list[Listed]] = []
    latest: dict[tuple[str, str], list[Listed]] = {}
    for snapshot in sorted(listed, key=lambda snapshot: snapshot.header.happened_at):
        key = snapshot.header.run, snapshot.header.cause
        if key not in latest or not _belongs_to(latest[key], snapshot):
            groups.append([])
            latest[key] = groups[-1]
        latest[key].append(snapshot)
    return groups[::-1]


def mention_recent(brokers: BrokerSet) -> str:
    """A line on recent snapshots, for an empty `ls`. Empty if there are none, or they cannot be listed."""
    with contextlib.suppress(RaydbgError):
        since = time.time() - _RECENT_SECONDS
        listed = [snapshot for snapshot in _listing(brokers).listed if snapshot.header.happened_at > since]
        if listed:
            first = _newest_failure(grouped(listed))[0]
            ago = first.header.ago(time.time())
            what = f"{first.entry.name} at {first.entry.where}, {ago}: raydbg open {first.entry.id}"
            return one_line(f"`raydbg snapshots` lists {count(len(listed), 'recent snapshot')}, such as {what}")
    return ""


def names_one(brokers: BrokerSet, which: str) -> bool:
    """Whether this is a snapshot's file, or its whole id."""
    if which.endswith(snapshots.SUFFIX) or (os.path.isfile(which) and not which.endswith(".py")):
        return True
    return len(which) == ID_LENGTH and any(listed.entry.id == which for listed in _listing(brokers).listed)


def load(brokers: BrokerSet, which: str | None, choose_last: ChooseLast) -> Contents:
    from .contents import Contents

    if which is not None:
        which = which if os.path.exists(which) else unwrap(which)
        is_path = which.endswith(snapshots.SUFFIX) or ("/" in which and not {"=", ":"} & set(which))
        local_path = os.path.expanduser(which)
        if os.path.isfile(local_path) and not which.endswith(".py"):
            return Contents(local_path)
        if is_path and not which.endswith(".py"):
            return Contents(_fetch(brokers, which), which) if brokers.route.is_pipe else Contents(local_path)
    chosen, group = _choose(brokers, which, choose_last)
    contents = Contents(_copy_of(brokers, chosen), chosen.path)
    contents.others = [snapshot for snapshot in group if snapshot is not chosen]
    return contents


def _listing(brokers: BrokerSet) -> Snapshots:
    if not brokers.route.is_pipe:
        return snapshot_folder.listing()
    answers, problems = brokers.ask_far_ends(ListSnapshots(), Snapshots)
    # Pods may share a volume.
    by_id = {(one.entry.id, one.header.happened_at): one for found in answers for one in found.listed}
    unreadable = [f"the snapshots of a pod or host: {problem}" for problem in problems]
    unreadable += [reason for found in answers for reason in found.unreadable]
    return Snapshots(list(by_id.values()), list(dict.fromkeys(unreadable)))


def _belongs_to(group: list[Listed], later: Listed) -> bool:
    is_again = any(earlier.entry.process == later.entry.process for earlier in group)
    is_soon = later.header.happened_at - group[-1].header.happened_at < _SAME_TRIGGER_SECONDS
    return is_soon and not is_again and later.header.run_began_at <= group[0].header.happened_at


def _narrowed(groups: list[list[Listed]], wanted: Selector) -> list[list[Listed]]:
    chosen = wanted.choose(snapshot.entry for group in groups for snapshot in group)
    if wanted.is_ambiguous(chosen) and len({entry.id for entry in chosen}) > 1:
        raise BadInput(f"{len(chosen)} snapshots have an id that starts with {wanted.text!r}; type more of it")
    ids = {entry.id for entry in chosen}
    narrowed = [[snapshot for snapshot in group if snapshot.entry.id in ids] for group in groups]
    return [group for group in narrowed if group]


def _newest_failure(groups: list[list[Listed]]) -> list[Listed]:
    return next((group for group in groups if group[0].header.is_failure), groups[0])


def _choose(brokers: BrokerSet, which: str | None, choose_last: ChooseLast) -> tuple[Listed, list[Listed]]:
    """The snapshot that `which` names, and all the snapshots of its trigger."""
    wanted = Selector(which)
    found = _listing(brokers)
    groups = grouped(found.listed)
    if matching := _narrowed(groups, wanted):
        chosen = _newest_failure(matching)[0]
        if which is None:
            chosen = choose_last(found.listed, chosen)
        return chosen, next(group for group in groups if any(snapshot is chosen for snapshot in group))
    if problem := next((reason for reason in found.unreadable if which is None or wanted.text in reason), None):
        raise RaydbgError(problem)
    where = f"beyond `{brokers.route}`" if brokers.route.is_pipe else "on this host"
    if found.listed:
        command = f"why {job.text}" if (job := wanted.only("job")) else "snapshots"
        raise RaydbgError(
            f"no snapshot {where} matches {wanted.text!r}, or it was pruned; see: raydbg {command}", ErrorCode.NO_MATCH
        )
    elsewhere = "" if brokers.route.is_pipe else "; for a job elsewhere, add --ssh HOST"
    raise RaydbgError(
        f"there is no snapshot {where}. A job leaves one when it fails with the hook on{elsewhere}", ErrorCode.NO_MATCH
    )


def _copy_of(brokers: BrokerSet, listed: Listed) -> str:
    """The path of the snapshot on this machine. A listed snapshot never changes, so an earlier copy will do."""
    if not brokers.route.is_pipe:
        return listed.path
    with contextlib.suppress(OSError):
        copy = _local_path_for(listed.path)
        if os.path.getsize(copy) == listed.bytes and listed.entry.id in listed.path:
            os.utime(copy)
            return copy
    return _fetch(brokers, listed.path)


def _local_path_for(far_path: str) -> str:
    name = "".join(char for char in far_path.rpartition("/")[2] if char.isalnum() or char in "._-")
    return home.path("fetched", name[-100:].removesuffix(snapshots.SUFFIX) + snapshots.SUFFIX)


def _fetch(brokers: BrokerSet, far_path: str) -> str:
    """Copy the file from the first far end that has it."""
    *first_pipes, last_pipe = brokers.pipes()[0]
    for pipe in first_pipes:
        with contextlib.suppress(RaydbgError):
            return _fetch_through(brokers, pipe, far_path)
    return _fetch_through(brokers, last_pipe, far_path)


def _fetch_through(brokers: BrokerSet, pipe: Pipe, far_path: str) -> str:
    copy = _local_path_for(far_path)
    stream = pipe.ask(FetchSnapshot(path=far_path))
    temporary = f"{copy}.{os.urandom(4).hex()}.part"
    size = received = 0
    try:
        with replacing(copy, temporary), open(temporary, "xb", opener=home.open_private) as out:
            while True:
                message = brokers.receive(stream)
                if isinstance(message, m.Download):
                    if message.done:
                        break
                    size = min(message.size or 0, snapshots.FILE_BYTES)
                else:
                    if isinstance(message, Chunk):
                        received += out.write(message.data)
                    if not isinstance(message, Chunk) or received > size:
                        raise Unreachable(f"`{pipe.prefix}` broke off while it sent {far_path}; try again", "pipe")
                done = _BAR_WIDTH * received // max(size, 1)
                bar = f"[{'#' * done:{_BAR_WIDTH}}]"
                brokers.on_progress(f"Fetching the snapshot {bar} {received / 1e6:.0f} of {size / 1e6:.0f} MB")
    finally:
        brokers.on_progress("")
        with brokers.reactor:
            stream.close()
    with contextlib.suppress(OSError), os.scandir(os.path.dirname(copy)) as files:
        for old_copy in sorted(files, key=lambda file: -file.stat().st_mtime)[_COPIES_KEPT:]:
            home.remove(old_copy.path)
    return copy
