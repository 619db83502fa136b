"""raydbg attach"""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING

import click

from ..common.errors import BadInput
from .options import selector_argument, warn_of_unreached, with_client

if TYPE_CHECKING:
    from ..client.api import Client


@click.command("attach")
@selector_argument(required=False)
@click.option("-c", "--command", "commands", multiple=True, help="Run this and exit; may be repeated.")
@click.option("--group", is_flag=True, help="One prompt for every match.")
@click.option("--observe", is_flag=True, help="Watch someone else's session.")
@click.option("--steal", is_flag=True, help="Take the pause over from whoever holds it.")
@with_client
def attach(
    client: Client, selector: str | None, commands: tuple[str, ...], group: bool, observe: bool, steal: bool
) -> None:
    """Open a pdb prompt on a paused task.

    With no SELECTOR: the only pause, a choice among several, or the next one to come.
    Leaving with q or Ctrl-D keeps the task paused.

    \b
    Example:
      raydbg attach train_step -c 'p loss' -c 'lr = 0.01' -c continue
    """
    from ..client.frontends.terminal import attaching, choose

    if observe and (commands or group or steal):
        raise BadInput("--observe only watches one pause; leave out -c, --group and --steal")
    interactive = not commands and sys.stdin.isatty() and sys.stdout.isatty()
    with attaching.importing_prompt_toolkit() if interactive and not observe else contextlib.nullcontext():
        entries = choose.find(client, selector, group=group, interactive=interactive)
    if group:
        warn_of_unreached(client)
    if observe:
        attaching.observe(client, entries[0])
    elif interactive:
        attaching.at_prompt(client, entries, group=group, steal=steal)
    else:
        attaching.with_script(client, entries, commands, group=group, steal=steal)
