"""Adds raydbg's configuration to a launch.json, and changes no other byte of it.

The file is JSON with comments and trailing commas. Those are blanked out, at the same offsets, so that
the json module can check the rest and say where things are.
"""

from __future__ import annotations

import codecs
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from ....common.errors import RaydbgError
from ....storage.atomic import replacing

NAME = "raydbg"
_STRING = r'"(?:\\.|[^"\\\n])*"'
_DECODER = json.JSONDecoder()
_SKELETON = '{\n    "version": "0.2.0",\n    "configurations": []\n}\n'


def configuration(port: int) -> dict[str, Any]:
    connect = {"host": "127.0.0.1", "port": port}
    return {"name": NAME, "type": "debugpy", "request": "attach", "connect": connect, "cwd": "${workspaceFolder}"}


def add(file: Path, port: int) -> bool:
    """Add the configuration. False if it was there already."""
    file = Path(os.path.realpath(file))
    data = file.read_bytes() if file.exists() else b""
    bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    try:
        text = data[len(bom) :].decode("utf-8", "surrogateescape")
        if "\0" in text:
            raise ValueError("it is not UTF-8")
        changed = _with_configuration(text, port)
    except (ValueError, RecursionError) as error:
        why = f"{error.msg.lower()} on line {error.lineno}" if isinstance(error, json.JSONDecodeError) else error
        raise RaydbgError(f"{file} is left as it is ({why}); fix that, and run this again") from None
    if changed == text:
        return False
    file.parent.mkdir(exist_ok=True)
    with replacing(str(file)) as temporary:
        Path(temporary).write_bytes(bom + changed.encode("utf-8", "surrogateescape"))
        if file.exists():
            shutil.copymode(file, temporary)
    return True


def _blanked(text: str) -> str:
    def blank(found: re.Match[str]) -> str:
        return found[1] or re.sub(r"[^\r\n]", " ", found[0])

    text = re.sub(rf"({_STRING})|//[^\r\n]*|/\*[\s\S]*?\*/", blank, text)
    return re.sub(rf"({_STRING})|,(?=\s*[\]}}])", blank, text)


def _children(bare: str, start: int) -> dict[str | int, int]:
    """Where each value starts in the valid object or array at `start`."""
    found: dict[str | int, int] = {}
    position = _skip(bare, start + 1)
    while bare[position] not in "]}":
        key: str | int = len(found)
        if bare[start] == "{":
            key, position = _DECODER.raw_decode(bare, position)
            position = _skip(bare, position)
        found[key] = position
        _, end = _DECODER.raw_decode(bare, position)
        position = _skip(bare, end)
    return found


def _skip(bare: str, position: int) -> int:
    return len(bare) - len(bare[position:].lstrip(" \t\r\n,:"))


def _with_configuration(text: str, port: int) -> str:
    found = re.search(r"\r\n|\r|\n", text)
    newline = found[0] if found else os.linesep
    if not _blanked(text).strip():
        text += (newline if text.strip() else "") + _SKELETON.replace("\n", newline)
    bare = _blanked(text)
    parsed = json.loads(bare)
    entries = parsed.get("configurations", []) if isinstance(parsed, dict) else None
    if not isinstance(entries, list):
        raise ValueError('it is not an object with a list of "configurations"')
    top = _skip(bare, 0)
    unit = margin[1] if (margin := re.search(r'[\r\n]([ \t]+)"', bare)) else "    "
    if "configurations" not in parsed:
        return _with_configuration(_insert(text, bare, top, '"configurations": []', newline, unit, 1), port)
    listed = _children(bare, top)["configurations"]
    for index, entry in enumerate(entries):
        if isinstance(entry, dict) and entry.get("name") == NAME:
            if not isinstance(entry.get("connect"), dict) or "port" not in entry["connect"]:
                raise ValueError(f'it has a configuration named "{NAME}" that connects to no port')
            if str(entry["connect"]["port"]) == str(port):
                return text
            start = _children(bare, _children(bare, _children(bare, listed)[index])["connect"])["port"]
            return f"{text[:start]}{port}{text[_DECODER.raw_decode(bare, start)[1] :]}"
    return _insert(text, bare, listed, json.dumps(configuration(port), indent=unit), newline, unit, 2)


def _insert(text: str, bare: str, start: int, item: str, newline: str, unit: str, depth: int) -> str:
    """Insert `item` first in its list, which needs no change to the commas and comments of the other items."""
    line_end = re.match(r"[ \t]*(?=[\r\n])", bare[start + 1 :])
    at = start + 1 + (line_end.end() if line_end and "/*" not in text[start : start + 1 + line_end.end()] else 0)
    lines = "".join(newline + unit * depth + line for line in item.split("\n"))
    if _children(bare, start):
        tail = ","
    elif line_end:
        tail = ""
    else:
        tail = newline + unit * (depth - 1)
    return text[:at] + lines + tail + text[at:]
