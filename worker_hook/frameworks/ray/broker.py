"""Finds, or starts, the broker of a Ray cluster.

Ray's key-value store holds only the workers' join string, since on older Ray anyone who reaches the GCS
can read it. A child of a Ray process cannot call the GCS; it asks through `helper` instead.
"""

from __future__ import annotations

import os

from ...support import guard
from . import adapter, pickled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ....protocol.address import Address

CLUSTER = "RAYDBG_RAYCLUSTER"  # For children: JOB@GCS.
_BROKER_KEY = "broker"
_START_SECONDS = 60.0
_RESTART_SECONDS = 3.0


def after_connect() -> None:
    if not adapter.is_connected():
        return
    if cluster := adapter.cluster():
        os.environ[CLUSTER] = cluster
    if adapter.is_worker():
        return
    for name, role in (("RAYDBG_ADDRESS", "worker"), ("RAYDBG_UPLINK", "uplink")):
        if value := os.environ.get(name, "").strip():
            from ....transport import home

            adapter.kv_put(f"{role}:{adapter.job_id()}", home.load_address(value).for_role(role).reveal())


def published() -> Iterator[Address]:
    """The broker that this job's driver named, or else the cluster's own."""
    if adapter.is_connected():
        from ....protocol.address import parse_address

        texts = []
        with guard.Contained("cannot ask Ray for the broker"):
            texts = _published(adapter.job_id())
        yield from map(parse_address, texts)


def started(problems: list[str], *, ask_ray: bool) -> Iterator[Address]:
    """A broker on the head node, started if none runs. Without `ask_ray`, only a helper process talks to Ray."""
    from ....protocol.address import parse_address

    try:
        if ask_ray and adapter.is_connected():
            texts = [start(adapter.job_id())]
        elif CLUSTER in os.environ:
            from . import helper

            texts = [helper.ask(helper.Question.BROKER, 2 * _START_SECONDS)]
        else:
            texts = []
    except Exception as error:
        if guard.is_the_jobs(error):
            raise
        problems.insert(0, f"cannot start one on Ray's head node ({str(error).strip()[-200:]})")
        return
    yield from map(parse_address, texts)


def _published(job: str) -> list[str]:
    texts = (adapter.kv_get(key) for key in (f"worker:{job}", _BROKER_KEY))
    return [text for text in texts if text and not text.startswith("!")]


def publish(text: str) -> None:
    """The broker's actor calls this with the workers' join string, or with "!" and why it has none."""
    adapter.kv_put(_BROKER_KEY, text)


def start(job: str) -> str:
    """Polls the store rather than call ray.get, which would hand the paused task's CPU to another."""
    import time

    from ....broker import ray_actor

    before = adapter.kv_get(_BROKER_KEY)
    ray_actor.start(pickled.PUBLISH, adapter.kv_get(f"uplink:{job}") or os.environ.get("RAYDBG_UPLINK", ""))
    deadline = time.monotonic() + (_RESTART_SECONDS if before else _START_SECONDS)
    while (text := adapter.kv_get(_BROKER_KEY)) == before and time.monotonic() < deadline:
        time.sleep(0.05)
    if not text or text.startswith("!"):
        raise RuntimeError(text[1:] if text else "its actor did not come up; is raydbg installed on the head?")
    return text
