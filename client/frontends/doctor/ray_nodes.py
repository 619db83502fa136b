"""Dials the broker from every node of a Ray cluster. It runs as a program, since Ray may hang or chatter."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import subprocess
import sys
from typing import Any

from ....protocol.address import Address
from .findings import BROKEN, NOTE, OK, CheckResult
from .host import here

_MARK = "raydbg-nodes "
_PROBE_SECONDS = 30


def examine(addresses: list[Address], *, expected: bool) -> list[CheckResult]:
    """Dial from each Ray node. `expected` says that a broker that Ray hosts has answered, so there is a cluster."""
    roots = (os.environ.get("RAY_TMPDIR"), os.environ.get("TMPDIR"), "/tmp")
    started = any(root and os.path.exists(os.path.join(root, "ray", "ray_current_cluster")) for root in roots)
    if not (started or expected or "RAY_ADDRESS" in os.environ) or importlib.util.find_spec("ray") is None:
        return []
    rows = None
    with contextlib.suppress(subprocess.TimeoutExpired):
        done = subprocess.run(
            [sys.executable, "-c", f"from {__name__} import main; main()"],
            input=json.dumps([address.for_role("worker").reveal() for address in addresses]),
            env={**os.environ, "PYTHONBREAKPOINT": "0"},
            capture_output=True,
            text=True,
            timeout=2 * _PROBE_SECONDS,
        )
        rows = next(
            (json.loads(line[len(_MARK) :]) for line in done.stdout.splitlines() if line.startswith(_MARK)), None
        )
    if rows is None:
        return [here("nodes", NOTE, "cannot join a Ray cluster from here", "run raydbg doctor on its head node")]
    failed = [row for row in rows if row["error"]]
    fix = "open the broker's port to those nodes, or start it with --advertise and an address that they reach"
    if any("not installed" in row["error"] for row in failed):
        fix = "install raydbg in Ray's environment on those nodes"
    text = f"{len(rows) - len(failed)} of {len(rows)} Ray nodes reach the broker"
    check_result = here("nodes", BROKEN if failed else OK, text, fix)
    check_result.rows = [f"{'NODE':24} {'ADDRESS':16} BROKER"]
    for row in rows:
        result = row["error"] or f"{row['seconds'] * 1000:.0f} ms"
        check_result.rows.append(f"{row['host']:24} {row['ip']:16} {result}")
    return [check_result]


def main() -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    def probe(texts: list[str]) -> dict[str, Any]:  # Nested, so that it is sent whole to a node that lacks raydbg.
        import time

        try:
            from raydbg.common.errors import Unreachable
            from raydbg.protocol.address import parse_address
            from raydbg.transport.dial import dial
        except ImportError:
            return {"error": "raydbg is not installed"}
        errors = []
        for text in texts:
            began = time.monotonic()
            try:
                dial(parse_address(text), timeout=3).connection.close()
                return {"error": "", "seconds": time.monotonic() - began}
            except Unreachable as error:
                errors.append(str(error))
        return {"error": errors[0]}

    texts = json.load(sys.stdin)
    ray.init(address=os.environ.get("RAY_ADDRESS") or "auto", log_to_driver=False, logging_level="ERROR")
    nodes = [node for node in ray.nodes() if node["Alive"]]
    task = ray.remote(num_cpus=0, max_retries=0)(probe)
    strategies = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    pending = [task.options(scheduling_strategy=strategy).remote(texts) for strategy in strategies]
    ray.wait(pending, num_returns=len(pending), timeout=_PROBE_SECONDS)
    rows = []
    for node, result in zip(nodes, pending):
        try:
            answer = ray.get(result, timeout=0)
        except ray.exceptions.RayError as error:
            answer = {"error": f"the probe did not run ({type(error).__name__})"}
        rows.append({"host": node["NodeManagerHostname"], "ip": node["NodeManagerAddress"], **answer})
    print(_MARK + json.dumps(rows))
