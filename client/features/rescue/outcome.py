"""What a reload has done in a job, as data and in words."""

from __future__ import annotations

import dataclasses
from typing import Any

from ....common.formats import count
from ....common.text import one_line
from ....protocol import fold
from ....protocol.features.rescue import Changes
from ....protocol.messages import Group
from ...core.formatting import answers

_Answers = list[tuple[Changes, Group]]


@dataclasses.dataclass
class Reloaded:
    id: str  # Empty if the job was left as it is.
    job: str
    files: list[str]
    paths: list[str]  # On the cluster, of those that the job has loaded.
    is_undone: bool
    processes: int
    same_step: bool  # Whether ranks were held at one step as their code changed.
    changed: list[str]
    added: list[str]
    not_applied: list[str]
    notes: list[str]

    @property
    def summary(self) -> str:
        verbs = ("restored", "removed") if self.is_undone else ("changed", "added")
        parts = [f"{verb} {', '.join(names)}" for verb, names in zip(verbs, (self.changed, self.added)) if names]
        return "; ".join(parts) or "no function that is loaded has changed"

    @property
    def text(self) -> str:
        files = ", ".join(self.files)
        where = f"{count(self.processes, 'process')} of job {self.job}" + (
            ", at the same step" if self.same_step else ""
        )
        if self.is_undone:
            rows = [f"Took back the reload of {files} in {where}."]
        elif self.id:
            rows = [f"Reloaded {files} in {where}."]
        else:
            rows = [f"No function of {files} has changed, so job {self.job} is left as it is."]
        labels = ("restored", "removed") if self.is_undone else ("changed", "added")
        rows += [f"  file     {path}" for path in self.paths]
        rows += [f"  {label:8} {name}" for label, names in zip(labels, (self.changed, self.added)) for name in names]
        if self.not_applied:
            rows += ["Not applied:", *(f"  {sentence}" for sentence in self.not_applied)]
        return "\n".join(map(one_line, rows + self.notes))

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, **vars(self)}


def of(reload_id: str, job: str, results: _Answers, *, is_undone: bool, same_step: bool = False) -> Reloaded:
    def union(field: str) -> list[str]:
        return list(dict.fromkeys(name for changes, _ in results for name in getattr(changes, field)))

    files = [path.rpartition("/")[2] for path in union("files")]
    processes = sum(group.count for changes, group in results if changes.files)
    not_applied = [sentence + _where(sentence, results, processes) for sentence in union("not_applied")]
    loaded = {path.rpartition("/")[2] for path in union("paths")}
    waiting = [
        f"The job has not imported {name} yet, and gets the new code as it does."
        for name in files
        if name not in loaded
    ]
    lists = union("changed"), union("added"), not_applied, union("notes") + ([] if is_undone else waiting)
    return Reloaded(reload_id, job, files, union("paths"), is_undone, processes, same_step, *lists)


def _where(sentence: str, results: _Answers, processes: int) -> str:
    """Names the processes of which the sentence holds, unless that is all of them."""
    groups = [dataclasses.replace(group, value="") for changes, group in results if sentence in changes.not_applied]
    (members,) = fold.fold(groups)
    return "" if members.count == processes else f" ({answers.name_members(members, {})})"
