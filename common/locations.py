"""What a user types for a breakpoint or a logpoint: a location, a condition and a message."""

from __future__ import annotations

import ast
import re
import zlib
from typing import NamedTuple

from . import limits
from .errors import BadInput
from .formats import unwrap
from .text import clip

_HOW = "write FILE:LINE, such as train.py:88, or a function, such as model.Block.forward"
# FILE:LINE, to which editors add a column, or the form that a traceback has.
_FILE_AND_LINE = re.compile(r'(.+?) ?: ?([0-9]{1,9})(?::[0-9]{1,9})?:?|(?:File ")?(.+)", line ([0-9]{1,9})(?:, in .*)?')


class Location(NamedTuple):
    file: str = ""  # The end of a path.
    line: int = 0
    function: str = ""  # A dotted name. With a file, it is looked for only there.

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part)


def parse(text: str) -> Location:
    word = unwrap(text)
    if len(word) > limits.ARMED_TEXT_CHARS:
        raise BadInput(f"a location has at most {limits.ARMED_TEXT_CHARS:,} characters; {_HOW}")
    if found := _FILE_AND_LINE.fullmatch(word):
        if line := int(found[2] or found[4]):
            return Location(_path(found[1] or found[3]), line)
        raise BadInput(f"{word!r} names line 0, and lines count from 1")
    file, _, function = word.removesuffix("()").replace("::", ":").rpartition(":")
    if word.endswith(".py") or not all(part.isidentifier() for part in function.split(".")):
        raise BadInput(f"{clip(word, 100)!r} is not a location; {_HOW}")
    if file and not file.endswith(".py"):  # As in an entry point: package.module:function.
        return Location(function=f"{file}.{function}")
    return Location(_path(file), 0, function)


def parse_list(text: str) -> list[Location]:
    """Parse the value of RAYDBG_BREAK."""
    found = list(dict.fromkeys(parse(part) for part in re.split(r"[,;\n]", unwrap(text)) if part.strip()))
    if len(found) > limits.ARMED_ITEMS:
        raise BadInput(f"it names more than {limits.ARMED_ITEMS} locations")
    return found


def condition_source(condition: str) -> str:
    """The condition as a Python expression. Raises BadInput."""
    hint = "; to compare, write ==" if re.search(r"(?<![=!<>])=(?!=)", condition) else ""
    return _checked(condition.strip(), condition, "the condition", hint)


def check_expression(expression: str, what: str) -> None:
    """Raise BadInput unless the expression is valid Python."""
    _checked(expression.strip(), expression, what, "")


def message_source(message: str) -> str:
    """The message as a Python f-string. Raises BadInput."""
    if found := re.fullmatch(r"""f(["'])(.*)\1""", message, re.DOTALL):  # It was copied from code.
        message = found[2]
    quotes = next((quotes for quotes in ("'''", '"""') if quotes not in message), None)
    if quotes is None:
        raise BadInput("a message cannot hold both kinds of triple quotes")
    # With the space, a message may end in a quote or a backslash.
    source = f"rf{quotes}{message} {quotes}[:-1]"
    return _checked(source, message, "the message", "; it is written like an f-string: 'step {step} loss {loss:.3f}'")


def digest(text: str) -> str:
    """A checksum of source text, which tells whether the laptop's file is the one that runs."""
    lines = "\n".join(map(str.rstrip, text.rstrip().splitlines()))
    return f"{zlib.crc32(lines.encode('utf-8', 'replace')):08x}"


def _checked(source: str, typed: str, what: str, hint: str) -> str:
    if len(typed) > limits.ARMED_TEXT_CHARS:
        raise BadInput(
            f"{what} has more than {limits.ARMED_TEXT_CHARS:,} characters; call a function of the job instead"
        )
    try:
        compile(ast.parse(source, mode="eval"), "<stdin>", "eval", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        why = getattr(error, "msg", "it is nested too deeply, or is not text")
        raise BadInput(f"{what} {clip(typed, 100)!r} is not valid ({why}){hint}") from None
    return source


def _path(text: str) -> str:
    """The end of a path, after its last `..` or `~`. What lies before may be another folder in the job."""
    parts = text.strip().replace("\\", "/").split("/")
    start = max((index + 1 for index, part in enumerate(parts[:-1]) if part in ("..", "~")), default=0)
    return "/".join(part for part in parts[start:] if part != ".")
