"""The commands for readers who are not at the prompt: colleagues and coding agents."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from ..common.errors import RaydbgError
from ..common.formats import format_size
from ..common.text import one_line
from .options import RouteOptions, json_option, print_answer, route_options, selector_argument, with_client

if TYPE_CHECKING:
    from ..client.api import Client


@click.command("report")
@selector_argument(required=False)
@click.option("--output", "-o", metavar="FILE", required=True, help="A page (.html), or text for a ticket (.md).")
@json_option()
@with_client
def report(client: Client, selector: str | None, output: str, as_json: bool) -> None:
    """Write one file about a job that runs or has ended, for a ticket.

    SELECTOR may also be a snapshot's id or file. The report holds values from the job, but no credentials.

    \b
    Example:
      raydbg report job=4711 --output crash.html
    """
    written = client.report(selector, output=output)
    for reason in written.left_out:
        client.on_gap(reason)
    text = f"Wrote {written.path} ({format_size(written.bytes)}), on job {written.job}: {written.verdict}."
    print_answer(one_line(text), as_json, **vars(written))


@click.command("export")
@click.argument("which", metavar="ID")
@click.argument("file")
@click.option("--no-data", is_flag=True, help="Keep the stacks, source, types, shapes and statistics, and no values.")
@json_option()
@with_client
def export(client: Client, which: str, file: str, no_data: bool, as_json: bool) -> None:
    """Copy a snapshot to a file on this machine.

    Any selector will do for an ID, such as job=4711. Whoever gets the file types: raydbg open FILE

    \b
    Example:
      raydbg export k3x9bqd crash.snapshot --no-data
    """
    exported = client.export(which, file, data=not no_data)
    held = "It holds values from the job; --no-data leaves them out." if exported.has_data else "It holds no values."
    print_answer(one_line(f"Wrote {exported.path} ({format_size(exported.bytes)}). {held}"), as_json, **vars(exported))


@click.command("mcp")
@click.option("--allow-changes", is_flag=True, help="Add the tools that run code in a job, stop it or change it.")
@route_options
def mcp(route: RouteOptions, allow_changes: bool) -> None:
    """Serve a coding agent, by the Model Context Protocol on standard input and output.

    By default it can only look. It needs Python 3.10, and: pip install 'raydbg[mcp]'

    \b
    Example:
      claude mcp add raydbg -- raydbg mcp
    """
    try:
        from ..client.frontends.mcp import server
    except ImportError as error:
        if not str(error.name).startswith(("mcp", "pydantic")):
            raise
        raise RaydbgError("this needs the MCP SDK, and Python 3.10 or later: pip install 'raydbg[mcp]'") from None
    server.serve(route, allow_changes=allow_changes)
