"""Options and argument types that several commands share."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Callable

import click

from ..common import limits
from ..common.errors import ErrorCode, RaydbgError
from ..common.formats import checked_max_chars, parse_count, parse_duration
from ..common.text import one_line
from . import time_limit
from .progress import Progress

if TYPE_CHECKING:
    from ..client.api import Client

Handler = Callable[..., Any]
RouteOptions = dict[str, Any]  # The keyword arguments of `Client`, and of `Route.of`.
_ROUTE = {
    "ssh": ("[USER@]HOST", "Reach the cluster through your own ssh."),
    "via": ("'COMMAND'", "Reach it through a prefix that runs a program there; repeat it for several hosts or pods."),
    "pods": ("LABEL_SELECTOR", "Reach these pods, through your own kubectl."),
    "namespace": ("NAME", "The namespace of those pods, if it is not kubectl's current one."),
    "address": ("JOIN_STRING_OR_FILE", "Dial this broker directly."),
    "remote_command": ("'COMMAND'", "How to run raydbg at the far end, if it is not on the PATH there."),
}


def route_options(handler: Handler) -> Handler:
    """Adds the ROUTE options, and passes them to the handler as one first argument."""

    @functools.wraps(handler)
    def run(**options: Any) -> Any:
        route = {name: options.pop(name) for name in _ROUTE}
        return handler(route, **options)

    command: Handler = run
    for name, (metavar, summary) in reversed(_ROUTE.items()):
        option = click.option(f"--{name.replace('_', '-')}", metavar=metavar, help=summary, multiple=name == "via")
        command = option(command)
    return command


def json_option(summary: str = "Print the answer, or the failure, as JSON.") -> Callable[[Handler], Handler]:
    return click.option("--json", "as_json", is_flag=True, help=summary)


def with_timeout(handler: Handler) -> Handler:
    """Adds --timeout, for the whole command."""

    @functools.wraps(handler)
    def run(*arguments: Any, timeout: float | None, **options: Any) -> Any:
        with time_limit.after(timeout):
            return handler(*arguments, **options)

    return timeout_option()(run)


def timeout_option(summary: str = "Give up after this long.") -> Callable[[Handler], Handler]:
    return click.option("--timeout", type=Duration(), help=summary)


def max_chars_option(default: int, what: str) -> Callable[[Handler], Handler]:
    def checked(ctx: click.Context, param: click.Parameter, value: str) -> int:
        return checked_max_chars(parse_count(value))

    summary = f"Cut {what} after this many characters."
    return click.option(
        "--max-chars", metavar="N", default=str(default), show_default=True, callback=checked, help=summary
    )


def script_options(handler: Handler) -> Handler:
    """The options of a prompt that is run by a script."""
    options = (
        click.option("-c", "--command", "commands", multiple=True, help="Run this and exit; may be repeated."),
        click.option("--keep-going", is_flag=True, help="Run the rest after a command that has failed."),
        max_chars_option(limits.OUTPUT_CHARS, "a command's output"),
        json_option("Print each command with its output, as one JSON object."),
    )
    for option in reversed(options):
        handler = option(handler)
    return handler


def with_client(handler: Handler) -> Handler:
    """Adds the ROUTE options and --timeout, and passes the handler a client in their place."""
    return with_timeout(with_client_alone(handler))


def with_client_alone(handler: Handler) -> Handler:
    """Like `with_client`, for a command that serves, or that has its own use for --timeout."""

    @functools.wraps(handler)
    def run(route: RouteOptions, **rest: Any) -> Any:
        from ..client.api import Client

        with Client(**route) as client:
            client.on_progress = Progress().show
            client.on_gap = lambda reason: click.echo(one_line(f"note: left out {reason}"), err=True)
            client.on_note = lambda text: click.echo(one_line(f"note: {text}"), err=True)
            try:
                return handler(client, **rest)
            finally:
                client.on_progress("")

    return route_options(run)


class Duration(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        return parse_duration(str(value))


def deadline_option(default: str) -> Callable[[Handler], Handler]:
    def bounded(ctx: click.Context, param: click.Parameter, value: float) -> float:
        return min(value, 86400.0)

    summary = "Report what has not answered by then."
    return click.option(
        "--deadline", type=Duration(), default=default, show_default=True, callback=bounded, help=summary
    )


def sample_option(default: str) -> Callable[[Handler], Handler]:
    summary = "Watch the job for this long."
    return click.option("--sample", type=Duration(), default=default, show_default=True, help=summary)


def selector_argument(*, required: bool) -> Callable[[Handler], Handler]:
    return click.argument("selector", required=required, shell_complete=_complete_selector)


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_answer(text: str, as_json: bool, **fields: object) -> None:
    print(json.dumps({"text": text, **fields}) if as_json else text)


def warn_of_unreached(client: Client) -> None:
    """Some brokers answered. Say which live ones did not, since their pauses are missing."""
    for problem in client.problems:
        if problem.hop != "tcp" and problem.code is not ErrorCode.ENDED:
            click.echo(one_line(f"warning: {problem.text}"), err=True)


@contextlib.contextmanager
def warning_of_unreached(client: Client) -> Iterator[None]:
    """Also after an error, since a pause that was not found may be out of reach."""
    try:
        yield
    except RaydbgError as error:
        if error.code is ErrorCode.NO_MATCH:
            warn_of_unreached(client)
        raise
    warn_of_unreached(client)


def _complete_selector(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from ..client.api import Client

    try:
        route: RouteOptions = {name: ctx.params.get(name) for name in _ROUTE}
        with Client(**route) as client:
            entries = client.ls(running=True)
    except RaydbgError:
        return []
    words = dict.fromkeys(["all", *(entry.id for entry in entries), *(entry.name for entry in entries)])
    return [word for word in words if word.startswith(typed) and word.replace(".", "").replace("_", "").isalnum()]
