"""Makes text from a job safe for a terminal."""

import re

# Whole escape sequences are removed, so that a coloured log line leaves no litter. So is any control code that is
# left, and the marks that reorder text.
_CONTROL = re.compile(
    r"\x1b\[[0-?]{0,64}[ -/]{0,8}[@-~]|\x1b\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def plain(text: str) -> str:
    """Text with line feeds and tabs as its only control codes."""
    return _SURROGATE.sub("\ufffd", _CONTROL.sub("", text))


def one_line(text: str) -> str:
    return plain(text).replace("\n", " ").replace("\t", " ")


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def clip_start(text: str, length: int) -> str:
    """Cut the start of the text. This suits a dotted name, whose end says the most."""
    return text if len(text) <= length else "..." + text[3 - length :]


def excerpt(lines: list[str], line: int, around: int) -> str:
    """Numbered rows of source, with an arrow at `line`."""
    numbers = range(max(1, line - around), min(len(lines), line + around) + 1)
    return "".join(
        f"{number:4} {'->' if number == line else '  '} {lines[number - 1].rstrip()[:500]}\n" for number in numbers
    )
