"""The prompt's commands. This table drives `help`, completion and docs/prompt.md."""

from __future__ import annotations

import codeop
import re
import warnings
from typing import NamedTuple

from .errors import RaydbgError


class Spec(NamedTuple):
    section: str
    name: str
    aliases: tuple[str, ...]
    arguments: str
    summary: str

    @property
    def usage(self) -> str:
        return f"{self.name} {self.arguments}".strip()


def _section(title: str, *rows: tuple[str, str, str]) -> list[Spec]:
    return [Spec(title, names.split()[0], tuple(names.split()[1:]), *rest) for names, *rest in rows]


COMMANDS = [
    *_section(
        "Moving",
        ("next n", "", "Run to the next line of this function"),
        ("step s", "", "Run to the next line, entering calls"),
        ("return r", "", "Run until this function returns"),
        ("until unt", "[LINE]", "Run to a later line"),
        ("continue c cont", "", "Run on, and follow the task to its next stop"),
        ("jump j", "LINE", "Make LINE the next one to run"),
        ("remote", "", "Run on, and stop inside the next Ray task or actor call"),
        ("get", "", "Run on, and stop at the caller's ray.get of this task"),
    ),
    *_section(
        "Looking",
        ("list l", "[FIRST[, LAST]]", "Show source around the current line"),
        ("longlist ll", "", "Show the whole function"),
        ("source", "EXPR", "Show the source of an object"),
        ("where w bt", "[COUNT or all]", "Show the stack, or its newest frames; with `all`, libraries' frames too"),
        ("up u", "[lib] [COUNT]", "Select an older frame; with `lib`, a library's too"),
        ("down d", "[lib] [COUNT]", "Select a newer frame; with `lib`, a library's too"),
        ("args a", "", "Show the function's arguments"),
        ("retval rv", "", "Show the value being returned"),
        ("exceptions", "[NUMBER]", "List chained exceptions, or move to one"),
    ),
    *_section(
        "Evaluating",
        ("p", "EXPR", "Print a value"),
        ("pp", "EXPR", "Pretty-print a value"),
        ("whatis", "EXPR", "Show a value's type"),
        ("info", "EXPR", "Summarise arrays, tensors, modules, data frames and containers of them"),
        ("memory", "", "Show which variables hold the process's memory"),
        ("save", "EXPR FILE", "Copy a value to a file on your machine"),
        ("more", "", "Show more of output that was cut"),
        ("display", "[EXPR]", "Show a value at each stop where it has changed"),
        ("undisplay", "[EXPR]", "Stop showing a value"),
        ("interact", "", "Start a Python prompt on a copy of the frame's names"),
        ("debug", "CODE", "Step through CODE in a nested prompt"),
    ),
    *_section(
        "Breakpoints",
        ("break b", "[[FILE:]LINE or FUNCTION[, CONDITION]]", "Set a breakpoint, or list them"),
        ("tbreak", "[[FILE:]LINE or FUNCTION[, CONDITION]]", "Set a breakpoint that stops once"),
        (
            "jobbreak",
            "[FILE:]LINE or FUNCTION[, CONDITION]",
            "Set a breakpoint for the whole job, as `raydbg break` does",
        ),
        ("clear cl", "[FILE:LINE or NUMBER...]", "Delete breakpoints"),
        ("disable", "NUMBER...", "Turn breakpoints off"),
        ("enable", "NUMBER...", "Turn breakpoints on"),
        ("condition", "NUMBER [CONDITION]", "Set or remove a breakpoint's condition"),
        ("ignore", "NUMBER [COUNT]", "Pass a breakpoint COUNT times"),
        ("commands", "[NUMBER]", "Give a breakpoint commands to run, up to `end`"),
    ),
    *_section(
        "Fixing",
        (
            "reload",
            "FILE... or --undo",
            "Give the whole job the code in these files on your machine, as `raydbg reload` does",
        ),
        ("retry", "[--start-over]", "Under raydbg.retry, run what has failed again"),
    ),
    *_section(
        "The session",
        ("tasks", "", "List the other pauses"),
        ("switch", "[SELECTOR]", "Move to another pause; this one stays paused"),
        ("focus", "[SELECTOR]", "In a group, send commands to some members; alone, to all again"),
        ("detach", "", "Leave; the task stays paused"),
        ("quit q exit", "", "The same as detach; under `raydbg run` it ends the job"),
        ("abort", "", "Raise bdb.BdbQuit in the task"),
        ("alias", "[NAME [COMMAND]]", "Define or show aliases"),
        ("unalias", "NAME", "Delete an alias"),
        ("run restart", "", "Refused: a cluster job cannot restart in place"),
        ("help h ?", "[COMMAND]", "List the commands, or explain one"),
    ),
]
BY_NAME = {name: spec for spec in COMMANDS for name in (spec.name, *spec.aliases)}
_ASSIGNS = re.compile(r"(?:[-+*/%@&|^]|//|\*\*|<<|>>)?=|[!<>]=")
_OPERATES = re.compile(r"[*/%@&|^<>]|[-+] ")


def split(line: str) -> tuple[Spec | None, str]:
    """The command on a line and its argument, or (None, source) if the line is Python.

    A bare `n` or `c` is always the command, so that scripts mean the same in every frame. `n + 1`,
    `c.shape`, `a[0]` and `l = []` are Python.
    """
    stripped = line.strip()
    if stripped.startswith("!"):
        return None, stripped[1:].lstrip()
    found = re.match(r"(\?|\w+)(\s*)(.*)", stripped, re.DOTALL)
    spec = BY_NAME.get(found[1]) if found else None
    if found is None or spec is None:
        return None, line
    word, gap, rest = found.groups()
    if rest and word != "?":
        glued = not gap and not (spec.name in ("p", "pp") and rest[0] in "('\"")
        operates = _OPERATES.match(rest) and not (spec.name == "reload" and re.match(r"/\S", rest))
        if glued or _ASSIGNS.match(rest) or operates or not spec.arguments:
            return None, line
        # `w` is a common name for weights, so `w -1` is Python.
        if spec.name == "where":
            minus = "" if word == "w" else "-?"
            if not re.fullmatch(rf"{minus}\d{{1,9}}|all|lib", rest):
                return None, line
    return spec, rest


def help_on(word: str, offered: list[Spec]) -> str:
    """The help on one command. If `word` is empty, the list of commands."""
    if spec := next((command for command in offered if word in (command.name, *command.aliases)), None):
        aliases = f" (also: {', '.join(spec.aliases)})" if spec.aliases else ""
        return f"{spec.usage}{aliases}\n    {spec.summary}."
    if word:
        raise RaydbgError(f"No help on {word!r}; `help` lists the commands, and `!help({word})` asks Python")
    import textwrap

    rows = []
    for section in dict.fromkeys(spec.section for spec in offered):
        names = ["/".join((spec.name, *spec.aliases[:1])) for spec in offered if spec.section == section]
        rows.append(textwrap.fill("  ".join(names), 79, initial_indent=f"{section:13}", subsequent_indent=" " * 13))
    return "\n".join([*rows, "Anything else is Python. `help COMMAND` explains one command."])


def is_complete(source: str) -> bool:
    """Whether a prompt may send this Python source, or must ask for another line."""
    import ast

    compiler = codeop.CommandCompiler()
    compiler.compiler.flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return compiler(source.lstrip(" \t"), "<stdin>", "single") is not None
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        return True
