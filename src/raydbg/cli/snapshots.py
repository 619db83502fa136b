"""The commands that save, list and open snapshots."""

from __future__ import annotations

import shutil
import sys
from typing import TYPE_CHECKING

import click

from ..common.text import one_line
from . import time_limit
from .options import (
    deadline_option,
    json_option,
    print_json,
    script_options,
    selector_argument,
    timeout_option,
    with_client,
    with_client_alone,
)

if TYPE_CHECKING:
    from ..client.api import Client


@click.command("snapshots")
@click.argument("selector", required=False)
@json_option("Print one JSON array.")
@with_client
def snapshots(client: Client, selector: str | None, as_json: bool) -> None:
    """List the snapshots that failures have left, the newest first.

    Those of one failure stand together, with the first process to fail on top.

    \b
    Example:
      raydbg snapshots --ssh login
    """
    from ..client.features.snapshots import library

    groups = library.by_trigger(client, selector)
    if as_json:
        print_json([snapshot.to_json() for group in groups for snapshot in group])
    elif groups:
        from ..client.features.snapshots import snapshot_table

        print(snapshot_table.render(groups, shutil.get_terminal_size().columns), end="")
    elif selector:
        print("No snapshot matches. `raydbg snapshots` lists them all.")
    else:
        elsewhere = "" if client.route.is_pipe else " For a job elsewhere, add --ssh HOST."
        print(f"No snapshots. A job leaves one when it fails with the hook on.{elsewhere}")


@click.command("open")
@click.argument("which", metavar="[ID|FILE]", required=False)
@script_options
@timeout_option("Give up after this long. At a prompt, only fetching the snapshot counts.")
@with_client_alone
def open_snapshot(
    client: Client,
    which: str | None,
    commands: tuple[str, ...],
    keep_going: bool,
    max_chars: int,
    as_json: bool,
    timeout: float | None,
) -> None:
    """Open the prompt on a snapshot; by default, on the newest failure.

    Any selector will do for an ID, such as job=4711 or rank=3.

    \b
    Example:
      raydbg open --ssh login -c where -c 'info batch'
    """
    from ..client.frontends.terminal import opening
    from ..client.frontends.terminal.script import ScriptOptions

    with time_limit.after(timeout):
        contents = client.load_snapshot(which)
        client.close()  # The file is here now.
        if commands or as_json or not (sys.stdin.isatty() and sys.stdout.isatty()):
            done = opening.with_script(contents, commands, ScriptOptions(keep_going, max_chars, as_json))
            done.check()
            if as_json:
                print_json(done.to_json())
            return
    opening.at_prompt(contents)


@click.command("snapshot")
@selector_argument(required=True)
@json_option("Print one JSON array, in which each value is a snapshot's id.")
@deadline_option("60s")
@with_client
def snapshot(client: Client, selector: str, as_json: bool, deadline: float) -> int:
    """Save paused or running processes, which stay as they are.

    \b
    Example:
      raydbg snapshot job=4711,rank=3
    """
    from ..client.core.formatting import answers

    groups = client.snapshot(selector, deadline=deadline)
    status = 1 if any(group.error is not None for group in groups) else 0
    if as_json:
        print_json(answers.to_json(groups))
        return status
    names = answers.job_names(groups)
    for group in sorted(groups, key=lambda group: (group.error is not None, len(group.ranks), group.ranks)):
        outcome = (
            f"saved. Open it with: raydbg open {group.value}" if group.error is None else f"not saved: {group.error}"
        )
        print(one_line(f"{answers.name_members(group, names)}: {outcome}"))
    return status
