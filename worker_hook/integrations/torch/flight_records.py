"""Makes sense of one process group's records in torch's flight recorder, in gloo's shapes and in NCCL's."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from ....protocol.collective import CallSite, Collective

Record = dict[str, Any]
_PAIR = re.compile(r"(send|recv) \d+(?:->|<-)(\d+)")  # Such as "send 0->1", in ranks of the group.
_REPEATS = 3  # A gap counts as usual once there have been so many as long.
_RECENT = 500
_MOST_SITES = 40


def fill_in(call: Collective, records: list[Record], ranks: list[int], now: float) -> float | None:
    """Describe the oldest call under way, or else the last. Gives its time-out. `ranks` are the group's members."""
    calls = _with_batches_joined(records)
    record, parts = next(((record, parts) for record, parts in calls if not record["retired"]), calls[-1])
    call.back_end, _, call.op = record["profiling_name"].partition(":")
    call.number = record["collective_seq_id"]
    inputs = (f"{kind}{sizes}" for kind, sizes in zip(record["input_dtypes"][:3], record["input_sizes"]))
    call.inputs = ", ".join(inputs)
    for part in parts:
        if (pair := _PAIR.search(part["profiling_name"])) and int(pair[2]) < len(ranks):
            (call.sends_to if pair[1] == "send" else call.receives_from).append(ranks[int(pair[2])])
            call.op = pair[1] if part is record else "batch_isend_irecv"
            call.number = record.get("p2p_seq_id", 0)
    call.is_done, call.usual_gap = record["retired"], _usual_gap(records)
    call.waited = 0 if call.is_done else round(max(0, now - record["time_created_ns"] / 1e9))
    return float(record["timeout_ms"] / 1000) if record.get("timeout_ms") else None


def sites_in(records: list[Record], is_library: Callable[[str], bool]) -> list[CallSite]:
    """Where these collectives were called. A place has two of the user's frames, since many go through a helper."""
    from ....protocol.collective import CallSite
    from ....protocol.ls_entry import place

    sites: dict[str, CallSite] = {}
    for record in records:
        users = [frame for frame in record.get("frames", ()) if not _is_foreign(frame["filename"], is_library)]
        if users and not record.get("is_p2p"):
            text = f"{place(users[0]['filename'], users[0]['line'])} in {users[0]['name']}"
            text += "".join(f", from {place(caller['filename'], caller['line'])}" for caller in users[1:2])
            op = record["profiling_name"].partition(":")[2]
            site = sites.setdefault(f"{op} {text}", CallSite(text, op, 0, 0))
            site.count, site.last_number = site.count + 1, record["collective_seq_id"]
    return sorted(sites.values(), key=lambda site: site.last_number)[-_MOST_SITES:]


def _is_foreign(file: str, is_library: Callable[[str], bool]) -> bool:
    return is_library(file) or "/worker_hook/" in file


def _with_batches_joined(records: list[Record]) -> list[tuple[Record, list[Record]]]:
    """Each call's record, with its sends and receives. A batch's parts never retire, but its closing record does."""
    calls: list[tuple[Record, list[Record]]] = []
    for record in records:
        parts = [record]
        if record["profiling_name"].endswith(":coalesced"):
            while calls and calls[-1][0].get("is_p2p") and calls[-1][0].get("p2p_seq_id") == record.get("p2p_seq_id"):
                parts.insert(0, calls.pop()[0])
        calls.append((record, parts))
    return calls


def _usual_gap(records: list[Record]) -> float:
    moments = [record["time_created_ns"] / 1e9 for record in records[-_RECENT:]]
    gaps = sorted((later - earlier for earlier, later in zip(moments, moments[1:])), reverse=True)
    return float(round(gaps[_REPEATS - 1])) if len(gaps) >= _REPEATS else 0.0
