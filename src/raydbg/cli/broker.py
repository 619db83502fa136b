"""raydbg broker ..."""

from __future__ import annotations

import dataclasses
import os
import time
from typing import TYPE_CHECKING

import click

from ..common.errors import BadInput, RaydbgError
from ..common.formats import format_duration
from ..common.text import one_line
from ..protocol.address import CA, ROLES, parse_endpoint, parse_prefix
from .options import Duration, json_option, print_answer, print_json, with_timeout

if TYPE_CHECKING:
    from ..client.frontends.own_brokers import OwnBrokers


@click.group("broker")
def broker() -> None:
    """Start and manage brokers. One starts by itself when a pause needs it.

    \b
    Example:
      raydbg broker start --detach
    """


@broker.command()
@click.option("--host", default="", help="Listen on this address alone.  [default: all]")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Listen on this port.  [default: any free one]")
@click.option("--advertise", multiple=True, metavar="HOST[:PORT]", help="Where others reach it; may be repeated.")
@click.option("--detach", is_flag=True, help="Go to the background once it is ready.")
@click.option("--uplink", envvar="RAYDBG_UPLINK", metavar="ADDRESS", help="Dial this broker and show the pauses there.")
@click.option("--dap-port", type=click.IntRange(1, 65535), help="Also serve editors on this loopback port.")
@click.option("--idle", type=Duration(), default="never", help="Stop once no job has had a link for this long.")
def start(
    host: str,
    port: int,
    advertise: tuple[str, ...],
    detach: bool,
    uplink: str | None,
    dap_port: int | None,
    idle: float,
) -> None:
    """Start a broker.

    \b
    Example:
      raydbg broker start --port 7677 --detach
    """
    if os.name != "posix":
        raise RaydbgError("a broker needs Linux or macOS; start it on the cluster")
    from ..broker.server import Options
    from . import serving

    endpoints = tuple(parse_endpoint(part, 0) for given in advertise for part in given.split(","))
    serving.serve(Options(host, port, endpoints, uplink or "", idle_seconds=idle), dap_port, detach=detach)


@broker.command()
@click.argument("name", metavar="[ID]", required=False)
@click.option("--all", "every", is_flag=True, help="Stop all of your brokers.")
@json_option()
@with_timeout
def stop(name: str | None, every: bool, as_json: bool) -> None:
    """Stop a broker. Paused tasks stay paused, and find the next one.

    \b
    Example:
      raydbg broker stop
    """
    with _own_brokers() as own:
        chosen = own.all() if every else [own.one(name, "give an ID, or --all")]
        job = os.environ.get("SLURM_JOB_ID")
        if job and not (every or name) and not chosen[0][0].is_this_jobs:
            raise RaydbgError(f"Slurm job {job} has no broker; to stop another, give an ID ({chosen[0][0].id})")
        for record, handle in chosen:
            own.stop(handle)
            if not as_json:
                print(one_line(f"Stopped broker {record.id} on {record.host}."))
    if as_json:
        print_json([{"id": record.id, "host": record.host} for record, _ in chosen])


@broker.command("list")
@json_option("Print one JSON array.")
@with_timeout
def list_brokers(as_json: bool) -> None:
    """List your brokers that answer.

    \b
    Example:
      raydbg broker list
    """
    with _own_brokers() as own:
        found = [record for record, _ in own.found]
    if as_json:
        fields = ("id", "host", "pid", "kind", "slurm_job")
        print_json(
            [{**{name: getattr(record, name) for name in fields}, "port": record.listens_on.port} for record in found]
        )
        return
    print(f"{'ID':10}{'ADDRESS':28}{'PID':9}{'STARTED BY':12}{'SLURM JOB':11}UP" if found else "No broker is running.")
    for record in found:
        age, place = format_duration(time.time() - record.started), f"{record.host}:{record.listens_on.port} "
        print(one_line(f"{record.id:10}{place:28}{record.pid:<9}{record.kind:12}{record.slurm_id or '-':10} {age}"))


@broker.command()
@click.argument("name", metavar="[ID]", required=False)
@click.option("--role", type=click.Choice(ROLES), default="client", show_default=True, help="What its holder may be.")
@click.option(
    "--ingress", metavar="https://HOST[:PORT][/PREFIX]", help="For use through a TLS ingress, with CA checks."
)
@json_option()
@with_timeout
def address(name: str | None, role: str, ingress: str | None, as_json: bool) -> None:
    """Print a broker's join string. It holds a token: keep it as you would a password.

    \b
    Example:
      (umask 077; raydbg broker address --role worker > ~/worker.address)
    """
    with _own_brokers() as own:
        found = own.one(name, "give an ID")[0].address.for_role(role)
    if ingress is not None:
        if not ingress.startswith("https://"):
            raise BadInput("--ingress takes an https:// URL, such as https://debug.example.org/raydbg")
        host, _, prefix = ingress.removeprefix("https://").partition("/")
        found = dataclasses.replace(found, endpoints=(parse_endpoint(host, 443),), pin=CA, prefix=parse_prefix(prefix))
    print_answer(found.reveal(), as_json, role=role)


@broker.command()
@json_option()
@with_timeout
def rotate(as_json: bool) -> None:
    """Replace the tokens of all your brokers. Connected jobs keep their pauses.

    \b
    Example:
      raydbg broker rotate
    """
    from ..broker import identity

    with _own_brokers() as own:
        identity.rotate()
        for _, handle in own.found:
            own.rekey(handle)
        for problem in own.problems:
            click.echo(one_line(f"warning: one broker may keep the old tokens: {problem.text}"), err=True)
    print_answer("The tokens are replaced. Join strings that were printed before no longer work.", as_json)


def _own_brokers() -> OwnBrokers:
    from ..client.frontends.own_brokers import OwnBrokers

    return OwnBrokers()
