"""Tells by a file's path whose code it is. A job uses it on itself, and a scout on what it reads from outside."""

_STARTERS = ("threading.py", "runpy.py", "asyncio/", "concurrent/", "multiprocessing/", "contextlib.py")
_HELPERS = ("multiprocessing.resource_tracker", "multiprocessing.forkserver", "raydbg")


def is_library(file: str, standard_library: str) -> bool:
    """`standard_library` is that folder's path, with a slash at its end."""
    return file.startswith((standard_library, "<frozen ", "python/ray/")) or "-packages/" in file


def is_plumbing(file: str, standard_library: str) -> bool:
    """Whether it merely starts the job's code: a Ray worker's loop, a thread's bootstrap."""
    return (
        "-packages/ray/" in file
        or file.startswith(("python/ray/", "<frozen runpy"))
        or (file.startswith(standard_library) and file[len(standard_library) :].startswith(_STARTERS))
    )


def is_helper_program(command: list[str]) -> bool:
    """Whether this Python command is one of Ray's processes, a helper of multiprocessing, or raydbg's own.

    They inherit the job's variables, but are not the job.
    """
    script = next((word for word in command[1:] if not word.startswith("-")), "")
    return script.rpartition("/")[2] in ("ray", "raydbg") or any(
        word.startswith(("ray.", *_HELPERS, *(f"from {each}" for each in _HELPERS)))
        or any(f"/ray/{folder}/" in word for folder in ("_private", "dashboard", "autoscaler"))
        for word in command[1:4]
    )
