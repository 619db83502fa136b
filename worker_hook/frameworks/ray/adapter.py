"""Every private name of Ray's core that raydbg uses. Where one is missing, that feature is off, with a warning."""

from __future__ import annotations

import os
import sys

from ...support import guard, on_import
from ...support.fork import PerProcess
from . import libraries_adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager
    from typing import Any

    from ....protocol.ls_entry import Entry

_NAMESPACE = b"raydbg"


class _Process:
    def __init__(self) -> None:
        self.is_fork = False  # Ray's connection is then the parent's, until this process makes one itself.
        self.task: dict[str, str] = {}  # The name and id of the worker's task, which Ray tells only its thread.
        self.has_had_task = False

    def hand_down(self, childs: _Process) -> None:
        childs.is_fork = True


_process = PerProcess(_Process, _Process.hand_down)


def _worker() -> Any:
    """Ray's worker, if this very process is connected. After a fork, any call to the GCS would hang."""
    worker = getattr(sys.modules.get("ray._private.worker"), "global_worker", None)
    usable = worker is not None and worker.connected and hasattr(worker, "core_worker")
    return worker if usable and not _process.value.is_fork else None


def is_connected() -> bool:
    client = getattr(sys.modules.get("ray.util.client"), "ray", None)
    return _worker() is not None or (not _process.value.is_fork and client is not None and client.is_connected())


def is_worker() -> bool:
    return bool((worker := _worker()) and worker.mode == sys.modules["ray._private.worker"].WORKER_MODE)


def job_id() -> str:
    return str(sys.modules["ray"].get_runtime_context().get_job_id())


def job_key() -> str | None:
    """Names this job among those of all clusters. The GCS's address will not do: nodes spell it differently."""
    return f"{job_id()}@{worker.gcs_client.cluster_id.hex()[:8]}" if (worker := _worker()) else None


def gcs_address() -> str | None:
    return worker.gcs_client.address if (worker := _worker()) else None


def submission_id() -> str:
    """Empty unless the job came through `ray job submit`."""
    if is_worker() and not _process.value.has_had_task:  # Its job's config is empty yet, and Ray would keep that.
        return ""
    return str(_worker().core_worker.get_job_config().metadata.get("job_submission_id", ""))


def actor() -> Any:
    return worker.actors.get(worker.actor_id) if (worker := _worker()) and is_worker() else None


def id_of(handle: Any) -> str:
    return str(handle._actor_id.hex())


def state_of(handle: Any) -> str | None:
    """As the GCS has it: ALIVE, DEAD and so on. None under ray://."""
    return sys.modules["ray._private.state"].actors(id_of(handle)).get("State") if _worker() else None


def kill(handle: Any) -> None:
    sys.modules["ray"].kill(handle)


def has_own_environment() -> bool:
    """Whether its runtime_env has more than variables: packages or a Python, say, that the head node may lack."""
    runtime_env = sys.modules["ray"].get_runtime_context().runtime_env
    return any(value for key, value in runtime_env.items() if key not in ("env_vars", "config", "_ray_commit"))


def kv_get(key: str) -> str | None:
    from ray.experimental import internal_kv

    value = internal_kv._internal_kv_get(key.encode(), namespace=_NAMESPACE)
    return value.decode() if value else None


def kv_put(key: str, value: str, *, overwrite: bool = True) -> bool:
    """True if the key was there already."""
    from ray.experimental import internal_kv

    return bool(internal_kv._internal_kv_put(key.encode(), value.encode(), overwrite, namespace=_NAMESPACE))


def kv_keys(start: str) -> list[str]:
    from ray.experimental import internal_kv

    return [key.decode() for key in internal_kv._internal_kv_list(start.encode(), namespace=_NAMESPACE)]


def describe(entry: Entry, this_thread: bool) -> bool:
    """Fill in what Ray knows. True in a Ray worker."""
    if (worker := _worker()) is None:
        return False
    context, labels = sys.modules["ray"].get_runtime_context(), entry.labels
    labels.update({"ray.job_id": context.get_job_id(), "ray.node_id": context.get_node_id()})
    entry.job = job_key() or ""
    labels.pop("ray.submission_id", None)  # That of a parent process.
    if submission := submission_id():
        labels["ray.submission_id"] = submission
    if not is_worker():
        return False
    name = context.get_task_name() if this_thread else _process.value.task.get("name")
    if name:  # A plain thread has a made-up task id and no name.
        entry.name = name
        labels["ray.task_id"] = context.get_task_id() if this_thread else _process.value.task.get("id", "")
    if not worker.actor_id.is_nil():
        labels["ray.actor_id"] = worker.actor_id.hex()
        labels["ray.actor_class"] = type(worker.actors.get(worker.actor_id)).__name__
        if actor_name := worker.core_worker.get_actor_name():
            labels["ray.actor_name"] = os.fsdecode(actor_name)
        if not this_thread:
            entry.name = labels["ray.actor_class"]
    elif not this_thread:
        entry.name = entry.name or "idle Ray worker"
    held = {name: sum(amount for _, amount in shares) for name, shares in worker.core_worker.resource_ids().items()}
    entry.cpus, entry.gpus = (_amount(held, kind) for kind in ("CPU", "GPU"))
    libraries_adapter.describe_training(entry, worker.actors.get(worker.actor_id))
    return True


