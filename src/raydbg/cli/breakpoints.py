"""The commands for breakpoints and log lines in a job that is running."""

from __future__ import annotations

import signal
import sys
from typing import TYPE_CHECKING

import click

from ..common.formats import parse_count
from .options import Duration, Handler, deadline_option, json_option, print_json, warn_of_unreached, with_client

if TYPE_CHECKING:
    from ..client.api import Client
    from ..client.features.breakpoints.log_lines import LogLine


def _where_and_when(handler: Handler) -> Handler:
    where = click.option("--on", metavar="SELECTOR", help="Only in these processes, such as job=4711 or rank=3.")
    when = click.option("--if", "condition", metavar="CONDITION", help="Only where this expression is true.")
    return where(when(handler))


@click.command("break")
@click.argument("location")
@_where_and_when
@click.option("--hits", metavar="N", default="1", show_default=True, help="Stops of each process; 0 for no limit.")
@click.option("--for", "duration", type=Duration(), default="1h", show_default=True, help="It expires after this long.")
@json_option("Print it as JSON.")
@deadline_option("10s")
@with_client
def set_breakpoint(
    client: Client,
    location: str,
    on: str | None,
    condition: str | None,
    hits: str,
    duration: float,
    as_json: bool,
    deadline: float,
) -> None:
    """Set a breakpoint in a running job.

    LOCATION is FILE:LINE, with any unique end of the file's path, or a function. The job needs the hook on.

    \b
    Example:
      raydbg break train.py:88
      raydbg break model.Block.forward --on rank=3 --if 'x.isnan().any()'
    """
    from ..client.core.armed import descriptions

    armed = client.set_breakpoint(
        location, on=on, condition=condition, hits=parse_count(hits), duration=duration, deadline=deadline
    )
    if as_json:
        print_json(armed.to_json())
    else:
        print(descriptions.describe(armed), end="")
        print(f"Wait for it with `raydbg attach`, or remove it with `raydbg clear {armed.id}`.")


@click.command("log")
@click.argument("location")
@click.argument("message")
@_where_and_when
@click.option("--hits", metavar="N", default="0", help="End after so many lines of each process.")
@json_option("Print each line as one JSON object.")
@deadline_option("10s")
@with_client
def log(
    client: Client,
    location: str,
    message: str,
    on: str | None,
    condition: str | None,
    hits: str,
    as_json: bool,
    deadline: float,
) -> None:
    """Print a message each time a running job comes to a line.

    MESSAGE is written like an f-string. The logpoint ends with this command.

    \b
    Example:
      raydbg log train.py:88 'step {step} loss {loss.item():.3f}' --if 'step % 100 == 0'
    """
    from ..client.core.armed import descriptions

    def show(line: LogLine) -> None:
        if line.is_note:
            click.echo(f"note: {line.render()}", err=True)
        else:
            if as_json:
                print_json(line.to_json())
            else:
                print(line.render())
            sys.stdout.flush()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with client.log(location, message, on=on, condition=condition, hits=parse_count(hits), deadline=deadline) as lines:
        try:
            click.echo(descriptions.describe(lines.armed), err=True, nl=False)
            for line in lines:
                show(line)
        except KeyboardInterrupt:  # That is how it is meant to end.
            for line in lines.rest():
                show(line)


@click.command("breakpoints")
@json_option("Print one JSON array.")
@deadline_option("5s")
@with_client
def breakpoints(client: Client, as_json: bool, deadline: float) -> None:
    """List all that is armed: breakpoints, logpoints and requests to pause.

    \b
    Example:
      raydbg breakpoints
    """
    from ..client.core.armed import descriptions

    found = client.breakpoints(deadline=deadline)
    warn_of_unreached(client)
    if as_json:
        print_json([armed.to_json() for armed in found])
    else:
        print("".join(map(descriptions.describe, found)) or "Nothing is armed.\n", end="")


@click.command("clear")
@click.argument("which", metavar="ID|all")
@json_option()
@deadline_option("5s")
@with_client
def clear(client: Client, which: str, as_json: bool, deadline: float) -> None:
    """Remove a breakpoint, a logpoint or a request to pause.

    A task that is paused stays paused.

    \b
    Example:
      raydbg clear all
    """
    from ..client.core.armed import descriptions

    cleared = client.clear(which, deadline=deadline)
    if as_json:
        print_json([armed.to_json() for armed in cleared])
    else:
        print("".join(map(descriptions.cleared, cleared)) or "Nothing is armed.\n", end="")
