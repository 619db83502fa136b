"""raydbg ls"""

from __future__ import annotations

import shutil
import sys
from typing import TYPE_CHECKING

import click

from ..common.errors import BadInput, Unreachable
from ..common.formats import count
from . import time_limit
from .options import json_option, print_json, selector_argument, timeout_option, warn_of_unreached, with_client_alone

if TYPE_CHECKING:
    from ..client.api import Client


@click.command("ls")
@selector_argument(required=False)
@json_option("Print one JSON array.")
@click.option("--watch", is_flag=True, help="Show a live view; Enter attaches.")
@click.option("--running", is_flag=True, help="Also list processes that run with RAYDBG_WATCH=1.")
@click.option("--wait", type=click.IntRange(0), metavar="N", help="Block until a broker is up and N entries match.")
@timeout_option()
@click.option("--no-fold", is_flag=True, help="One row for each pause, however many share a line.")
@with_client_alone
def ls(
    client: Client,
    selector: str | None,
    as_json: bool,
    watch: bool,
    running: bool,
    wait: int | None,
    timeout: float | None,
    no_fold: bool,
) -> None:
    """List the paused tasks.

    \b
    Example:
      raydbg ls rank=0-3 --ssh login
    """
    if watch:
        if as_json or not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise BadInput("--watch needs a terminal; in a script, use: raydbg ls --json --wait N")
        from ..client.frontends.terminal import live

        live.watch(client, selector, running=running)
        return
    if wait and sys.stderr.isatty():
        print(
            f"Waiting for {count(wait, 'process' if running else 'pause')}; Ctrl-C gives up.",
            file=sys.stderr,
            flush=True,
        )
    try:
        with (
            time_limit.after(timeout if wait is None else None),
            client.view(selector, running=running, wait=wait, timeout=timeout) as view,
        ):
            entries, skips = view.entries(), view.skips()
    except Unreachable as error:
        if error.hop in ("record", "tcp") and (recent := _recent_snapshots(client)):
            error.args = (f"{error}\n{recent}",)
        raise
    warn_of_unreached(client)
    if as_json:
        print_json([entry.to_json() for entry in entries])
        return
    from ..client.core.formatting import table

    width = shutil.get_terminal_size().columns
    if entries:
        print(table.render(entries, width, folded=not no_fold), end="")
    elif selector:
        print("No paused tasks match. `raydbg ls` lists them all.")
    else:
        print("No paused tasks. If there should be, try: raydbg doctor")
    print(table.footer(entries, skips, width, whole=selector in (None, "all")), end="")
    if not entries and (recent := _recent_snapshots(client)):
        print(recent)


def _recent_snapshots(client: Client) -> str:
    from ..client.features.snapshots import library

    return library.mention_recent(client)
