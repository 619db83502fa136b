"""raydbg diff"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from .options import deadline_option, json_option, print_json, selector_argument, with_client

if TYPE_CHECKING:
    from ..client.api import Client


@click.command("diff")
@selector_argument(required=True)
@click.argument("expression")
@json_option("Print one JSON object.")
@deadline_option("30s")
@with_client
def diff(client: Client, selector: str, expression: str, as_json: bool, deadline: float) -> None:
    """Say which tensors differ between ranks, paused or running.

    EXPRESSION gives a module, a tensor, or a container of them such as a state dict. No tensor leaves the job.

    \b
    Example:
      raydbg diff all model
      raydbg diff job=4711 'optimizer.state_dict()'
    """
    comparison = client.diff(selector, expression, deadline=deadline)
    if as_json:
        print_json(comparison.to_json())
    else:
        print(comparison.text)
