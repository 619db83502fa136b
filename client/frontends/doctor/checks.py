"""Follows the route as a client would, hop by hop. Beyond a pipe, the doctor at the far end goes on."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from ....common.errors import ErrorCode, ProtocolError, RaydbgError, Unreachable
from ....common.formats import count
from ....protocol.address import CA, Address
from ....protocol.messages import Problem, Welcome
from ....protocol.version import __version__
from ....storage import home, records
from ....transport.dial import dial
from ...core.brokers.broker_set import BrokerSet
from ...core.processes import job_list
from ...core.processes.process_list import ProcessList
from ...core.routes import route as routes
from ...core.routes.pipe import Pipe
from . import host, ray_nodes
from .findings import BROKEN, NOTE, OK, CheckResult
from .host import here

_FAR_SECONDS = 120
_DEADLINE_SECONDS = 5.0
_JOBS_NAMED = 4
_BROKER_HOPS = ("name", "tcp", "tls", "token")
_ELSEWHERE = "; for a job elsewhere add --ssh HOST"
_FIXES = {
    "name": "start the broker with --advertise and an address, or a name that resolves here",
    "tcp": "start the broker again if it has ended; behind a firewall, use --ssh HOST, or --uplink on the broker",
    "proxy": "have the proxy allow CONNECT to that port, or put the broker on a port that it allows, such as 443",
    "tls": "get a fresh join string with: raydbg broker address",
    "srun": "check that `srun --jobid JOB --overlap true` works; else have the broker dial out with --uplink",
    "uplink": "check that the upper broker runs, and that this host, or its https_proxy, can dial it",
    "record": "delete that file; the next pause gets a new broker",
}


def examine(given: routes.Route) -> list[CheckResult]:
    results = [host.version()]
    try:
        # Unlike other commands, this one also checks the join string that the jobs on this host use.
        is_for_jobs = not (given.address or given.is_pipe) and routes.workers_address()
        route = routes.Route(os.environ["RAYDBG_ADDRESS"]) if is_for_jobs else routes.resolve(given)
        if route.is_pipe:
            return results + _beyond_pipes(route)
        results += [host.hook(), *host.flight_recorder(), host.proxy(), *host.limits()]
        results += _at_address(route.address) if route.address else _without_address()
    except RaydbgError as error:
        results.append(_broken(getattr(error, "hop", "address"), str(error)))
    return results


def _broken(hop: str, message: str, status: str = BROKEN) -> CheckResult:
    """The result for an error. Our messages end in their fix, after the last semicolon outside brackets."""
    text, split, fix = message.rpartition("; ")
    if not split or fix.count(")") > fix.count("("):
        text, fix = message, _FIXES.get(hop, "see the broker's log, broker.log in RAYDBG_HOME")
    return here(hop, status, text, fix)


def _beyond_pipes(route: routes.Route) -> list[CheckResult]:
    began = time.monotonic()
    with contextlib.closing(BrokerSet(route)) as brokers:
        pipes, problems = brokers.pipes()
    seconds = time.monotonic() - began
    results = [here("pipe", OK, f"`{pipe.prefix}` starts raydbg ({seconds:.1f}s)") for pipe in pipes]
    for problem in problems:
        results.append(_broken(problem.hop, problem.text, NOTE if problem.code is ErrorCode.ENDED else BROKEN))
    with ThreadPoolExecutor(len(pipes)) as pool:
        return results + [result for far in pool.map(_at_far_end, pipes) for result in far]


def _at_far_end(pipe: Pipe) -> list[CheckResult]:
    try:
        command = pipe.prefix.command("doctor", "--json")
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_FAR_SECONDS)
        line = next(line for line in done.stdout.splitlines() if b'[{"host"' in line)
        far = [CheckResult.from_json(fields) for fields in json.loads(line[line.index(b'[{"host"') :])]
    except (StopIteration, ValueError, ProtocolError, subprocess.TimeoutExpired):
        return [here("remote", BROKEN, f"the doctor beyond `{pipe.prefix}` gave no report", "run raydbg doctor there")]
    if far and __version__ not in far[0].text.split():
        far[0].status, far[0].fix = NOTE, f"this side has {__version__}; newer features need both upgraded"
    for result in far:
        result.fix = result.fix.removesuffix(_ELSEWHERE)
    return far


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


def _without_address() -> list[CheckResult]:
    """Find the pauses as other commands do, which starts any broker that they need. Then check the brokers."""
    with contextlib.closing(BrokerSet(routes.Route())) as brokers:
        brokers.scan()
        unlisted = [problem for problem in brokers.problems if problem.hop == "request"]
        problems = [problem for problem in brokers.problems if problem not in unlisted]
        # Each rank of a job may run this command, and so inside a job it asks no other node.
        pauses = [] if "SLURM_JOB_ID" in os.environ else [_count_pauses(brokers)]
        welcomes = {handle.welcome.broker: handle.welcome for handle in brokers.scan()}
    return [*_of_records(welcomes, problems), *(_broken(one.hop, one.text) for one in unlisted), *pauses]


def _count_pauses(brokers: BrokerSet) -> CheckResult:
    with ProcessList(brokers, None, _DEADLINE_SECONDS) as process_list:
        jobs = job_list.of(process_list)
        left_out = process_list.node_agents.left_out(with_other_processes=False)
        listed = sum(entry.stopped for entry in process_list.entries)
    pauses, unhooked = sum(job.pauses for job in jobs), [job.id for job in jobs if job.hook is False]
    text = f"{count(pauses, 'pause')} in {count(len(jobs), 'running job')}"
    if pauses > listed:
        fix = "let that process dial a broker, and give it a join string in RAYDBG_ADDRESS; its log says what it tried"
        result = here("pauses", BROKEN, f"{text}, of which no broker lists {pauses - listed}", fix)
    elif unhooked:
        fix = "start a job with PYTHONBREAKPOINT=raydbg.set_trace"
        result = here("pauses", NOTE, f"{text}; the hook is off in {', '.join(unhooked[:_JOBS_NAMED])}", fix)
    elif not jobs:
        result = here("pauses", NOTE, "no job is running here", f"start one{_ELSEWHERE}")
    else:
        result = here("pauses", OK, text)
    result.rows = [f"left out: {reason}" for reason in left_out]
    return result


def _of_records(welcomes: dict[str, Welcome], problems: list[Problem]) -> list[CheckResult]:
    found, unreadable = records.load()
    problems = [problem for problem in problems if problem.text not in unreadable]
    status = NOTE if welcomes else BROKEN  # One broker that is gone does not matter while another answers.
    results = [_broken("record", text, status) for text in unreadable]
    if not found:
        return results or [here("record", OK, f"no broker has a record in {home.path('brokers')}; a pause gets one")]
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
