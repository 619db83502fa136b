"""The prompt's commands that act on the whole job of the pause. Each gives what to say."""

from __future__ import annotations

import shlex

from ....common import commands
from ....common.errors import BadInput
from ....protocol.ls_entry import Entry
from ...api import Client


def jobbreak(client: Client, entry: Entry, argument: str) -> str:
    from ...core.armed import descriptions

    location, _, condition = (part.strip() for part in argument.partition(","))
    if not location or " if " in location or " --" in location:
        raise BadInput(f"Usage: {commands.BY_NAME['jobbreak'].usage}")
    if location.isdecimal():
        location = f"{entry.file}:{location}"
    armed = client.set_breakpoint(location, on=f"job={entry.job}", condition=condition or None)
    return f"{descriptions.describe(armed)}It outlasts this session. Remove it with: raydbg clear {armed.id}\n"


def reload(client: Client, entry: Entry, argument: str) -> str:
    try:
        words = shlex.split(argument)
    except ValueError as error:
        raise BadInput(f"{error}; put a name that has a quote in it between other quotes") from None
    files = [word for word in words if word != "--undo"]
    if not words:
        raise BadInput(f"Usage: {commands.BY_NAME['reload'].usage}")
    return client.reload(*files, on=f"job={entry.job}", undo="--undo" in words).text + "\n"
