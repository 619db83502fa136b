"""Matches the job's files to the workspace's by their text, so that nobody has to write pathMappings."""

from __future__ import annotations

import itertools
import os
import posixpath
import tokenize
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ....common import line_match
from ....protocol import dap, projects
from ....protocol.dap import Json

_LARGEST_FILE = 5_000_000
_MOST_FOLDERS = 5000
_MOST_SCRIPTS = 40
_SKIPPED = {"node_modules", "site-packages", "__pycache__"}


class Paths:
    def __init__(self, configuration: Json) -> None:
        self.remote_cwd = "/"
        given = configuration.get("pathMappings") or [configuration]
        found = [
            (mapping.get("localRoot"), mapping.get("remoteRoot")) for mapping in given if isinstance(mapping, dict)
        ]
        pairs = [(local, remote) for local, remote in found if isinstance(local, str) and isinstance(remote, str)]
        # VS Code's Python extension adds a mapping of the workspace to itself. That one is not the user's.
        self._mappings = [(Path(local), remote) for local, remote in pairs if local != remote]
        roots = [configuration.get(key) for key in ("workspaceFolder", "cwd")] + [local for local, _ in pairs]
        self._roots = [Path(root) for root in dict.fromkeys(roots) if isinstance(root, str)] or [Path.cwd()]
        self._by_name: dict[str, list[Path]] | None = None
        self._scripts: list[str] | None = None

    def to_editor(self, source: Json) -> Json:
        """The user's own file where there is one; otherwise the job's copy, by reference."""
        digest, remote = source.pop("digest", None), PurePosixPath(source["path"])
        mapped = (local / remote.relative_to(root) for local, root in self._pairs() if remote.is_relative_to(root))
        found = next((path for path in mapped if os.path.isfile(path)), None)
        if found is None and digest is not None:
            found = next((path for path in self._candidates(remote) if _digest(path) == digest), None)
        if found is None:
            return {"origin": "the job's copy", **source}
        return {"name": found.name, "path": str(found)}

    def to_job(self, source: Json, *, with_marks: bool = True) -> Json:
        """What the job needs in order to tell whether one of its files is this one."""
        path = Path(source["path"])
        wanted = {"path": source["path"], "name": path.name}
        if source.get("sourceReference"):
            return {**wanted, "remote": source["path"]}
        for local, root in self._mappings:  # A job takes a relative one from its own working folder.
            if path.is_relative_to(local):
                return {**wanted, "remote": posixpath.join(root, *path.relative_to(local).parts)}
        if not with_marks or (lines := lines_of(path)) is None:
            return wanted
        return {**wanted, "digest": dap.digest(lines), "marks": line_match.marks(lines)}

    def describe_project(self, with_breakpoints: list[str]) -> list[str]:
        """The lines by which a process that starts later recognizes the project. See `protocol/projects.py`."""
        roots = [root for root in self._roots if root.name]
        remote = [root for _, root in self._mappings if root.startswith("/") and root.strip("/")]
        lines = [f"{projects.FOLDER}\t{folder}" for folder in (*roots, *remote)]
        for path in map(Path, with_breakpoints):
            relative = next((path.relative_to(root).as_posix() for root in roots if path.is_relative_to(root)), None)
            lines += _lines_for(projects.FILE, relative or path.name, path)
        if self._scripts is None:
            found = (path for root in roots for pattern in ("*.py", "*/*.py") for path in root.glob(pattern))
            described = (line for path in found for line in _lines_for(projects.SCRIPT, path.name, path))
            self._scripts = list(itertools.islice(described, _MOST_SCRIPTS))
        return lines + self._scripts

    def _pairs(self) -> list[tuple[Path, PurePosixPath]]:
        return [
            (local, PurePosixPath(posixpath.normpath(posixpath.join(self.remote_cwd, remote))))
            for local, remote in self._mappings
        ]

    def _candidates(self, remote: PurePosixPath) -> Iterator[Path]:
        for start in range(1, len(remote.parts)):
            for root in self._roots:
                yield root.joinpath(*remote.parts[start:])
        if "-packages/" not in str(remote):
            yield from self._index().get(remote.name, ())
        yield Path(remote)

    def _index(self) -> dict[str, list[Path]]:
        if self._by_name is None:
            self._by_name = {}
            for root in self._roots:
                for folder, folders, files in itertools.islice(os.walk(root), _MOST_FOLDERS):
                    folders[:] = [name for name in folders if not name.startswith(".") and name not in _SKIPPED]
                    for name in files:
                        if name.endswith(".py"):
                            self._by_name.setdefault(name, []).append(Path(folder, name))
        return self._by_name


def lines_of(file: str | Path) -> list[str] | None:
    try:
        if not os.path.isfile(file) or os.path.getsize(file) > _LARGEST_FILE:
            return None
        with tokenize.open(file) as source:
            return source.readlines()
    except (OSError, SyntaxError, ValueError):
        return None


def _lines_for(kind: str, name: str, file: Path) -> list[str]:
    text = "".join(lines_of(file) or ())
    is_script = kind == projects.SCRIPT
    if not text.strip() or (is_script and file.parent.name in _SKIPPED) or (is_script and name == "__init__.py"):
        return []
    return [projects.line_for_file(kind, name, text.encode("utf-8", "replace"))]


def _digest(file: Path) -> str | None:
    return None if (lines := lines_of(file)) is None else dap.digest(lines)
