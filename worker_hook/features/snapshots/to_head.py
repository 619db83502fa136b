"""Sends a snapshot to Ray's head, where the node that saved it has another home, as on KubeRay."""

from __future__ import annotations

import json
import sys
from typing import Any

from ...integrations.ray import adapter, children, helper
from ...runtime import settings

SECONDS = 30.0
_HEAD = "node:__internal_head__"
_WHERE_THEY_GO = ("RAYDBG_HOME", "RAYDBG_SNAPSHOTS")


def deliver(path: str) -> str | None:
    """Send the file to the head, and give the head's `volumes.warning_for` it. None if it need not be sent.

    A helper sends it, so that the job gets no task and no object of ours. Raises RuntimeError.
    """
    if not children.knows_cluster():
        return None
    given: dict[str, str] = {}
    if adapter.gcs_address():
        ray = sys.modules["ray"]
        node_id = ray.get_runtime_context().get_node_id()
        if any(node["NodeID"] == node_id and _HEAD in node["Resources"] for node in ray.nodes()):
            return None
        given = ray.get_runtime_context().runtime_env.get("env_vars") or {}
    variables = {name: given[name] for name in _WHERE_THEY_GO if name in given}
    return str(json.loads(helper.ask(f"{__name__}:send", SECONDS, json.dumps([path, variables]))))


def send(argument: str) -> str:
    """Runs in the helper. The job's settings say where snapshots go on the head, and otherwise the head's do."""
    import ray

    from ....storage import snapshot_folder, volumes

    path, variables = json.loads(argument)

    def on_head(function: Any, *arguments: object) -> Any:
        options = {"num_cpus": 0, "resources": {_HEAD: 0.001}, "runtime_env": {"env_vars": variables}}
        return ray.get(ray.remote(function).options(**options).remote(*arguments), timeout=SECONDS)

    if not on_head(snapshot_folder.has, path):
        with open(path, "rb") as file:
            on_head(snapshot_folder.receive, path, file.read(), settings.snapshot_quota())
    return json.dumps(on_head(volumes.warning_for_chosen_folder))
