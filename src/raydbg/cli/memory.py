"""`raydbg memory`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from .options import deadline_option, json_option, print_json, sample_option, selector_argument, with_client

if TYPE_CHECKING:
    from ..client.api import Client


@click.command("memory")
@selector_argument(required=False)
@json_option("Print every process's figures as JSON.")
@sample_option("5s")
@deadline_option("5s")
@with_client
def memory(client: Client, selector: str | None, as_json: bool, sample: float, deadline: float) -> None:
    """Say which variable holds the memory, and what grows.

    The job runs on. Without the hook, this shows each process's memory, growth and limit.

    \b
    Example:
      raydbg memory job=4711 --sample 30s
    """
    found = client.memory(selector, sample=sample, deadline=deadline)
    if as_json:
        print_json(found.to_json())
    else:
        print(found.text)
