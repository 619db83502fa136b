"""The commands that look into running jobs, whether or not those have the hook on."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from .options import Duration, deadline_option, json_option, print_json, sample_option, selector_argument, with_client

if TYPE_CHECKING:
    from ..client.api import Client


@click.command("jobs")
@click.option("--ended", is_flag=True, help="Add the jobs that are pending, or have ended in the last 3 days.")
@json_option("Print one JSON array.")
@deadline_option("5s")
@with_client
def jobs(client: Client, ended: bool, as_json: bool, deadline: float) -> None:
    """List your running jobs, and whether each has the hook on.

    \b
    Example:
      raydbg jobs --ssh login
    """
    from ..client.frontends.terminal import job_table

    found = client.jobs(ended=ended, deadline=deadline)
    if as_json:
        print_json([job.to_json() for job in found])
    else:
        print(job_table.render(found, with_ended=ended), end="")


@click.command("stacks")
@selector_argument(required=False)
@json_option("Print the stacks as JSON.")
@click.option("--locals", "with_locals", is_flag=True, help="Add short forms of the variables.")
@click.option("--native", is_flag=True, help="Add C frames. This stops each process for a moment.")
@click.option("--sample", type=Duration(), help="Look for this long, and show the share of the time in each place.")
@deadline_option("5s")
@with_client
def stacks(
    client: Client,
    selector: str | None,
    as_json: bool,
    with_locals: bool,
    native: bool,
    sample: float | None,
    deadline: float,
) -> None:
    """Show where every process is, as one tree.

    The job needs no preparation, where the site lets one process read another.

    \b
    Example:
      raydbg stacks job=4711 --locals
    """
    tree = client.stack_tree(selector, locals=with_locals, native=native, sample=sample or 0, deadline=deadline)
    if as_json:
        print_json(tree.to_json())
    else:
        print(tree.render(), end="")


@click.command("why")
@selector_argument(required=False)
@json_option("Print the verdict as JSON.")
@sample_option("3s")
@deadline_option("5s")
@with_client
def why(client: Client, selector: str | None, as_json: bool, sample: float, deadline: float) -> None:
    """Say why a job is stuck, slow or pending, or how it ended.

    The answer ends with what to type next.

    \b
    Example:
      raydbg why job=4711
    """
    verdict = client.why(selector, sample=sample, deadline=deadline)
    if as_json:
        print_json(verdict.to_json())
    else:
        print(verdict.text)
