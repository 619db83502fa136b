"""The `raydbg` command. A command's module is imported only when that command is used."""

from __future__ import annotations

import gc
import importlib
import io
import os
import sys
from itertools import takewhile

import click

from ..common.errors import ErrorCode, RaydbgError
from ..common.text import plain
from ..protocol.version import __version__

# Each command's module, under the situation in which `--help` lists it. The README's table has the same order.
_BY_SITUATION = {
    "I have written a breakpoint()": {
        "run": "run",
        "ls": "listing",
        "attach": "attach",
        **dict.fromkeys(("eval", "continue", "mutes", "unmute"), "control"),
    },
    "My job is stuck": {**dict.fromkeys(("why", "stacks", "jobs"), "stuck"), "pause": "control"},
    "My job is slow": {"profile": "profile"},
    "My job runs out of memory": {"memory": "memory"},
    "It crashed overnight": dict.fromkeys(("open", "snapshots", "snapshot"), "snapshots"),
    "My loss is NaN": {"catch": "nan", "diff": "diff"},
    "I cannot restart it": dict.fromkeys(("log", "break", "breakpoints", "clear"), "breakpoints"),
    "I want to fix it without a restart": dict.fromkeys(("reload", "retry", "checkpoint"), "rescue"),
    "I use VS Code or another editor": dict.fromkeys(("vscode", "dap"), "editors"),
    "A colleague or a coding agent is to look": dict.fromkeys(("report", "export", "mcp"), "sharing"),
    "Reaching a cluster": {
        **dict.fromkeys(("connect", "disconnect", "doctor", "pipe"), "routes"),
        "broker": "broker",
        "template": "template",
    },
}
_COMMANDS = {name: module for commands in _BY_SITUATION.values() for name, module in commands.items()}


class _Lazy(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        commands = [value for value in vars(module).values() if isinstance(value, click.Command)]
        return next(command for command in commands if command.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for situation, names in _BY_SITUATION.items():
            commands = [self.get_command(ctx, name) for name in names]
            shown = [command for command in commands if command is not None and not command.hidden]
            with formatter.section(situation):
                formatter.write_dl(
                    [(f"{command.name:{width}}", command.get_short_help_str(limit=200)) for command in shown]
                )


@click.group(cls=_Lazy, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="raydbg")
def cli() -> None:
    """Debug jobs on Ray and Slurm clusters.

    \b
    Example:
      PYTHONBREAKPOINT=raydbg.set_trace python train.py   # the job
      raydbg ls --ssh login                               # your laptop
      raydbg attach --ssh login
    """


def _print_failure(text: str, code: ErrorCode, **details: object) -> None:
    """For --json. The words are searched, since the failure may be that they cannot be parsed."""
    words = list(takewhile(lambda word: word != "--", sys.argv[1:]))
    if "--json" in words and words[0] != "run":
        import json

        print(json.dumps({"error": plain(text), "code": code.value, **details}))


def main() -> None:
    gc.set_threshold(100_000)  # At Python's default, a third of the time for a large job goes to the collector.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = cli.main(prog_name="raydbg", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        _print_failure(error.format_message(), ErrorCode.BAD_INPUT)
        status = error.exit_code
    except RaydbgError as error:
        print(f"error: {plain(str(error))}", file=sys.stderr)
        _print_failure(str(error), error.code, **error.details)
        status = error.exit_status
    except (click.Abort, KeyboardInterrupt):
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = 1
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"error: {where}{error.strerror or error}. Try: raydbg doctor", file=sys.stderr)
        _print_failure(f"{where}{error.strerror or error}", ErrorCode.FAILED)
        status = 1
    gc.freeze()  # Python's exit then skips its search for garbage, which takes a seventh of a short command's time.
    sys.exit(status or 0)
