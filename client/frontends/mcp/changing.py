"""The tools of --allow-changes, which run code in a job, stop it or change it."""

import contextlib
from typing import Annotated, Literal, Optional

from pydantic import Field

from ....common.errors import RaydbgError
from ....protocol.armed import ITEM_LABEL
from ....protocol.messages import Group
from ...core.armed import descriptions
from ...core.formatting import answers
from .connection import Connection
from .looking import Json, Selector, brief_entry

Pauses = Annotated[str, Field(description="A pause's id, or a selector such as all or job=4711,rank=0.")]
Wait = Annotated[float, Field(description="The most seconds to wait for it to stop.", gt=0, le=600)]


class ChangingTools:
    """The docstring of each tool is what the agent reads."""

    NAMES = ("evaluate", "pause", "set_breakpoint", "clear_breakpoints", "step", "reload", "retry", "checkpoint")

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._breakpoints: set[str] = set()
        self._pauses: set[str] = set()  # The ids of those that this server has caused.

    def evaluate(
        self,
        selector: Pauses,
        expression: str,
        running: Annotated[bool, Field(description="Also in processes that are not paused.")] = False,
    ) -> Json:
        """Run Python in paused tasks, and fold equal answers. An assignment changes the job. Snapshots cannot."""
        return _answers(self._connection.client.eval(selector, expression, running=running, deadline=30.0))

    def pause(self, selector: Pauses) -> Json:
        """Stop running processes at their next line. All the ranks of a job stop at the same step."""
        client, earlier = self._connection.client, self._pause_ids()
        try:
            groups = client.pause(selector)
        finally:
            interrupted = {entry_id for entry_id, reason in self._pause_ids().items() if reason == "interrupt"}
            self._pauses |= interrupted - earlier.keys()
        return _answers(groups)

    def set_breakpoint(
        self,
        location: Annotated[str, Field(description="FILE:LINE, or a function such as Block.forward.")],
        selector: Selector = None,
        condition: Annotated[Optional[str], Field(description="Stop only where this expression is true.")] = None,
        wait: Wait = 10,
    ) -> Json:
        """Stop each process once at this place, and wait for the first. It lasts no longer than this server."""
        client = self._connection.client
        armed = client.set_breakpoint(location, on=selector, condition=condition, until_closed=True)
        self._breakpoints.add(armed.id)
        pauses = []
        with contextlib.suppress(RaydbgError):
            pauses = client.ls(f"{ITEM_LABEL}={armed.id}", wait=1, timeout=wait)
        self._pauses.update(entry.id for entry in pauses)
        return {"id": armed.id, "text": descriptions.describe(armed), "pauses": list(map(brief_entry, pauses))}

    def clear_breakpoints(self) -> Json:
        """Remove the breakpoints that this server has set. What is paused stays so."""
        cleared = []
        for item_id in list(self._breakpoints):
            with contextlib.suppress(RaydbgError):  # Someone else has cleared it.
                cleared += [armed.id for armed in self._connection.client.clear(item_id)]
        return {"cleared": cleared}

    def step(self, selector: Pauses, how: Literal["next", "step", "return", "continue"], wait: Wait = 30) -> Json:
        """Move paused tasks as pdb does: to the next line, into a call, or to the return. `continue` lets them run on.

        All that match move together, as ranks must across a collective. Then read them with `frames`.
        """
        client = self._connection.client
        client.check_one_job(selector, "step")
        self._note_pauses_at_breakpoints()
        if how == "continue":
            return _answers(client.resume(selector))
        done = client.run(selector, how, group=True, timeout=wait)
        # The prompt's own words quote what was returned or raised, with its credentials.
        pauses = [entry for entry in client.ls(selector) if entry.stopped] if done.ended is None else []
        return {"task": brief_entry(done.entry), "all": list(map(brief_entry, pauses)), "has_ended": bool(done.ended)}

    def reload(
        self,
        files: Annotated[list[str], Field(description="The edited files, on this machine.")],
        selector: Selector = None,
        undo: Annotated[bool, Field(description="Take the last reload back.")] = False,
    ) -> Json:
        """Give a running job's functions the code of these files, in all ranks at one step. The change stays."""
        return self._connection.client.reload(*files, on=selector, undo=undo).to_json()

    def retry(
        self, selector: Pauses, dry_run: Annotated[bool, Field(description="Only say what would run again.")] = False
    ) -> Json:
        """Run the statement that has failed again, after a fix. The job must run under `python -m raydbg.retry`."""
        return _answers(self._connection.client.retry(selector, dry_run=dry_run))

    def checkpoint(
        self,
        selector: Pauses,
        folder: Annotated[str, Field(description="A new folder on the cluster.")],
        names: Annotated[
            Optional[list[str]], Field(description="By default the models and optimizers in reach.")
        ] = None,
    ) -> Json:
        """Save the weights of ranks that are paused or have failed, for torch.distributed.checkpoint.load."""
        return self._connection.client.checkpoint(selector, folder, *(names or ())).to_json()

    def leave(self) -> None:
        """Clear what this server has armed, and let what it has stopped run on."""
        self.clear_breakpoints()
        if self._breakpoints or self._pauses:
            self._note_pauses_at_breakpoints()
            with contextlib.suppress(RaydbgError):
                client = self._connection.client
                ours = [entry.id for entry in client.ls() if entry.id in self._pauses and not entry.exception]
                if ours:
                    client.resume(f"id={','.join(ours)}")

    def _note_pauses_at_breakpoints(self) -> None:
        with contextlib.suppress(RaydbgError):
            pauses = self._connection.client.ls()
            self._pauses.update(entry.id for entry in pauses if entry.labels.get(ITEM_LABEL) in self._breakpoints)

    def _pause_ids(self) -> dict[str, Optional[str]]:
        """Each pause's reason."""
        with contextlib.suppress(RaydbgError):
            return {entry.id: entry.reason for entry in self._connection.client.ls()}
        return {}


def _answers(groups: list[Group]) -> Json:
    return {"answers": answers.to_json(groups)}
