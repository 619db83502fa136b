"""raydbg catch nan"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from .options import Duration, deadline_option, json_option, print_json, with_client

if TYPE_CHECKING:
    from ..client.api import Client


@click.command("catch")
@click.argument("what", metavar="nan", type=click.Choice(["nan"], case_sensitive=False))
@click.option("--on", metavar="SELECTOR", help="Only in these processes, such as job=4711 or rank=3.")
@click.option("--fast", is_flag=True, help="Check only the outputs of modules, and the gradients.")
@click.option("--for", "duration", type=Duration(), default="1h", show_default=True, help="It expires after this long.")
@json_option("Print it as JSON.")
@deadline_option("10s")
@with_client
def catch(
    client: Client, what: str, on: str | None, fast: bool, duration: float, as_json: bool, deadline: float
) -> None:
    """Have a running job pause where a NaN is first made.

    The job needs the hook on. It runs more slowly until the check is cleared or expires.

    \b
    Example:
      raydbg catch nan --on job=4711
    """
    from ..client.core.armed import descriptions

    armed = client.catch_nan(on, fast=fast, duration=duration, deadline=deadline)
    if as_json:
        print_json(armed.to_json())
    else:
        print(descriptions.describe(armed), end="")
        print(f"Wait for a NaN with `raydbg attach`, or turn the check off with `raydbg clear {armed.id}`.")
