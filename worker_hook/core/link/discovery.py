"""Finds the broker for a job's process, in the order that docs/reference.md gives."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

from ....common.errors import RaydbgError, Unreachable
from ....protocol.address import Address
from ....storage import home, records
from ....transport.dial import dial
from ...integrations.ray import broker as ray_broker
from ...runtime import descriptors, settings

# A record may name a host that is gone, and the next one is tried only after this one has failed.
RECORD_SECONDS = 2.0


def paused_ago(job: str) -> float:
    """Seconds since the broker that this job would use last listed a pause of the job. No broker is started."""
    with contextlib.suppress(Unreachable):
        for address, timeout in candidates([], None, [], ask_ray=True, may_start=False):
            with contextlib.suppress(Unreachable):
                dialled = dial(address, timeout=timeout or RECORD_SECONDS, grace=30, new_socket=descriptors.new_socket)
                dialled.connection.close()
                return dialled.welcome.paused_ago.get(job, math.inf)
    return math.inf


def candidates(
    problems: list[str], last: Address | None, offered: list[Address], *, ask_ray: bool, may_start: bool = True
) -> Iterator[tuple[Address, float | None]]:
    """Addresses to try in turn, each with its time-out. A later source is consulted only if need be."""
    if given := settings.address():
        try:
            yield home.load_address(given).for_role("worker"), None
        except RaydbgError as error:
            raise Unreachable(f"RAYDBG_ADDRESS is unusable: {error}") from None
        return
    if ask_ray:
        for address in ray_broker.published():
            yield address, None
    if last is not None:
        yield last, RECORD_SECONDS
    found, unreadable = records.load()
    problems += unreadable
    for record in found:
        if record.kind != "run":  # That broker's terminal belongs to another command.
            yield record.dialled.for_role("worker"), RECORD_SECONDS
    if may_start:
        for address in ray_broker.started(problems, ask_ray=ask_ray):
            yield address, None
    for address in offered:
        yield address, RECORD_SECONDS
