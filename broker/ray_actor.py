"""The Ray actor that hosts a broker on the head node. This module is light: jobs import it to start one."""

from __future__ import annotations

import os
from typing import Callable

from ..common import setting_names

NAME = "broker"
NAMESPACE = "raydbg"
_HEAD = "node:__internal_head__"
_UPLINK_SECONDS = 30.0


class BrokerActor:
    def __init__(self, publish: Callable[[str], None], uplink: str) -> None:
        """`publish` tells the cluster the workers' join string, after each restart too. `uplink` is a file."""
        import logging

        import ray

        from ..storage import home
        from .logs import log, log_to
        from .server import BrokerThread, Options

        try:
            log_to(logging.StreamHandler(open(home.path("broker.log"), "a", opener=home.open_private)))  # noqa: SIM115
        except OSError:
            log_to(logging.StreamHandler())
        uplink = uplink or os.environ.get("RAYDBG_UPLINK", "")
        this_actor = ray.get_runtime_context().current_actor
        try:
            thread = BrokerThread(Options(uplink=uplink, kind="ray"), lambda: ray.kill(this_actor))
        except Exception as error:
            log.error("cannot start a broker: %s", error)
            publish(f"!{error}")
            raise
        broker = thread.broker
        broker.on_new_address = lambda: publish(broker.record.address.for_role("worker").reveal())
        broker.on_new_address()


def start(publish: object, uplink: str) -> object:
    """Start the actor unless it exists. It needs no CPU, so it starts while paused tasks hold them all.

    `publish` must unpickle as the function that `BrokerActor` takes under that name.
    """
    import ray

    return (
        ray.remote(BrokerActor)
        .options(
            name=NAME,
            namespace=NAMESPACE,
            lifetime="detached",
            get_if_exists=True,
            max_restarts=-1,
            num_cpus=0,
            resources={_HEAD: 0.001},
            scheduling_strategy="DEFAULT",  # Otherwise a capturing placement group would have to hold it.
            runtime_env={"env_vars": dict.fromkeys(setting_names.TURN_THE_HOOK_ON, "0")},
        )
        .remote(publish, uplink)
    )


def keep_uplink(join_string: str) -> str:
    """Write the join string to a private file on the head, and return that file's path there.

    An actor's arguments lie in Ray's store for anyone on the cluster to read. Those of a task do not.
    """
    import ray

    if ray.util.client.ray.is_connected() or not _is_on_head():
        on_head = ray.remote(_write_uplink).options(num_cpus=0, resources={_HEAD: 0.001}, scheduling_strategy="DEFAULT")
        return str(ray.get(on_head.remote(join_string), timeout=_UPLINK_SECONDS))
    return _write_uplink(join_string)


def _is_on_head() -> bool:
    import ray

    here = ray.get_runtime_context().get_node_id()
    return any(node["NodeID"] == here and _HEAD in node["Resources"] for node in ray.nodes())


def _write_uplink(join_string: str) -> str:
    import hashlib

    from ..storage import home
    from ..storage.atomic import replacing

    file = home.path("uplinks", hashlib.sha256(join_string.encode()).hexdigest()[:16])
    with replacing(file) as temporary, open(temporary, "w", opener=home.open_private) as out:
        out.write(join_string)
    return file


def find() -> object:
    """The broker actor's handle, or None."""
    import ray

    try:
        return ray.get_actor(NAME, namespace=NAMESPACE)
    except ValueError:
        return None
