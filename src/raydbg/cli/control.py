"""The commands that act on many entries at once."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

import click

from ..common import limits
from ..common.errors import ErrorCode, RaydbgError
from ..protocol.messages import Group
from .options import (
    deadline_option,
    json_option,
    max_chars_option,
    print_json,
    selector_argument,
    warning_of_unreached,
    with_client,
)

if TYPE_CHECKING:
    from ..client.api import Client


def _show(groups: list[Group], as_json: bool) -> int:
    from ..client.core.formatting import answers

    if as_json:
        print_json(answers.to_json(groups))
    else:
        print(answers.render(groups), end="")
    return 1 if any(group.error is not None for group in groups) else 0


@click.command("continue")
@selector_argument(required=True)
@click.option("--mute", is_flag=True, help="That breakpoint no longer stops those processes.")
@click.option("--job", "job_wide", is_flag=True, help="Mute it in the whole job, later processes included.")
@json_option()
@with_client
def resume(client: Client, selector: str, mute: bool, job_wide: bool, as_json: bool) -> int:
    """Let paused tasks run on.

    \b
    Example:
      raydbg continue train.py:128 --mute --job
    """
    with warning_of_unreached(client):
        return _show(client.resume(selector, mute=mute, job_wide=job_wide), as_json)


@click.command("eval", context_settings={"ignore_unknown_options": True})
@selector_argument(required=True)
@click.argument("expression")
@json_option("Print one JSON array, the largest group first.")
@click.option("--running", is_flag=True, help="Also ask processes that are not paused, without stopping them.")
@click.option(
    "--frame", default="", metavar="FUNCTION", help="With --running: use its variables; '<module>' for globals."
)
@click.option("--thread", default="", metavar="NAME", help="With --running: use the frames of this thread.")
@max_chars_option(limits.ANSWER_CHARS, "a value")
@deadline_option("10s")
@with_client
def evaluate(
    client: Client,
    selector: str,
    expression: str,
    as_json: bool,
    running: bool,
    frame: str,
    thread: str,
    max_chars: int,
    deadline: float,
) -> int:
    """Evaluate on every matching pause, and fold equal answers.

    Errors are answers too: the exit status is 1 only if no pause gave a value.

    \b
    Example:
      raydbg eval all 'loss.item()'
      raydbg eval rank=3 step --running
    """
    try:
        with contextlib.nullcontext() if running else warning_of_unreached(client):
            groups = client.eval(
                selector,
                expression,
                deadline=deadline,
                brief=not as_json,
                running=running,
                frame=frame,
                thread=thread,
                max_chars=max_chars,
            )
    except RaydbgError as error:
        if not running and error.code in (ErrorCode.NO_BROKER, ErrorCode.NO_MATCH):
            error.args = (f"{error}\nFor a process that is not paused, add --running.",)
        raise
    _show(groups, as_json)
    return 0 if any(group.error is None for group in groups) else 1


@click.command("pause")
@selector_argument(required=True)
@json_option()
@deadline_option("10s")
@with_client
def pause(client: Client, selector: str, as_json: bool, deadline: float) -> int:
    """Stop running processes at their next line of your code.

    All the ranks of a job stop at the same step. The job needs the hook on. A broker is started if none runs.

    \b
    Example:
      raydbg pause rank=3 && raydbg attach rank=3
    """
    return _show(client.pause(selector, deadline=deadline), as_json)


@click.command("mutes")
@json_option("Print one JSON array.")
@with_client
def mutes(client: Client, as_json: bool) -> None:
    """List the breakpoints that are being skipped, and why.

    \b
    Example:
      raydbg mutes
    """
    from ..client.core.formatting import table

    skips = client.mutes()
    if as_json:
        print_json([vars(skip) for skip in skips])
    else:
        print("\n".join(map(table.describe_skip, skips)) or "No breakpoint is being skipped.")


@click.command("unmute")
@click.argument("place", metavar="FILE:LINE|all")
@json_option()
@with_client
def unmute(client: Client, place: str, as_json: bool) -> None:
    """Let a muted or timed-out breakpoint stop the job again.

    \b
    Example:
      raydbg unmute train.py:128
    """
    from ..common.text import one_line

    rules = client.unmute(place)
    if as_json:
        print_json([{"job": rule.job, "file": rule.file, "line": rule.line} for rule in rules])
    else:
        print("\n".join(one_line(f"Unmuted {rule.file}:{rule.line}") for rule in rules))
