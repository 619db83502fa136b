"""Finds, or starts, the broker of a Ray cluster.

Ray's key-value store holds only the workers' join string, since on older Ray anyone who reaches the GCS
can read it. A child of a Ray process cannot call the GCS; it asks through `helper` instead.
"""

from __future__ import annotations

import contextlib
import os
import time
from functools import partial

from ... import RAY_CLUSTER, RAY_JOB
from ...runtime import environment, guard
from . import adapter, children, pickled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ....protocol.address import Address

_BROKER_KEY = "broker"
_START_SECONDS = 60.0
_USUAL_SECONDS = 3.0


def after_connect() -> None:
    if not adapter.is_connected():
        return
    tell_children()
    if adapter.is_worker():
        return
    if given := os.environ.get("RAYDBG_ADDRESS", "").strip():
        from ....storage import home

        adapter.kv_put(f"worker:{adapter.job_id()}", home.load_address(given).for_role("worker").reveal())
    if file := _uplink_on_head():
        adapter.kv_put(f"uplink:{adapter.job_id()}", file)


def _uplink_on_head() -> str:
    """The file on the head node that holds this process's RAYDBG_UPLINK, if it has one."""
    if not (given := os.environ.get("RAYDBG_UPLINK", "").strip()):
        return ""
    from ....broker import ray_actor
    from ....storage import home

    return ray_actor.keep_uplink(home.load_address(given).for_role("uplink").reveal())


def tell_children() -> None:
    with guard.Contained("cannot tell this process's children their Ray job"):
        if gcs := adapter.gcs_address():
            environment.replace(RAY_CLUSTER, f"{adapter.job_id()}@{gcs}")
            environment.replace(RAY_JOB, f"{adapter.job_key()} {adapter.submission_id()}")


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
        elif children.knows_cluster():
            texts = [_start_from_helper()]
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


def start(job: str, *, in_helper: bool = False) -> str:
    """Start the broker's actor unless it runs, and give the workers' join string.

    An actor inherits its creator's runtime_env, which may not work on the head, or may be what brings raydbg.
    So one that does not come up is ended, and the other way is tried: from here, or from a helper that has none.
    """
    from ....broker import ray_actor

    before = adapter.kv_get(_BROKER_KEY)
    actor = ray_actor.find()
    if actor is not None:
        with contextlib.suppress(RuntimeError):
            return _await_address(actor, before)
    if in_helper or not adapter.gcs_address():
        return _start_from_here(job)
    ways = (_start_from_helper, partial(_start_from_here, job))
    first, second = ways if adapter.has_own_environment() else ways[::-1]
    with contextlib.suppress(RuntimeError):
        return first()
    return second()


def _start_from_here(job: str) -> str:
    from ....broker import ray_actor

    before = adapter.kv_get(_BROKER_KEY)
    actor = ray_actor.start(pickled.PUBLISH, adapter.kv_get(f"uplink:{job}") or _uplink_on_head())
    return _await_address(actor, before)


def _start_from_helper() -> str:
    from . import helper

    return helper.ask(helper.START_BROKER, 2 * _START_SECONDS)


def _await_address(actor: object, before: str | None) -> str:
    """Polls the store rather than call ray.get, which would hand the paused task's CPU to another."""
    began = time.monotonic()
    state = None
    while (text := adapter.kv_get(_BROKER_KEY)) == before and state not in ("ALIVE", "DEAD"):
        if time.monotonic() > began + _START_SECONDS:
            break
        if time.monotonic() > began + _USUAL_SECONDS:
            state = adapter.state_of(actor)
        time.sleep(0.02 if state is None else 0.5)
    if text == before and state not in ("ALIVE", None):
        adapter.kill(actor)  # Which frees its name.
    elif text and not text.startswith("!"):
        return text
    raise RuntimeError(text[1:] if text and text[0] == "!" else "its actor did not come up; is raydbg on the head?")
