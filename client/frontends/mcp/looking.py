"""The tools that only look. None runs code in a job or on this machine, or writes a file."""

import dataclasses
from typing import Annotated, Any, Optional

from pydantic import Field

from ....common.errors import ErrorCode, Unreachable
from ....protocol import jobs
from ....protocol.ls_entry import Entry
from .connection import Connection

Json = dict[str, Any]
Selector = Annotated[
    Optional[str],
    Field(
        description="Which processes: job=ID, rank=0-3, pid=N, an id, or several with commas. Omit it for the only job."
    ),
]
Target = Annotated[
    str,
    Field(description="The id of a process, a pause or a snapshot, or a selector such as job=4711,rank=3 or pid=4121."),
]
Thread = Annotated[
    str, Field(description="A thread's name. By default the one that has failed, is paused, or is in your code.")
]
FrameNumber = Annotated[
    Optional[int], Field(description="As `frames` numbers them. By default your own innermost frame.")
]
Seconds = Annotated[float, Field(description="How long to watch the job.", gt=0, le=120)]

_MOST_SNAPSHOTS = 20


class LookingTools:
    """The docstring of each tool is what the agent reads."""

    NAMES = ("overview", "why", "stacks", "memory", "profile", "frames", "variable", "source")

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def overview(self) -> Json:
        """List the jobs (running, pending, or ended lately), the paused tasks and the newest snapshots. Start here."""
        client, pauses = self._connection.client, []
        found = client.jobs(ended=True)
        try:
            pauses = client.ls()
        except Unreachable as error:
            if error.code is not ErrorCode.NO_BROKER:
                client.on_gap(f"the pauses: {error}")
        snapshots = client.snapshots()
        if snapshots[_MOST_SNAPSHOTS:]:
            client.on_gap(f"{len(snapshots) - _MOST_SNAPSHOTS:,} older snapshots; `why` names the one of any job")
        return {
            "jobs": [job.to_json() for job in found],
            "pauses": list(map(brief_entry, pauses)),
            "snapshots": [
                {**brief_entry(listed.entry), "cause": listed.header.cause, "saved_at": listed.to_json()["saved_at"]}
                for listed in snapshots[:_MOST_SNAPSHOTS]
            ],
        }

    def why(self, selector: Selector = None, seconds: Seconds = 3) -> Json:
        """Say why a job is stuck, slow or pending, or how it ended. Then give a suspect, or the snapshot, to `frames`.

        The text ends with a command for people. In its place, use `frames`, and compare a suspect with another rank.
        """
        verdict = self._connection.client.why(selector, sample=seconds)
        return {**verdict.to_json(), "suspects": list(map(brief_entry, verdict.suspects))}

    def stacks(self, selector: Selector = None) -> Json:
        """Show where every thread of a running job's processes is, as one tree in which equal stacks are folded."""
        return {"text": self._connection.client.stack_tree(selector).render()}

    def memory(self, selector: Selector = None, seconds: Seconds = 5) -> Json:
        """Say which variables hold a running job's memory, which of them grow, and how near its limit is.

        Then read that variable with `variable`, and the code that fills it with `source`.
        """
        found = self._connection.client.memory(selector, sample=seconds)
        wanted = ("name", "rank", "pid", "pss", "growth_per_second", "limit", "seconds_left")
        processes = [process.to_json() for process in found.processes]
        rows = [{**{key: process[key] for key in wanted}, "holders": process["holders"][:5]} for process in processes]
        return {"text": found.text, "processes": rows}

    def profile(self, selector: Selector = None, seconds: Seconds = 10) -> Json:
        """Say where a running job's time goes, rank beside rank: data, compute or collectives, and which functions."""
        found = self._connection.client.profile(selector, duration=seconds).to_json()
        rows = [
            {**{key: process[key] for key in ("name", "rank", "pid", "phases")}, "functions": process["functions"][:5]}
            for process in found["processes"]
        ]
        return {"text": found["text"], "processes": rows}

    def frames(self, target: Target, thread: Thread = "") -> Json:
        """Show one process's stack, oldest frame first, with its error, its source, and a line for each variable.

        It reads a snapshot, a paused task or a running process, which is not stopped. Credentials are left out.
        """
        process = self._connection.client.frames(target, thread=thread)
        return {
            "headline": process.headline,
            "error": process.error,
            "findings": process.findings,
            "thread": process.stack.name,
            "frames": list(map(_brief_frame, process.stack.frames)),
            "caused_by": [
                {"error": cause.name, "frames": list(map(_brief_frame, cause.frames))} for cause in process.causes
            ],
            "other_threads": {other.name: [_place(frame) for frame in other.frames[-6:]] for other in process.threads},
            "notes": process.notes,
            "command": process.facts.get("command"),
        }

    def variable(
        self,
        target: Target,
        path: Annotated[
            str, Field(description="Such as loss, batch['ids'], self.layers[2].weight or x[0, :5]. No calls.")
        ],
        frame: FrameNumber = None,
        thread: Thread = "",
    ) -> Json:
        """Read one variable or a part of it: its items or attributes, and a tensor's statistics, histogram and NaNs."""
        found, where = self._connection.client.variable(target, path, frame=frame, thread=thread)
        return {**dataclasses.asdict(found), "frame": where.number, "in": _place(where)}

    def source(
        self,
        target: Target,
        frame: FrameNumber = None,
        thread: Thread = "",
        first_line: Annotated[
            Optional[int], Field(description="Show the frame's file from here, not only its function.", ge=1)
        ] = None,
        last_line: Annotated[Optional[int], Field(ge=1)] = None,
    ) -> Json:
        """Show the source that a frame runs, as the job has it, which may differ from the files on this machine."""
        return _brief_frame(
            self._connection.client.source(target, frame=frame, thread=thread, first=first_line, last=last_line)
        )


def brief_entry(entry: Entry) -> Json:
    """An error's message is left to `frames`, for which the job masks the credentials that only it knows."""
    fields = {name: getattr(entry, name) for name in ("id", "name", "state", "reason", "rank", "host", "pid", "where")}
    error_type = entry.exception and entry.exception.partition(":")[0]
    return {
        name: value
        for name, value in {**fields, "job": jobs.name_of(entry), "error": error_type}.items()
        if value not in (None, "")
    }


def _place(frame: Any) -> str:
    return f"{frame.function} ({frame.file}:{frame.line})"


def _brief_frame(frame: Any) -> Json:
    rows = [f"{'->' if number == frame.line else '  '} {number} {text}" for number, text in frame.source]
    variables = {shown.name: shown.text + ("... (cut)" if shown.cut else "") for shown in frame.variables}
    fields = {"in": _place(frame), "library": frame.library, "source": "\n".join(rows), "warning": frame.source_warning}
    fields.update(variables=variables, has_more_variables=frame.has_more_variables)
    return {"frame": frame.number, **{name: value for name, value in fields.items() if value}}
