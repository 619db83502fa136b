"""Whether a marker file in RAYDBG_HOME/armed is meant for this process. Such a file says that breakpoints are armed.

Every process with the hook on loads this module as it starts, while any job has a marker file. So the module imports
next to nothing, and only a process that a marker file is meant for then loads the debugger.
"""

import os
import sys
from _blake2 import blake2b

from ..protocol import job_keys, projects
from . import AT_START, EDITORS, FOR_EDITORS, NO_SLURM_JOB, RAY_JOB, TERMINAL_OWNER

_LARGEST_FILE = 1 << 20
_ALIKE = {projects.SCRIPT: 0.8, projects.FILE: 0.5}  # With less in common, two files of one name are different files.


def any_applies(folder: str) -> bool:
    """Whether any marker file in this folder is meant for this process."""
    job = os.environ.get(RAY_JOB, "").partition(" ")[0] or job_keys.key_of(os.environ, os.uname()[1], os.getsid(0))
    return _is_unexpired(file_of(folder, job)) or editors_marker_applies(folder)


def file_of(folder: str, job: str) -> str:
    """The path of the job's marker file. Runs from one shell share a job key, but not their first process."""
    run = os.environ.get(TERMINAL_OWNER, "") if job.endswith(f":{os.getsid(0)}") else ""
    name = blake2b(ascii(job + run).encode(), digest_size=8).hexdigest()
    return f"{folder}/{os.environ.get('SLURM_JOB_ID', NO_SLURM_JOB)}/{name}"


def editors_marker_applies(folder: str) -> bool:
    try:
        names = os.listdir(f"{folder}/{FOR_EDITORS}")
    except OSError:
        return False
    for name in names:
        file = f"{folder}/{FOR_EDITORS}/{name}"
        if _is_unexpired(file):
            editor = name.partition("-")[0]
            lines = _read(file).decode("utf-8", "surrogateescape").split("\n")
            if editor in os.environ.get(EDITORS, "").split() or is_of_project(lines):
                return True
    return False


def is_of_project(description: "list[str]") -> bool:
    """Whether this process runs in the editor's workspace or a copy of it, or is of a job that the editor names."""
    script = os.path.realpath(sys.argv[0]) if getattr(sys, "argv", None) and os.path.isfile(sys.argv[0]) else ""
    try:
        folders = list(filter(None, (os.getcwd(), os.path.dirname(script))))
    except OSError:
        return False
    for line in description:
        kind, name, marks = [*line.split("\t"), "", ""][:3]
        files = []
        if kind == projects.JOB and _is_of_job(name):
            return True
        if kind == projects.FOLDER and any(_is_in_workspace(folder, name) for folder in folders):
            return True
        if kind == projects.FILE:
            files = [f"{folder}/{name}" for folder in folders]
        if kind in _ALIKE and os.path.basename(script) == os.path.basename(name):
            files.append(script)
        if any(projects.likeness(marks, _read(file)) >= _ALIKE[kind] for file in files):
            return True
    return False


def _is_in_workspace(folder: str, workspace: str) -> bool:
    """Where the workspace is on another machine, a folder of the same name counts."""
    if os.path.isdir(workspace):
        return f"{folder}/".startswith(f"{os.path.realpath(workspace)}/")
    return workspace.replace("\\", "/").rstrip("/").rpartition("/")[2] in folder.split("/")[1:]


def _is_of_job(name: str) -> bool:
    labels = job_keys.slurm_labels(os.environ)
    ids = (job_keys.slurm_id(labels), labels.get("slurm.job_id"), labels.get("slurm.array_job_id"))
    return name in ids or f'"{name}"' in os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "")


def _is_unexpired(file: str) -> bool:
    """A marker file's modification time says when it expires."""
    try:
        return bool(os.stat(file).st_mtime > AT_START["time"]["time"]())
    except OSError:
        return False


def _read(file: str) -> bytes:
    try:
        if not os.path.isfile(file):
            return b""
        with open(file, "rb") as source:
            return source.read(_LARGEST_FILE)
    except (OSError, ValueError):
        return b""
