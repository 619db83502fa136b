"""Every private name of Ray's core that raydbg uses. Where one is missing, that feature is off, with a warning."""

from __future__ import annotations

import os
import sys

from ... import CAPTURE
from ...runtime import guard, job
from ...runtime.fork import PerProcess
from ...runtime.patching import Patch, WrappedCall
from . import libraries_adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager
    from typing import Any

    from ....protocol.ls_entry import Entry

_NAMESPACE = b"raydbg"
_WORKER, _DEBUGGER = "ray._private.worker", "ray.util.rpdb"
_MOST_CAPTURE_BYTES = 8 << 20  # Ray stores a copy of a task's error for each of the task's results.


class _Process:
    def __init__(self) -> None:
        self.is_fork = False  # Ray's connection is then the parent's, until this process makes one itself.
        self.task: dict[str, str] = {}  # The name and id of the worker's task, which Ray tells only its thread.
        self.has_had_task = False

    def after_fork(self, child: _Process) -> None:
        child.is_fork = True


_process = PerProcess(_Process, _Process.after_fork)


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
    """The job's submission id. Empty unless the job came through `ray job submit`."""
    if is_worker() and not _process.value.has_had_task:  # Its job's config is empty yet, and Ray would keep that.
        return ""
    return str(_worker().core_worker.get_job_config().metadata.get("job_submission_id", ""))


def actor() -> Any:
    return worker.actors.get(worker.actor_id) if (worker := _worker()) and is_worker() else None


def id_of(handle: Any) -> str:
    return str(handle._actor_id.hex())


def state_of(handle: Any) -> str | None:
    """The actor's state as the GCS has it: ALIVE, DEAD and so on. None under ray://."""
    return sys.modules["ray._private.state"].actors(id_of(handle)).get("State") if _worker() else None


def kill(handle: Any) -> None:
    sys.modules["ray"].kill(handle)


def has_own_environment() -> bool:
    """Whether the job's runtime_env has more than variables: packages or a Python, say, that the head may lack."""
    runtime_env = sys.modules["ray"].get_runtime_context().runtime_env
    return any(value for key, value in runtime_env.items() if key not in ("env_vars", "config", "_ray_commit"))


def kv_get(key: str) -> str | None:
    from ray.experimental import internal_kv

    value = internal_kv._internal_kv_get(key.encode(), namespace=_NAMESPACE)
    return value.decode() if value else None


def kv_put(key: str, value: str, *, overwrite: bool = True) -> bool:
    """Store a value. True if the key was there already."""
    from ray.experimental import internal_kv

    return bool(internal_kv._internal_kv_put(key.encode(), value.encode(), overwrite, namespace=_NAMESPACE))


def kv_keys(start: str) -> list[str]:
    from ray.experimental import internal_kv

    return [key.decode() for key in internal_kv._internal_kv_list(start.encode(), namespace=_NAMESPACE)]


def describe(entry: Entry, this_thread: bool) -> bool:
    """Fill in what Ray knows. True in a Ray worker."""
    if (worker := _worker()) is None:
        return False
    context = sys.modules["ray"].get_runtime_context()
    labels = entry.labels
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
    """How much of a resource the worker holds. In a placement group, one share shows under several names."""
    return float(max((amount for name, amount in held.items() if name.partition("_group_")[0] == kind), default=0))


def paused_flag() -> AbstractContextManager[None] | None:
    """A context in which Ray's state API shows this thread's task as paused. Flagging the worker costs two threads."""
    in_task = is_worker() and sys.modules["ray"].get_runtime_context().get_task_name()
    return _worker().task_paused_by_debugger() if in_task else None


def task_name() -> str:
    """The name of the task that this thread is running. Ray still knows it while it wraps that task's error."""
    return str(_worker().current_task_name or "")


def around_connect(before: Callable[[Any, bool], None], after: Callable[[], None]) -> list[Patch]:
    """`before` gets a driver's JobConfig, and whether it runs on the cluster.

    Changing the runtime_env any earlier, in ray.init, fails under `ray job submit`.
    """

    def before_connect(call: WrappedCall) -> None:
        if call.get("mode") == sys.modules[_WORKER].SCRIPT_MODE and call.get("job_config") is not None:
            before(call.get("job_config"), True)

    def before_client(call: WrappedCall) -> None:
        before(call.arguments[0]._job_config, False)

    def after_connect(call: WrappedCall) -> None:
        if call.has_returned:
            _process.value.is_fork = False
            after()

    return [
        Patch(_WORKER, "connect", before=before_connect, after=after_connect),
        Patch("ray.client_builder", "ClientBuilder.connect", before=before_client, after=after_connect),
    ]


def around_tasks(start: Callable[[], None], end: Callable[[Any], None], *, first: Callable[[], None]) -> list[Patch]:
    """All but `first` run for every task of a worker, so they must cost next to nothing."""

    def on_start(call: WrappedCall) -> None:
        if not _process.value.has_had_task:
            _process.value.has_had_task = True
            first()
        with guard.Contained("cannot tell which Ray task this is"):
            _process.value.task.update(name=call.arguments[0].current_task_name, id=call.get("task_id").hex())
        start()

    def on_end(call: WrappedCall) -> None:
        _process.value.task.clear()
        end(call.get("task_id"))

    return [
        Patch(_WORKER, "Worker.record_task_log_start", before=on_start),
        Patch(_WORKER, "Worker.record_task_log_end", before=on_end),
    ]


