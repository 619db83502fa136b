"""`raydbg profile`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from .options import Duration, deadline_option, json_option, print_json, selector_argument, with_client

if TYPE_CHECKING:
    from ..client.api import Client


@click.command("profile")
@selector_argument(required=False)
@click.option("--for", "duration", type=Duration(), default="10s", show_default=True, help="Sample for this long.")
@click.option("--torch", "with_torch", is_flag=True, help="Also run torch's own profiler. This needs the hook.")
@click.option("--output", "-o", metavar="FILE", help="Write a trace (.json) or a flame graph (.html).")
@json_option("Print every process's shares as JSON.")
@deadline_option("5s")
@with_client
def profile(
    client: Client,
    selector: str | None,
    duration: float,
    with_torch: bool,
    output: str | None,
    as_json: bool,
    deadline: float,
) -> None:
    """Say where the time goes, rank beside rank.

    The job needs no preparation, and is not stopped. Ctrl-C gives what there is so far.

    \b
    Example:
      raydbg profile job=4711 --for 30s --output slow.html
    """
    found = client.profile(selector, duration=duration, torch=with_torch, output=output, deadline=deadline)
    if as_json:
        print_json(found.to_json())
    else:
        print(found.text)
