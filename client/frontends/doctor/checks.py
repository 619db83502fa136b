"""Follows the route as a client would, hop by hop. Beyond a pipe, the doctor at the far end goes on."""

from __future__ import annotations

import json
import subprocess
import time

from ....common.errors import ProtocolError, RaydbgError, Unreachable
from ....common.formats import count
from ....protocol.address import CA, Address
from ....protocol.codec import build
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
_MENDS = {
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
    findings = [host.version()]
    try:
        route = routes.resolve(given)
        if route.is_pipe:
            return findings + _beyond_pipe(route)
        findings += [host.hook(), host.proxy(), *host.limits()]
        findings += _at_address(route.address) if route.address else _of_records()
    except RaydbgError as error:
        findings.append(_broken(getattr(error, "hop", "address"), str(error)))
    return findings


def _broken(hop: str, message: str, status: str = BROKEN) -> CheckResult:
    """Our messages end in their mend, after the last semicolon outside brackets."""
    text, split, mend = message.rpartition("; ")
    if not split or mend.count(")") > mend.count("("):
        text, mend = message, _MENDS.get(hop, "see the broker's log, broker.log in RAYDBG_HOME")
    return here(hop, status, text, mend)


def _beyond_pipe(route: routes.Route) -> list[CheckResult]:
    began = time.monotonic()
    with Client(ssh=route.ssh, via=route.via, remote_command=route.remote_command) as client:
        client.scan()
    findings = [here("pipe", OK, f"`{route}` starts raydbg ({time.monotonic() - began:.1f}s)")]
    try:
        command = route.command("doctor", "--json")
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_FAR_SECONDS)
        line = next(line for line in done.stdout.splitlines() if b'[{"host"' in line)
        far = [build(CheckResult, each) for each in json.loads(line[line.index(b'[{"host"') :])]
    except (StopIteration, ValueError, ProtocolError, subprocess.TimeoutExpired):
        return [*findings, here("remote", BROKEN, "the doctor there gave no report", "run raydbg doctor there")]
    if far and __version__ not in far[0].text.split():
        far[0].status, far[0].mend = NOTE, f"this side has {__version__}; newer features need both upgraded"
    for each in far:
        each.mend = each.mend.removesuffix(_ELSEWHERE)
    return findings + far


def _passed(address: Address, welcome: Welcome | None, failed: str | None = None) -> list[CheckResult]:
    """The hops before the one that failed, or all of them."""
    texts = {
        "name": f"{', '.join(each.host for each in address.endpoints)}: at least one resolves",
        "tcp": f"port {address.endpoints[0].port} is reached",
        "tls": "a CA vouches for the certificate" if address.pin == CA else "the certificate matches the pin",
        "token": f"the {address.role} token is accepted",
    }
    reached = {"proxy": "tcp", "srun": "tcp", "ingress": "token", "version": "token", "broker": "token"}
    end = reached.get(failed or "", failed)
    hops = _BROKER_HOPS[: _BROKER_HOPS.index(end)] if end in _BROKER_HOPS else () if failed else _BROKER_HOPS
    findings = [here(hop, OK, texts[hop]) for hop in hops]
    if welcome is not None:
        same = welcome.version == __version__
        text = f"{welcome.broker} on {welcome.host} runs raydbg {welcome.version}"
        findings.append(here("broker", OK if same else NOTE, text, "newer features need both sides upgraded"))
        if welcome.uplink_problem:
            findings.append(_broken("uplink", welcome.uplink_problem))
    return findings


def _at_address(value: str) -> list[CheckResult]:
    address = home.load_address(value)
    findings = [here("address", OK, f"a {address.role}'s join string for {address}")]
    try:
        dialled = dial(address)
    except Unreachable as error:
        return [*findings, *_passed(address, None, error.hop), _broken(error.hop, str(error))]
    dialled.connection.close()
    probed = ray_nodes.examine([address], expected=False) if address.role != "uplink" else []
    return findings + _passed(address, dialled.welcome) + probed


def _of_records() -> list[CheckResult]:
    found, unreadable = records.load()
    with Client(records_only=True) as client:
        welcomes = {each.welcome.broker: each.welcome for each in client.scan()}
        problems = [each for each in client.problems if each.text not in unreadable]
    status = NOTE if welcomes else BROKEN  # One broker that is gone does not matter while another answers.
    findings = [_broken("record", text, status) for text in unreadable]
    if not found:
        return findings or [_broken("record", f"no broker has a record in {home.path('brokers')}")]
    findings.append(here("record", OK, f"{count(len(found), 'broker record')} in {home.path('brokers')}"))
    live = [record for record in found if record.id in welcomes]
    for record in live:
        findings += _passed(record.address, welcomes[record.id])
    for problem in problems or ([] if live else [Problem("record", "the recorded brokers have ended")]):
        findings += _passed(found[0].address, None, problem.hop) if len(found) == 1 else []
        findings.append(_broken(problem.hop, problem.text, status))
    if live:
        findings += ray_nodes.examine(
            [each.address for each in live], expected=any(each.kind == "ray" for each in live)
        )
    return findings
