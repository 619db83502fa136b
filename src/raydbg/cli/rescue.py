"""raydbg reload, retry and checkpoint"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from .options import deadline_option, json_option, print_json, selector_argument, with_client

if TYPE_CHECKING:
    from ..client.api import Client
    from ..protocol.messages import Group


@click.command("reload")
@click.argument("files", metavar="FILE...", nargs=-1)
@click.option("--on", metavar="SELECTOR", help="The job, if there are several, or some of its processes.")
@click.option("--undo", is_flag=True, help="Take the last reload back.")
@json_option("Print one JSON object.")
@deadline_option("30s")
@with_client
def reload(client: Client, files: tuple[str, ...], on: str | None, undo: bool, as_json: bool, deadline: float) -> int:
    """Give a running job's functions the code of the files that you have edited.

    The files are on this machine. All ranks change at the same step, and none runs a file's top level. The exit status
    is 1 if the files have changes of which none could be applied.

    \b
    Example:
      raydbg reload model.py --on job=4711
    """
    reloaded = client.reload(*files, on=on, undo=undo, deadline=deadline)
    if as_json:
        print_json(reloaded.to_json())
    else:
        print(reloaded.text)
    return 1 if reloaded.not_applied and not (reloaded.changed or reloaded.added) else 0


@click.command("retry")
@selector_argument(required=True)
@click.option("--dry-run", is_flag=True, help="Only say what would run again.")
@click.option("--start-over", is_flag=True, help="Even if that begins a training loop again, or repeats an update.")
@json_option("Print one JSON array.")
@with_client
def retry(client: Client, selector: str, dry_run: bool, start_over: bool, as_json: bool) -> int:
    """Run the statement that has failed again.

    The job must have been started as `python -m raydbg.retry SCRIPT`, or `torchrun ... -m raydbg.retry SCRIPT`.

    \b
    Example:
      raydbg reload train.py && raydbg retry all
    """
    from ..client.core.formatting import answers

    def announce(groups: list[Group]) -> None:
        if not as_json:
            print(answers.render(groups), end="", flush=True)

    groups = client.retry(selector, start_over=start_over, dry_run=dry_run, announce=announce)
    failures = [group for group in groups if group.error is not None]
    if as_json:
        print_json(answers.to_json(groups))
    announce(failures)
    return 1 if failures else 0


@click.command("checkpoint")
@selector_argument(required=True)
@click.argument("folder")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@json_option("Print one JSON object.")
@with_client
def checkpoint(client: Client, selector: str, folder: str, names: tuple[str, ...], as_json: bool) -> None:
    """Save the weights of a job that is paused, or has failed.

    FOLDER is a new one on the cluster, which torch.distributed.checkpoint.load then reads. With no NAME, the models,
    optimizers and schedulers in reach are saved.

    \b
    Example:
      raydbg checkpoint all /scratch/me/rescued model optimizer step
    """
    saved = client.checkpoint(selector, folder, *names)
    if as_json:
        print_json(saved.to_json())
    else:
        print(saved.text)
