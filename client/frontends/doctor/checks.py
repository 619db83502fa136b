"""Follows the route as a client would, hop by hop. Beyond a pipe, the doctor at the far end goes on."""

from __future__ import annotations

import json
import subprocess
import time

from ....common.errors import ProtocolError, RaydbgError, Unreachable
from ....common.formats import count
from ....protocol.address import CA, Address
from ....protocol.messages import Problem, Welcome
from ....protocol.version import __version__
from ....storage import home, records
from ....transport.dial import dial
from ...api import Client
from ...core.routes import route as routes
from . import host, ray_nodes
from .findings import BROKEN, NOTE, OK, CheckResult
from .host import here

_FAR_SECONDS = 120
_BROKER_HOPS = ("name", "tcp", "tls", "token")
_ELSEWHERE = "; for a job elsewhere add --ssh HOST"
_FIXES = {
    "name": "start the broker with --advertise and an address, or a name that resolves here",
    "tcp": "start the broker again if it has ended; behind a firewall, use --ssh HOST, or --uplink on the broker",
    "proxy": "have the proxy allow CONNECT to that port, or put the broker on a port that it allows, such as 443",
    "tls": "get a fresh join string with: raydbg broker address",
    "srun": "check that `srun --jobid JOB --overlap true` works; else have the broker dial out with --uplink",
    "uplink": "check that the upper broker runs, and that this host, or its https_proxy, can dial it",
    "record": "on Ray, wait for the first pause, which starts one; without Ray, have the job run "
    f"`raydbg broker start --detach` with the same RAYDBG_HOME{_ELSEWHERE}",
}


def examine(given: routes.Route) -> list[CheckResult]:
    results = [host.version()]
    try:
        route = routes.resolve(given)
        if route.is_pipe:
            return results + _beyond_pipe(route)
        results += [host.hook(), host.proxy(), *host.limits()]
        results += _at_address(route.address) if route.address else _of_records()
    except RaydbgError as error:
        results.append(_broken(getattr(error, "hop", "address"), str(error)))
    return results


def _broken(hop: str, message: str, status: str = BROKEN) -> CheckResult:
    """The result for an error. Our messages end in their fix, after the last semicolon outside brackets."""
    text, split, fix = message.rpartition("; ")
    if not split or fix.count(")") > fix.count("("):
        text, fix = message, _FIXES.get(hop, "see the broker's log, broker.log in RAYDBG_HOME")
    return here(hop, status, text, fix)


def _beyond_pipe(route: routes.Route) -> list[CheckResult]:
    began = time.monotonic()
    with Client(ssh=route.ssh, via=route.via, remote_command=route.remote_command) as client:
        client.scan()
    results = [here("pipe", OK, f"`{route}` starts raydbg ({time.monotonic() - began:.1f}s)")]
    try:
        command = route.command("doctor", "--json")
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_FAR_SECONDS)
        line = next(line for line in done.stdout.splitlines() if b'[{"host"' in line)
        far = [CheckResult.from_json(fields) for fields in json.loads(line[line.index(b'[{"host"') :])]
    except (StopIteration, ValueError, ProtocolError, subprocess.TimeoutExpired):
        return [*results, here("remote", BROKEN, "the doctor there gave no report", "run raydbg doctor there")]
    if far and __version__ not in far[0].text.split():
        far[0].status, far[0].fix = NOTE, f"this side has {__version__}; newer features need both upgraded"
    for result in far:
        result.fix = result.fix.removesuffix(_ELSEWHERE)
    return results + far


def _passed(address: Address, welcome: Welcome | None, failed: str | None = None) -> list[CheckResult]:
    """The hops before the one that failed, or all of them."""
    texts = {
        "name": f"{', '.join(endpoint.host for endpoint in address.endpoints)}: at least one resolves",
        "tcp": f"port {address.endpoints[0].port} is reached",
        "tls": "a CA vouches for the certificate" if address.pin == CA else "the certificate matches the pin",
        "token": f"the {address.role} token is accepted",
    }
    reached = {"proxy": "tcp", "srun": "tcp", "ingress": "token", "version": "token", "broker": "token"}
    end = reached.get(failed or "", failed)
    if end in _BROKER_HOPS:
        hops = _BROKER_HOPS[: _BROKER_HOPS.index(end)]
    elif failed:
        hops = ()
    else:
        hops = _BROKER_HOPS
    results = [here(hop, OK, texts[hop]) for hop in hops]
    if welcome is not None:
        same = welcome.version == __version__
        text = f"{welcome.broker} on {welcome.host} runs raydbg {welcome.version}"
        results.append(here("broker", OK if same else NOTE, text, "newer features need both sides upgraded"))
        if welcome.uplink_problem:
            results.append(_broken("uplink", welcome.uplink_problem))
    return results


def _at_address(value: str) -> list[CheckResult]:
    address = home.load_address(value)
    results = [here("address", OK, f"a {address.role}'s join string for {address}")]
    try:
        dialled = dial(address)
    except Unreachable as error:
        return [*results, *_passed(address, None, error.hop), _broken(error.hop, str(error))]
    dialled.connection.close()
    probed = ray_nodes.examine([address], expected=False) if address.role != "uplink" else []
    return results + _passed(address, dialled.welcome) + probed


def _of_records() -> list[CheckResult]:
    found, unreadable = records.load()
    with Client(records_only=True) as client:
        welcomes = {handle.welcome.broker: handle.welcome for handle in client.scan()}
        problems = [problem for problem in client.problems if problem.text not in unreadable]
    status = NOTE if welcomes else BROKEN  # One broker that is gone does not matter while another answers.
    results = [_broken("record", text, status) for text in unreadable]
    if not found:
        return results or [_broken("record", f"no broker has a record in {home.path('brokers')}")]
    results.append(here("record", OK, f"{count(len(found), 'broker record')} in {home.path('brokers')}"))
    live = [record for record in found if record.id in welcomes]
    for record in live:
        results += _passed(record.address, welcomes[record.id])
    for problem in problems or ([] if live else [Problem("record", "the recorded brokers have ended")]):
        if len(found) == 1:
            results += _passed(found[0].address, None, problem.hop)
        results.append(_broken(problem.hop, problem.text, status))
    if live:
        results += ray_nodes.examine(
            [record.address for record in live], expected=any(record.kind == "ray" for record in live)
        )
    return results
