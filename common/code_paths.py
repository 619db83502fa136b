"""Tells by a file's path whose code it is. A job uses this on itself, and a node agent on the stacks that it reads."""

_STARTERS = ("threading.py", "runpy.py", "asyncio/", "concurrent/", "multiprocessing/", "contextlib.py", "selectors.py")
_HELPERS = ("multiprocessing.resource_tracker", "multiprocessing.forkserver", "ray.", "raydbg.")


def is_library(file: str, standard_library: str) -> bool:
    """Whether the file is a library's. `standard_library` is that folder's path, with a slash at its end."""
    return file.startswith((standard_library, "<frozen ", "python/ray/")) or "-packages/" in file


def is_plumbing(file: str, standard_library: str) -> bool:
    """Whether the file merely starts the job's code, as a Ray worker's loop or a thread's bootstrap does."""
    return (
        "-packages/ray/" in file
        or file.startswith(("python/ray/", "<frozen runpy"))
        or (file.startswith(standard_library) and file[len(standard_library) :].startswith(_STARTERS))
    )


def is_cell(file: str) -> bool:
    """Whether the file is a notebook's cell."""
    return "ipykernel_" in file or file.startswith("<ipython-input")


def is_generated_method(file: str, function: str) -> bool:
    """Whether a library has made the function from a string, as it does for a dataclass or a named tuple."""
    return file.startswith(("<string>", "<attrs generated")) and function.startswith(("__", "<lambda>"))


def program_of(command: list[str]) -> tuple[str, str]:
    """What a Python command runs: ("-m", a module), ("-c", code) or ("", a script, which may be missing)."""
    words = iter(command[1:])
    for word in words:
        if word in ("-X", "-W"):
            next(words, "")
        elif word[:1] == "-" and word[-1] in "mc" and word[1:].isalpha():
            if (program := next(words, "")) != "raydbg.retry":  # What follows that is the program.
                return f"-{word[-1]}", program
        elif word[:1] != "-":
            return "", word
    return "", ""


def is_helper_program(command: list[str]) -> bool:
    """Whether this Python command is one of Ray's processes, a helper of multiprocessing, or raydbg's own.

    They inherit the job's variables, but are not the job.
    """
    kind, program = program_of(command)
    if kind:
        return f"{program.removeprefix('import sys; ').removeprefix('from ')}.".startswith(_HELPERS)
    in_ray = any(f"/ray/{folder}/" in program for folder in ("_private", "dashboard", "autoscaler"))
    return in_ray or program.rpartition("/")[2] in ("ray", "raydbg")


def is_fork_server(command: list[str]) -> bool:
    """Whether this is multiprocessing's fork server. Its children have the same command, but run the job's code."""
    kind, program = program_of(command)
    return kind == "-c" and "multiprocessing.forkserver" in program
