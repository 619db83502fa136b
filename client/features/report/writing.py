"""Lays a report out, as a page or as Markdown. Jinja escapes all that goes into the page."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import re
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from ....common import credential_rules
from ....common.errors import RaydbgError
from ....common.formats import format_ranks
from ....common.text import clip, one_line, plain
from ....protocol.ls_entry import place
from .contents import Contents

KINDS = {".html": "a page", ".md": "a ticket"}
_ISSUE_CHARS = 60_000  # GitHub takes 65,536, and the reader needs room for a few words.
# For Markdown, each in turn until the text fits: frames with their variables, and the characters of one variable.
_DETAIL = ((8, 1000), (4, 300), (2, 100), (1, 60), (0, 0))


@dataclasses.dataclass
class Written:
    path: str
    bytes: int
    job: str
    verdict: str
    left_out: list[str]


def write(contents: Contents, file: Path) -> Written:
    contents.verdict_text, contents.memory = map(credential_rules.masked, (contents.verdict_text, contents.memory))
    data = (as_markdown(contents) if file.suffix.lower() == ".md" else as_page(contents)).encode(
        "utf-8", "backslashreplace"
    )
    file.write_bytes(data)
    return Written(str(file), len(data), contents.job, contents.verdict, contents.left_out)


def as_page(contents: Contents) -> str:
    """The page's own policy lets only its one script and its one style sheet run, and nothing be loaded."""
    style, script = _read("page.css"), _read("page.js")
    policy = f"default-src 'none'; style-src {_hash_of(style)}; script-src {_hash_of(script)}"
    return _template("page.html", autoescape=True).render(vars(contents), style=style, script=script, policy=policy)


def as_markdown(contents: Contents) -> str:
    template = _template("report.md", autoescape=False)
    for frames_in_full, variable_chars in _DETAIL:
        text = template.render(vars(contents), frames_in_full=frames_in_full, variable_chars=variable_chars)
        if len(text) <= _ISSUE_CHARS:
            return text
    raise RaydbgError("this report is too long for a ticket; write it to an .html file, and attach that")


def _template(name: str, *, autoescape: bool) -> jinja2.Template:
    def shown(value: Any) -> Any:
        return plain(value) if type(value) is str else value

    environment = jinja2.Environment(
        autoescape=autoescape, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=shown
    )
    environment.filters.update(fenced=_fenced, code=_code, clip=clip, ranks=format_ranks)
    environment.globals.update(place=place)
    return environment.from_string(_read(name))


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash_of(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _fenced(text: str) -> str:
    """A block of code that nothing in the text can end."""
    fence = _backticks(text, 3)
    return f"{fence}text\n{text.strip(chr(10))}\n{fence}\n"


def _code(text: str) -> str:
    marks = _backticks(text, 1)
    return f"{marks} {one_line(text)} {marks}"


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
