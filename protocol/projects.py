"""How an editor describes its project to a process that starts, which then decides whether it belongs to it.

The description is a list of lines. Each has a kind, a tab, a name, and perhaps a tab and the marks of a file's text.
A process reads it as it starts, so this imports next to nothing.
"""

from _blake2 import blake2b

FOLDER = "folder"  # The workspace, by its path on the editor's machine or on the cluster.
SCRIPT = "script"  # A file near the top of the workspace, by its name.
FILE = "file"  # A file that has a breakpoint, by its path from the workspace.
JOB = "job"  # An id that the editor's `task` names.

_MOST_MARKS = 24


def marks_of(text: bytes) -> "set[str]":
    """A short hash of each distinct line. Indentation and line ends do not count."""
    lines = {line.strip() for line in text.removeprefix(b"\xef\xbb\xbf").splitlines()} - {b""}
    return {blake2b(line, digest_size=4).hexdigest() for line in lines}


def line_for_file(kind: str, name: str, text: bytes) -> str:
    """The description's line for one file. It has only the lowest marks, which are a fair sample of a long file."""
    return f"{kind}\t{name}\t{' '.join(sorted(marks_of(text))[:_MOST_MARKS])}"


def likeness(sample: str, text: bytes) -> float:
    """The share of the sample's lines that this text has too."""
    wanted = set(sample.split())
    return len(wanted & marks_of(text)) / len(wanted) if wanted else 0.0
