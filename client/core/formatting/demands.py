"""Ray's tasks, actors and placement groups, with the resources that they hold or wait for."""

from __future__ import annotations

from ....protocol.stacks import RayDemand


def holders(demands: list[RayDemand], waiting: list[RayDemand]) -> list[RayDemand]:
    wanted = {name for demand in waiting for name in demand.resources}
    return [demand for demand in demands if not demand.waiting and wanted & demand.resources.keys()]


def describe(demand: RayDemand) -> str:
    amounts = ", ".join(f"{amount:g} {name}" for name, amount in demand.resources.items())
    times = f" x {demand.count}" if demand.count > 1 else ""
    detail = f" ({demand.detail})" if demand.detail else ""
    return f"{demand.kind} {demand.name}{times}: {amounts}{detail}"
