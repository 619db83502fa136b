"""The prompt's `jobbreak`, which sets a breakpoint for the whole job of the pause."""

from __future__ import annotations

from ....common import commands
from ....common.errors import BadInput
from ....protocol.ls_entry import Entry
from ...api import Client


def run(client: Client, entry: Entry, argument: str) -> str:
    from ...core.armed import descriptions

    location, _, condition = (part.strip() for part in argument.partition(","))
    if not location or " if " in location or " --" in location:
        raise BadInput(f"Usage: {commands.BY_NAME['jobbreak'].usage}")
    if location.isdecimal():
        location = f"{entry.file}:{location}"
    armed = client.set_breakpoint(location, on=f"job={entry.job}", condition=condition or None)
    return f"{descriptions.describe(armed)}It outlasts this session. Remove it with: raydbg clear {armed.id}\n"
