"""The commands for VS Code and other editors."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import json_option, print_json, with_client_alone

if TYPE_CHECKING:
    from ..client.api import Client

_PORT = click.option(
    "--port", type=click.IntRange(1, 65535), default=5678, show_default=True, help="The local port for editors."
)


@click.command("dap")
@_PORT
@click.option("--stdio", is_flag=True, help="Serve one editor on stdin and stdout, with no port.")
@with_client_alone
def dap(client: Client, port: int, stdio: bool) -> None:
    """Serve editors: every paused task through one local port.

    \b
    Example:
      raydbg vscode && raydbg dap --ssh login    # then press F5
    """
    from ..client.frontends.dap import port as editors

    if stdio:
        editors.serve_stdio(client)
        return
    listener = editors.listen(port)
    if not client.scan() and client.problems:  # Log in now, while the user looks at this terminal.
        click.echo(f"warning: {client.unreachable()}", err=True)
    print(f"Editors can attach to 127.0.0.1:{port}. Ctrl-C stops serving; tasks stay paused.", flush=True)
    editors.serve(client, listener)


@click.command("vscode")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".")
@_PORT
@json_option()
def vscode(folder: Path, port: int, as_json: bool) -> None:
    """Add raydbg's configuration to .vscode/launch.json.

    \b
    Example:
      raydbg vscode ~/project
    """
    from ..client.frontends.dap import launch_json

    file = folder / ".vscode" / "launch.json"
    changed = launch_json.add(file, port)
    if as_json:
        print_json({"file": str(file), "changed": changed})
        return
    serve = "raydbg dap" if port == 5678 else f"raydbg dap --port {port}"
    print(f"{'Wrote the configuration to' if changed else 'The configuration is already in'} {file}.")
    print(f'Run `{serve}`, choose "{launch_json.NAME}" in Run and Debug, and press F5.')