def after_loading_code(then: Callable[[], None]) -> list[Patch]:
    """`then` is called once a worker has fetched a task's function, or an actor's class."""
    names = ("fetch_and_register_remote_function", "load_actor_class")
    return [
        Patch("ray._private.function_manager", f"FunctionActorManager.{name}", after=lambda _: then()) for name in names
    ]


def on_task_error(capture: Callable[[BaseException], bytes | None]) -> list[Patch]:
    """What `capture` gives travels with the task's error, as an attribute of the object that Ray wraps it in."""

    def after_wrapping(call: WrappedCall) -> None:
        is_unpickled = call.caller is not None and call.caller.f_code.co_name == "from_ray_exception"
        if is_unpickled or not call.has_returned or not is_worker():
            return
        # For an error that has come from another task, Ray wraps that task's cause again.
        captured = getattr(sys.exc_info()[1], "__dict__", {}).get(CAPTURE)
        if captured is None and isinstance(cause := call.get("cause"), BaseException):
            captured = capture(cause)
        if captured is not None:
            setattr(call.arguments[0], CAPTURE, captured)

    def after_storing(call: WrappedCall) -> None:
        attributes = vars(call.arguments[0])
        if CAPTURE in attributes:
            stored = attributes[f"{CAPTURE}_stored"] = attributes.get(f"{CAPTURE}_stored", 0) + len(attributes[CAPTURE])
            if stored > _MOST_CAPTURE_BYTES:
                del attributes[CAPTURE]

    def after_converting(call: WrappedCall) -> None:
        if call.has_returned and (captured := vars(call.arguments[0]).get(CAPTURE)) is not None:
            vars(call.result)[CAPTURE] = captured

    return [
        Patch("ray.exceptions", "RayTaskError.__init__", after=after_wrapping),
        Patch("ray.exceptions", "RayTaskError.to_bytes", after=after_storing),
        Patch("ray.exceptions", "RayTaskError.as_instanceof_cause", after=after_converting),
    ]


def replace_set_trace(
    pause_at: Callable[..., None], on_step: Callable[[str], None], on_get: Callable[[str, Any], None]
) -> list[Patch]:
    """The job calls `ray.util.pdb.set_trace()`. Ray calls it too, with a label, before a task to step into."""

    class Caller:
        def __init__(self, label: str) -> None:
            self._label = label

        def set_trace(self, frame: Any = None, *_: object, **__: object) -> None:
            on_get(self._label, frame or sys._getframe(1))

    def before_set_trace(call: WrappedCall) -> None:
        if label := call.get("breakpoint_uuid"):
            on_step(label.decode())
            call.skip()
        else:
            call.run_instead(pause_at, call.caller)

    def before_connect(call: WrappedCall) -> None:
        call.run_instead(Caller, call.get("breakpoint_uuid", ""))

    return [
        Patch(_DEBUGGER, "set_trace", before=before_set_trace),
        Patch(_DEBUGGER, "_driver_set_trace", before=before_set_trace),
        Patch(_DEBUGGER, "_connect_ray_pdb", before=before_connect),
    ]


def replace_post_mortem(is_wanted: Callable[[], bool], on_failure: Callable[[], None]) -> list[Patch]:
    """`on_failure` is called for a task that fails, if `is_wanted` or Ray's own setting asks for a pause."""

    def after_asking(call: WrappedCall) -> None:
        # Ray Data asks too, and would then raise another type of error than it does without us.
        asked_by_data = call.caller is not None and str(call.caller.f_globals.get("__name__")).startswith("ray.data")
        if not asked_by_data and is_wanted():
            call.result = True

    return [
        Patch(_DEBUGGER, "_is_ray_debugger_post_mortem_enabled", after=after_asking),
        Patch(_DEBUGGER, "_post_mortem", before=lambda call: call.run_instead(on_failure)),
    ]


def flag_next_call(label: str, on_actor_call: Callable[[Any, str], None]) -> Callable[[], None]:
    """Have the next remote call stop. Ray does that for tasks; actor calls ignore its flag. Returns the undo."""
    worker, handle = _worker(), sys.modules["ray.actor"].ActorHandle
    original = handle._actor_method_call
    flag = worker.debugger_breakpoint = label.encode()

    def undo() -> None:
        handle._actor_method_call = original
        if worker.debugger_breakpoint == flag:
            worker.debugger_breakpoint = b""

    def before(call: WrappedCall) -> None:
        unused = worker.debugger_breakpoint == flag
        undo()
        if unused:
            on_actor_call(call.arguments[0], call.get("method_name"))

    Patch("ray.actor", "ActorHandle._actor_method_call", before=before).register()
    return undo


def flag_result(label: str) -> None:
    _worker().debugger_get_breakpoint = label


def event_loop_threads() -> list[int]:
    from ...runtime import threads

    return [thread.ident for thread, _ in threads.of_the_job() if thread.name.startswith("AsyncIO Thread")]


def is_object_ref(kind: type) -> bool:
    return kind is job.peek("ray", "ObjectRef")


def object_sizes(refs: list[Any]) -> dict[Any, int]:
    """The sizes of those that are in a node's object store, as far as this process knows. It asks nobody."""
    if (worker := _worker()) is None:
        return {}
    found = worker.core_worker.get_local_object_locations(refs)
    return {ref: facts["object_size"] or 0 for ref, facts in found.items() if facts["node_ids"]}


def task_functions() -> list[Any]:
    """The functions that this worker has loaded to run tasks."""
    if (worker := _worker()) is None:
        return []
    loaded = list(worker.function_actor_manager._function_execution_info.values())
    return [getattr(info, "function", None) for info in loaded]