def _amount(held: dict[str, float], kind: str) -> float:
    """In a placement group, one share shows under several names."""
    return float(max((amount for name, amount in held.items() if name.partition("_group_")[0] == kind), default=0))


def paused_flag() -> AbstractContextManager[None] | None:
    """Inside it, Ray's state API shows this thread's task as paused. Flagging the worker too costs two threads."""
    in_task = is_worker() and sys.modules["ray"].get_runtime_context().get_task_name()
    return _worker().task_paused_by_debugger() if in_task else None


def around_connect(before: Callable[[Any, bool], None], after: Callable[[], None]) -> None:
    """`before` gets a driver's JobConfig, and whether it runs on the cluster.

    Changing the runtime_env any earlier, in ray.init, fails under `ray job submit`.
    """

    def patch_worker(module: Any) -> None:
        connect = module.connect

        def patched(*arguments: Any, **options: Any) -> Any:
            if options.get("mode") == module.SCRIPT_MODE and options.get("job_config") is not None:
                before(options["job_config"], True)
            return finish(connect(*arguments, **options))

        module.connect = patched

    def patch_client(module: Any) -> None:
        connect = module.ClientBuilder.connect

        def patched(self: Any) -> Any:
            before(self._job_config, False)
            return finish(connect(self))

        module.ClientBuilder.connect = patched

    def finish(result: Any) -> Any:
        _process.value.is_fork = False
        after()
        return result

    on_import.call("ray._private.worker", patch_worker)
    on_import.call("ray.client_builder", patch_client)


def around_tasks(start: Callable[[], None], end: Callable[[Any], None], *, first: Callable[[], None]) -> None:
    """All but `first` run for every task of a worker, so they must cost next to nothing."""

    def patch(module: Any) -> None:
        log_start, log_end = module.Worker.record_task_log_start, module.Worker.record_task_log_end

        def on_start(self: Any, task_id: Any, *arguments: Any) -> Any:
            if not _process.value.has_had_task:
                _process.value.has_had_task = True
                first()
            with guard.Contained("cannot tell which Ray task this is"):
                _process.value.task.update(name=self.current_task_name, id=task_id.hex())
            start()
            return log_start(self, task_id, *arguments)

        def on_end(self: Any, task_id: Any, *arguments: Any) -> Any:
            _process.value.task.clear()
            end(task_id)
            return log_end(self, task_id, *arguments)

        module.Worker.record_task_log_start, module.Worker.record_task_log_end = on_start, on_end

    on_import.call("ray._private.worker", patch)


def replace_set_trace(set_trace: Callable[..., None], on_get: Callable[[str, Any], None]) -> None:
    class Caller:
        def __init__(self, breakpoint_uuid: str = "", **_: object) -> None:
            self._label = breakpoint_uuid

        def set_trace(self, frame: Any) -> None:
            on_get(self._label, frame)

    def patch(rpdb: Any) -> None:
        # A job may pickle it. Under Ray's own name it loads on any node, whichever raydbg that has.
        set_trace.__module__, set_trace.__qualname__ = rpdb.__name__, "set_trace"
        rpdb.set_trace = rpdb._driver_set_trace = set_trace
        rpdb._connect_ray_pdb = Caller

    on_import.call("ray.util.rpdb", patch)


def replace_post_mortem(on_failure: Callable[[bool], None]) -> None:
    """`on_failure` is called for every task that fails, with whether Ray's own setting asks for a pause."""

    def patch(rpdb: Any) -> None:
        enabled = rpdb._is_ray_debugger_post_mortem_enabled

        def is_enabled() -> bool:
            # Ray Data asks too, and would then raise another type of error than it does without us.
            caller = sys._getframe().f_back  # None in an async actor, where Cython asks on a fiber.
            asked_by_data = caller is not None and str(caller.f_globals.get("__name__")).startswith("ray.data")
            return bool(enabled() or not asked_by_data)

        rpdb._post_mortem = lambda: on_failure(bool(enabled()))
        rpdb._is_ray_debugger_post_mortem_enabled = is_enabled

    on_import.call("ray.util.rpdb", patch)


def flag_next_call(label: str, on_actor_call: Callable[[Any, str], None]) -> Callable[[], None]:
    """Have the next remote call stop. Ray does that for tasks; actor calls ignore its flag. Returns the undo."""
    worker, handle = _worker(), sys.modules["ray.actor"].ActorHandle
    call = handle._actor_method_call
    flag = worker.debugger_breakpoint = label.encode()

    def undo() -> None:
        handle._actor_method_call = call
        if worker.debugger_breakpoint == flag:
            worker.debugger_breakpoint = b""

    def patched(self: Any, method_name: str, *arguments: Any, **options: Any) -> Any:
        unused = worker.debugger_breakpoint == flag
        undo()
        if unused:
            on_actor_call(self, method_name)
        return call(self, method_name, *arguments, **options)

    handle._actor_method_call = patched
    return undo


def flag_result(label: str) -> None:
    _worker().debugger_get_breakpoint = label


def event_loop_threads() -> list[int]:
    from ...support import threads

    return [thread.ident for thread, _ in threads.of_the_job() if thread.name.startswith("AsyncIO Thread")]
