"""Dials brokers from this host: the one that an address names, or all that have records."""

from __future__ import annotations

import socket
import threading
import time
from typing import TYPE_CHECKING, Callable

from ....common.errors import ErrorCode, RaydbgError, Unreachable
from ....protocol.codec import Message
from ....protocol.messages import Goodbye, Problem, Welcome
from ....storage import broker_requests, home, records
from ....storage.records import Record
from ....transport.dial import TIMEOUT_SECONDS, Dialled, dial
from ....transport.reactor import Link, Reactor
from . import route
from .finder import MISSED_PINGS, PING_SECONDS, BrokerHandle, RunningAgents

if TYPE_CHECKING:
    from ....protocol.node_agent import Survey
    from .waiting_pauses import WaitingPauses

_RECORD_SECONDS = 3.0
_SLURM_AFTER_SECONDS = 0.3
# Once one broker has answered, a record that nobody has touched lately gets only this long.
_STALE_SECONDS = 0.3
_FRESH_SECONDS = 60.0
_RETRY_SECONDS = 1.0
_SRUN_RETRY_SECONDS = 30.0  # Each try costs the job a step, and the whole site's controller some work.


class DirectFinder:
    """With `starts_brokers`, a scan of the records also starts a broker for any pause that has asked for one."""

    name = ""

    def __init__(self, reactor: Reactor, address: str = "", *, starts_brokers: bool = True) -> None:
        self.is_beside_jobs = not address  # An address may name a broker that is far from this host.
        self._reactor = reactor
        self._address = address
        self._starts_brokers = starts_brokers
        self._waiting_pauses: WaitingPauses | None = None
        self._linked: dict[str, BrokerHandle] = {}  # By record id; "" for the address.
        self._dialling: dict[str, float] = {}  # Until when a scan waits for each.
        self._failed: dict[str, tuple[float, Problem]] = {}  # When to try each again, and why it failed.
        self._cleanups: list[Callable[[], None]] = []

    def scan(self) -> tuple[list[BrokerHandle], list[Problem]]:
        if self._address:
            problems = self._scan_address()
        else:
            # In this order, since a process withdraws its request once a broker lists it.
            problems = [*self._serve_requests(), *self._scan_records(), *_broker_of_jobs_here()]
        with self._reactor:
            return list(self._linked.values()), problems

    def far_ends(self) -> tuple[list[DirectFinder], list[Problem]]:
        return [self], []

    def start_node_agents(self, survey: Survey, deliver: Callable[[bytes], None]) -> RunningAgents:
        from .broker_starter import BrokerStarter
        from .dispatcher import Dispatcher

        if not self.is_beside_jobs:
            raise RaydbgError("an address leads only to a broker; use --ssh or --via, or RAYDBG_WATCH=1 in the job")
        return Dispatcher(survey, deliver, BrokerStarter(self._dial_all))

    def close(self) -> None:
        while self._cleanups:
            self._cleanups.pop()()

    def _serve_requests(self) -> list[Problem]:
        if not (self._starts_brokers and broker_requests.processes()):
            return []
        from .waiting_pauses import WaitingPauses

        self._waiting_pauses = self._waiting_pauses or WaitingPauses(self._dial_all)
        return self._waiting_pauses.serve()

    def _dial_all(self) -> set[str]:
        self._scan_records()
        with self._reactor:
            return set(self._linked)

    def _forget_lost_links(self) -> None:
        with self._reactor:
            self._linked = {key: handle for key, handle in self._linked.items() if handle.mux.fault is None}

    def _scan_address(self) -> list[Problem]:
        self._forget_lost_links()
        if not self._linked:
            try:
                self._adopt("", dial(home.load_address(self._address).for_role("client"), timeout=TIMEOUT_SECONDS))
            except Unreachable as error:
                return [Problem(error.hop, str(error), error.code)]
        return []

    def _scan_records(self) -> list[Problem]:
        self._forget_lost_links()
        found, unreadable = records.load()
        now = time.monotonic()
        with self._reactor:
            for record in found:
                known = record.id in self._linked or record.id in self._dialling
                failed = self._failed.get(record.id)
                if not known and (failed is None or now > failed[0]):
                    self._dialling[record.id] = now + _timeout_for(record, has_failed=failed is not None)
                    threading.Thread(target=self._reach, args=(record,), daemon=True).start()

        def settled() -> bool:
            return not self._dialling or bool(self._linked and max(self._dialling.values()) <= time.monotonic())

        while not self._reactor.wait(settled, 0.05, drive=False):
            pass
        with self._reactor:
            problems = [self._failed[record.id][1] for record in found if record.id in self._failed]
        return problems + [Problem("record", text) for text in unreadable]

    def _reach(self, record: Record) -> None:
        try:
            if record.slurm_job and not record.local:
                self._reach_in_slurm(record)
            else:
                self._dial(record)
        except Unreachable as error:
            with self._reactor:
                delay = _SRUN_RETRY_SECONDS if error.hop == "srun" else _RETRY_SECONDS
                self._failed[record.id] = time.monotonic() + delay, Problem(error.hop, str(error), error.code)
            record.remove_if_forgotten()
        finally:
            with self._reactor:
                del self._dialling[record.id]
                self._reactor.notify()

    def _dial(self, record: Record) -> None:
        try:
            self._adopt(record.id, dial(record.dialled, timeout=_RECORD_SECONDS))
        except Unreachable as error:
            if error.hop == "version":
                raise Unreachable(f"{error}, and end that broker {_how_to_end(record)}", error.hop) from None
            if error.hop != "tcp" or not record.local or _is_alive(record.pid):
                raise
            record.remove()
            text = f"no broker answers at {record.listens_on} (it has ended); the next pause gets a new one"
            raise Unreachable(text, "tcp", ErrorCode.ENDED) from None

    def _reach_in_slurm(self, record: Record) -> None:
        """A firewall drops packets in silence, so ask Slurm while the direct try is still waiting."""
        from concurrent.futures import Future

        from . import slurm

        direct: Future[None] = Future()

        def try_direct() -> None:
            try:
                direct.set_result(self._dial(record))  # type: ignore[func-returns-value]
            except Unreachable as error:
                direct.set_exception(error)

        threading.Thread(target=try_direct, daemon=True).start()
        self._reactor.wait(direct.done, _SLURM_AFTER_SECONDS, drive=False)
        if record.id in self._linked:
            return
        runs = slurm.job_runs(record)
        if runs is False:
            record.remove()
            text = f"no broker answers at {record.address} (its Slurm job {record.slurm_id} has ended)"
            raise Unreachable(text, code=ErrorCode.ENDED)
        if runs and record.id not in self._linked:
            try:
                hop = slurm.open_hop(record)
                self._cleanups.append(hop.stop)
                self._adopt(record.id, dial(record.address, through=hop.sock))
                return
            except Unreachable as error:
                if (first := direct.exception()) is not None:
                    raise Unreachable(f"{first}, and {error}", error.hop) from None
        if (failure := direct.exception()) is not None and slurm.is_on_another_cluster(record):
            fix = f"its job runs on the cluster {record.slurm_cluster}, so connect to a login node of that one"
            raise Unreachable(f"{failure}; {fix}", "srun")
        direct.result()

    def _adopt(self, key: str, dialled: Dialled) -> None:
        def on_message(message: Message) -> None:
            if isinstance(message, Goodbye):
                link.close(message.text)
            elif isinstance(message, Welcome):
                dialled.welcome.chain = message.chain

        with self._reactor:
            self._failed.pop(key, None)
            self._reactor.notify()
            # An old record may name a port that another of the user's brokers has now.
            if any(handle.welcome.broker == dialled.welcome.broker for handle in self._linked.values()):
                dialled.connection.close()
                return
            link = Link(self._reactor, dialled.connection, dialled.mux, PING_SECONDS, MISSED_PINGS)
            link.mux.on_message = on_message
            self._linked[key and dialled.welcome.broker] = BrokerHandle(dialled.welcome, link.mux)


def _broker_of_jobs_here() -> list[Problem]:
    """A problem if this host's jobs dial a broker for which RAYDBG_ADDRESS gives a client no token."""
    if (address := route.workers_address()) is None:
        return []
    text = f"jobs on {socket.gethostname()} use the broker at {address}, and RAYDBG_ADDRESS has only their token"
    return [Problem("tcp", f"{text}; give a --via command that ends on that broker's host")]


def _timeout_for(record: Record, *, has_failed: bool) -> float:
    """How long a scan waits for this record's broker, if another has answered."""
    if has_failed:
        return 0.0
    return _STALE_SECONDS if record.stale else _FRESH_SECONDS


def _how_to_end(record: Record) -> str:
    """The command that ends a broker of another version, which takes no request to stop.

    Ray would restart one that is only killed.
    """
    if record.kind == "ray":
        program = "import ray; ray.init('auto'); ray.kill(ray.get_actor('broker', namespace='raydbg'))"
        return f'on {record.host} with: python -c "{program}"'
    return f"on {record.host} with: kill {record.pid}"


def _is_alive(pid: int) -> bool:
    import psutil

    return psutil.pid_exists(pid)
