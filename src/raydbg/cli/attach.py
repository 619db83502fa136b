"""raydbg attach"""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING

import click

from ..common.errors import BadInput
from . import time_limit
from .options import print_json, script_options, selector_argument, timeout_option, warn_of_unreached, with_client_alone

if TYPE_CHECKING:
    from ..client.api import Client


@click.command("attach")
@selector_argument(required=False)
@script_options
@click.option("--group", is_flag=True, help="One prompt for every match.")
@click.option("--observe", is_flag=True, help="Watch someone else's session.")
@click.option("--steal", is_flag=True, help="Take the pause over from whoever holds it.")
@timeout_option("Give up after this long. At a prompt, only the wait for a pause counts.")
@with_client_alone
def attach(
    client: Client,
    selector: str | None,
    commands: tuple[str, ...],
    keep_going: bool,
    max_chars: int,
    as_json: bool,
    group: bool,
    observe: bool,
    steal: bool,
    timeout: float | None,
) -> None:
    """Open a pdb prompt on a paused task.

    With no SELECTOR: the only pause, a choice among several, or the next one to come.
    Leaving with q or Ctrl-D keeps the task paused.
    With -c or piped input, a command that fails stops the rest, leaves the task paused, and gives status 1.

    \b
    Example:
      raydbg attach train_step -c 'p loss' -c 'lr = 0.01' -c continue
    """
    from ..client.frontends.terminal import attaching, choose
    from ..client.frontends.terminal.script import ScriptOptions

    if observe and (commands or group or steal or as_json):
        raise BadInput("--observe only watches one pause; leave out -c, --group, --steal and --json")
    interactive = not (commands or as_json) and sys.stdin.isatty() and sys.stdout.isatty()
    with time_limit.after(timeout):
        with attaching.importing_prompt_toolkit() if interactive and not observe else contextlib.nullcontext():
            entries = choose.find(client, selector, group=group, interactive=interactive)
        if group:
            warn_of_unreached(client)
        if observe:
            attaching.observe(client, entries[0])
            return
        if not interactive:
            options = ScriptOptions(keep_going, max_chars, as_json)
            done = attaching.with_script(client, entries, commands, options, group=group, steal=steal)
            done.check()
            if as_json:
                print_json(done.to_json())
            return
    attaching.at_prompt(client, entries, group=group, steal=steal)
