"""A running broker: its parts put together, its record, and its start and end."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import gc
import math
import os
import secrets
import socket
import sys
import threading
import time
from concurrent.futures import Future
from typing import Callable

from aiohttp import web

from ..common.errors import RaydbgError
from ..protocol import jobs
from ..protocol.address import Address, Endpoint, token_for
from ..protocol.messages import Rekey, Welcome
from ..protocol.version import __version__
from ..storage import records
from ..transport import slurm
from . import identity, listener
from .endpoints import loopback_for, own_endpoints
from .logs import OF_AIOHTTP, log
from .router import Router
from .uplink import Uplink
from .web import Routes

_ASK_SLURM_SECONDS = 600.0


@dataclasses.dataclass(frozen=True)
class Options:
    host: str = ""
    port: int = 0
    advertise: tuple[Endpoint, ...] = ()  # Port 0 means the port that the broker listens on.
    uplink: str = dataclasses.field(default="", repr=False)  # A join string, or a file that holds one.
    kind: str = "manual"
    idle_seconds: float = math.inf  # Stop once no job has had a link or a breakpoint for this long.


class Broker:
    """One broker. Create it inside a running event loop, then await `serve`."""

    def __init__(self, options: Options) -> None:
        _raise_file_limit()
        # At 10,000 links, the default has each fan-out walk every link's objects several times.
        gc.set_threshold(50_000)
        name = secrets.token_hex(4)
        host = socket.gethostname()
        self.router = Router(Welcome(name, host, __version__, [name]))
        self.router.armed_requests.store.load()
        self.uplink = Uplink(self.router, options.uplink) if options.uplink else None
        self.identity = identity.load_or_create()
        self.on_new_address: Callable[[], None] = lambda: None
        self._stopping = asyncio.Event()
        self._idle_seconds = options.idle_seconds
        self._http = web.Server(Routes(self).handle, access_log=None, logger=OF_AIOHTTP)
        sock = listener.bind(options.host, options.port)
        self.listener: listener.Listener = listener.Listener(sock, self.identity.tls_context(), self._http)
        port = sock.getsockname()[1]
        endpoints = [Endpoint(given.host, given.port or port) for given in options.advertise]
        endpoints += own_endpoints(options.host, port)
        address = Address(tuple(dict.fromkeys(endpoints)), self.identity.token, self.identity.pin)
        labels = jobs.slurm_labels(os.environ)
        own = loopback_for(options.host, port)
        self.record = records.Record(
            name,
            address,
            host,
            os.getpid(),
            own,
            options.kind,
            time.time(),
            slurm_job=labels.get("slurm.job_id", ""),
            slurm_node=labels.get("slurm.node", ""),
            slurm_cluster=labels.get("slurm.cluster", ""),
            slurm_array_task=jobs.slurm_id(labels) if "slurm.array_job_id" in labels else "",
            python=sys.executable,
        )
        self._learn_job_end()
        self.recorded = True
        self._save_record()
        self.router.on_control = self._control

    async def serve(self) -> None:
        log.info("broker %s listens on %s", self.record.id, ", ".join(map(str, self.record.address.endpoints)))
        tasks = [asyncio.ensure_future(self._keep_record()), asyncio.ensure_future(self._follow_job_end())]
        if self.uplink is not None:
            tasks.append(asyncio.ensure_future(self.uplink.run()))
        if self._idle_seconds < math.inf:
            tasks.append(asyncio.ensure_future(self._stop_when_idle()))
        try:
            await self._stopping.wait()
        finally:
            self.record.remove()
            self.router.armed_requests.close()
            self.listener.close()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            # Clients first: they must not take a worker that is dismissed for one that has died.
            for peer in sorted(self.router.peers, key=lambda peer: peer.role != "client"):
                self.router.dismiss(peer, "the broker is stopping")
            await self._http.shutdown(1.5)
            log.info("broker %s has stopped", self.record.id)

    def stop(self) -> None:
        self._stopping.set()

    def _control(self, action: str) -> None:
        if action == "stop":
            self.stop()
        elif action == "rekey":
            self._rekey()
        else:
            raise RaydbgError("a broker knows only the actions stop and rekey")

    def _rekey(self) -> None:
        """Take up a rotated token. Jobs keep their links and are given it; clients must show it."""
        try:
            token = identity.load().token
        except FileNotFoundError:
            raise RaydbgError("this broker's key is not in RAYDBG_HOME; restart it for a new token") from None
        if token == self.identity.token:
            return
        self.identity = dataclasses.replace(self.identity, token=token)
        address = dataclasses.replace(self.record.address, token=token)
        self.record = dataclasses.replace(self.record, address=address)
        self._save_record()
        self.on_new_address()
        log.info("the tokens were rotated")
        for peer in self.router.peers:
            if peer.role == "client":
                asyncio.get_running_loop().call_soon(self.router.dismiss, peer, "the token was rotated")
            else:
                peer.mux.send(Rekey(token_for(peer.role, token)))

    def _save_record(self) -> None:
        try:
            self.record.save()
            self.recorded = True
        except OSError as error:
            if self.recorded:
                log.warning("cannot write %s (%s); set RAYDBG_HOME", self.record.file, error.strerror)
            self.recorded = False

    def _learn_job_end(self) -> None:
        """Ask Slurm when the job ends. The environment says so only from Slurm 23.02 on, and misses an extension."""
        if job := self.record.slurm_job:
            left = slurm.seconds_left(job)
            self.router.job_ends = {} if left is None else {job: time.monotonic() + left}

    async def _follow_job_end(self) -> None:
        while True:
            await asyncio.sleep(_ASK_SLURM_SECONDS)
            await asyncio.to_thread(self._learn_job_end)

    async def _stop_when_idle(self) -> None:
        last_needed = time.monotonic()
        while time.monotonic() - last_needed < self._idle_seconds:
            await asyncio.sleep(min(1.0, self._idle_seconds / 4))
            if self.router.armed_requests.store or any(peer.role != "client" for peer in self.router.peers):
                last_needed = time.monotonic()
        self.stop()

    async def _keep_record(self) -> None:
        while True:
            await asyncio.sleep(records.TOUCH_SECONDS)
            try:
                await asyncio.to_thread(os.utime, self.record.file)
            except OSError:
                self._save_record()


class BrokerThread:
    """A broker on a thread of its own, for `raydbg run` and the Ray actor."""

    def __init__(self, options: Options, after_stop: Callable[[], None] = lambda: None) -> None:
        started: Future[tuple[Broker, asyncio.AbstractEventLoop]] = Future()

        async def main() -> None:
            try:
                broker = Broker(options)
            except Exception as error:
                started.set_exception(error)
                return
            started.set_result((broker, asyncio.get_running_loop()))
            await broker.serve()
            after_stop()

        self._thread = threading.Thread(target=asyncio.run, args=(main(),), name="broker", daemon=True)
        self._thread.start()
        self.broker, self._loop = started.result()

    def stop(self) -> None:
        with contextlib.suppress(RuntimeError):  # It has stopped already.
            self._loop.call_soon_threadsafe(self.broker.stop)
        self._thread.join(5)


def _raise_file_limit() -> None:
    import resource

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for soft in (hard, 10240):  # macOS reports no hard limit, yet refuses more than OPEN_MAX.
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
            return
