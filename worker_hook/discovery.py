"""Finds the broker for a job's process, in the order that docs/reference.md gives."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ..protocol.address import Address
from ..protocol.errors import RaydbgError, Unreachable
from ..transport import home, records
from .ray_glue import locate

# A record may be that of a broker on a host that is gone, and others wait behind it.
RECORD_SECONDS = 2.0


def is_configured() -> bool:
    return bool(os.environ.get("RAYDBG_ADDRESS", "").strip())


def candidates(problems: list[str], last: Address | None) -> Iterator[tuple[Address, float | None]]:
    """Addresses to try in turn, each with its time-out. A later source is consulted only if need be."""
    if is_configured():
        try:
            yield home.load_address(os.environ["RAYDBG_ADDRESS"]).for_role("worker"), None
        except RaydbgError as error:
            raise Unreachable(f"RAYDBG_ADDRESS is unusable: {error}") from None
        return
    for address in locate.published():
        yield address, None
    if last is not None:
        yield last, RECORD_SECONDS
    found, unreadable = records.load()
    problems += unreadable
    for record in found:
        if record.kind != "run":  # That broker's terminal belongs to another command.
            yield record.dialled.for_role("worker"), RECORD_SECONDS
    for address in locate.started(problems):
        yield address, None
