"""What an editor sees of a process beside its stops: threads, their frames and sources, and modules."""

from __future__ import annotations

import os
import sys
import zlib
from types import FrameType

from ....protocol import dap
from ....protocol.dap import Json
from ...core.inspection import frames, source
from ...runtime import job, threads
from ...runtime.threads import JobThread

_RUNNING_FRAMES = 1 << 30  # The ids of a running thread's frames start here, far above pydevd's.


def thread_id(ident: int) -> int:
    """The thread's id for an editor. It stays the same after a lost link, and differs between processes."""
    return _number(f"{os.uname().nodename} {os.getpid()} {ident}")


def running_thread(number: int) -> tuple[JobThread, FrameType] | None:
    return next(((thread, frame) for thread, frame in threads.of_the_job() if thread_id(thread.ident) == number), None)


def is_running_frame(frame_id: int) -> bool:
    return frame_id >= _RUNNING_FRAMES


class Stack:
    """Frames as DAP has them, the newest first. It keeps their text, and none of the job's objects."""

    def __init__(self, rows: list[tuple[int, FrameType, int, str]]) -> None:
        """Each row has a frame's id, the frame, its line, and what to put before its name."""
        self.sources: dict[int, str] = {}
        self._modules = [_module_name(frame) for _, frame, _, _ in rows]
        self.frames = [self._describe(*row) for row in rows]

    @classmethod
    def of_running(cls, number: int) -> Stack:
        found = running_thread(number)
        stack = frames.stack_of(found[1])[::-1] if found else []
        first = _RUNNING_FRAMES + number % 100_000 * 10_000
        return cls([(first + index, frame, line, "") for index, (frame, line) in enumerate(stack)])

    def answer(self, arguments: Json) -> Json:
        """The body of the response to `stackTrace`."""
        form = arguments.get("format") or {}
        rows = [{**row, "name": _formatted(row, module, form)} for row, module in zip(self.frames, self._modules)]
        start = arguments.get("startFrame") or 0
        return {"stackFrames": rows[start:][: arguments.get("levels") or None], "totalFrames": len(rows)}

    def _describe(self, frame_id: int, frame: FrameType, line: int, prefix: str) -> Json:
        file = frames.file_of(frame)
        lines, warning = source.of_frame(frame)
        reference = _number(file)
        self.sources[reference] = "".join(lines)
        described = {"name": os.path.basename(file), "path": file, "sourceReference": reference}
        if not file.startswith("<"):
            described["path"] = os.path.abspath(file)
        described.update({"origin": warning} if warning else {"digest": dap.digest(lines)})
        row = {"id": frame_id, "name": prefix + frames.name_of(frame), "line": line, "column": 1, "source": described}
        return {**row, "presentationHint": "normal" if frames.is_written_by_user(frame) else "subtle"}


def modules(arguments: Json) -> Json:
    files = {name: job.peek(name, "__file__") for name in list(sys.modules) if type(name) is str}
    rows = [
        {"id": name, "name": name, "path": file, "isUserCode": frames.is_users_file(file)}
        for name, file in files.items()
        if type(file) is str and not name.startswith(("raydbg", "_raydbg"))
    ]
    start = arguments.get("startModule") or 0
    return {"modules": rows[start:][: arguments.get("moduleCount") or None], "totalModules": len(rows)}


def _module_name(frame: FrameType) -> str:
    name = frame.f_globals.get("__name__")
    return name if type(name) is str else os.path.basename(frames.file_of(frame)).removesuffix(".py")


def _formatted(row: Json, module: str, form: Json) -> str:
    name = str(row["name"])
    if form.get("module"):
        name = module if name == "<module>" else f"{module}.{name}"
    return f"{name} : {row['line']}" if form.get("line") else name


def _number(text: str) -> int:
    return zlib.crc32(os.fsencode(text)) % 0x7FFFFFFF + 1
