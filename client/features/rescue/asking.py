"""What the three commands share: which job is meant, and how its processes' failures are told."""

from __future__ import annotations

from typing import Any, TypeVar

from ....common.errors import ErrorCode, RaydbgError
from ....protocol.messages import Group
from ....protocol.operations import Op
from ...core.formatting import answers

Result = TypeVar("Result")


def results(op: Op[Any, Result], groups: list[Group], headline: str) -> list[tuple[Result, Group]]:
    """Each result with its processes. Raises RaydbgError, under the headline, if any has failed."""
    if failures := [group for group in groups if group.error is not None]:
        said = f" {failures[0].error}" if len(groups) == 1 else f"\n{describe_failures(failures)}"
        raise RaydbgError(f"{headline}:{said}")
    return [(result, group) for group in groups if (result := op.result_of(group)) is not None]


def describe_failures(groups: list[Group]) -> str:
    return "\n".join(f"  {answers.name_members(group, {})}: {group.error}" for group in groups)


def without_ended(groups: list[Group]) -> list[Group]:
    return [group for group in groups if group.code is not ErrorCode.ENDED]
