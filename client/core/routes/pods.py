"""Looks up the pods of a `--pods` route, with the user's own kubectl."""

from __future__ import annotations

import json
import shlex
import subprocess
from typing import Any, NamedTuple

from ....common.errors import BadInput, Unreachable
from ....common.text import one_line
from .prefix import Prefix
from .route import MOST_FAR_ENDS, Route

_ANSWER_SECONDS = 180.0  # kubectl may have the user log in first.
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


class Pod(NamedTuple):
    name: str
    uid: str  # A StatefulSet or an operator gives a new pod the name of the one that it replaces.
    phase: str  # Pending, Running, Succeeded, Failed or Unknown.
    prefix: Prefix

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def matching(route: Route) -> list[Pod]:
    """Raises Unreachable if kubectl fails, and BadInput for a selector that is malformed or matches too many."""
    kubectl = ["kubectl", *([f"--namespace={route.namespace}"] if route.namespace else [])]
    command = [*kubectl, "get", "pods", "-l", route.pods, "-o", "json"]
    shown = shlex.join(command[:-2])
    try:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=_ANSWER_SECONDS)
    except OSError as error:
        raise Unreachable(f"cannot run kubectl ({error.strerror}); install it, or use --via", "login") from None
    except subprocess.TimeoutExpired:
        raise Unreachable(f"`{shown}` did not answer in time; check that it works by itself", "pipe") from None
    if done.returncode:
        said = one_line(done.stderr.strip().rpartition("\n")[2])[:300]
        if "unable to parse requirement" in said or "(BadRequest)" in said:
            raise BadInput(f"--pods takes a label selector, such as job-name=train ({said})")
        is_refused = any(word in said for word in ("Unauthorized", "Forbidden", "logged in"))
        text = f"`{shown}` failed ({said}); make that command work by itself first"
        raise Unreachable(text, "login" if is_refused else "pipe")
    try:
        pods = [_pod(item, kubectl, route.remote_command) for item in json.loads(done.stdout)["items"]]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Unreachable(f"`{shown}` gave no list of pods; check that it works by itself", "pipe") from None
    if (live := sum(not pod.has_ended for pod in pods)) > MOST_FAR_ENDS:
        raise BadInput(f"{live} pods match {route.pods}, and the limit is {MOST_FAR_ENDS}; narrow the selector")
    return pods


def _pod(item: dict[str, Any], kubectl: list[str], remote_command: str) -> Pod:
    name = item["metadata"]["name"]
    container = _jobs_container(item)
    words = (*kubectl, "exec", "-i", name, *(["-c", container] if container else []), "--")
    phase = item.get("status", {}).get("phase", "Unknown")
    return Pod(name, item["metadata"].get("uid", name), phase, Prefix(shlex.join(words), words, remote_command))


def _jobs_container(item: dict[str, Any]) -> str:
    """The container to enter, if the pod has several: the one with the hook's variable, or else kubectl's choice."""
    containers = item.get("spec", {}).get("containers", [])
    if len(containers) < 2:
        return ""
    for container in containers:
        if any(variable["name"] == "PYTHONBREAKPOINT" for variable in container.get("env", ())):
            return str(container["name"])
    return str(item["metadata"].get("annotations", {}).get(_DEFAULT_CONTAINER, containers[0]["name"]))
