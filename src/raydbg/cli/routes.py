"""The commands that set up and check the way to a cluster."""

from __future__ import annotations

import dataclasses
import os

import click

from ..common.errors import BadInput
from ..common.formats import count
from ..protocol.address import parse_endpoint
from .options import RouteOptions, json_option, print_answer, print_json, route_options, warn_of_unreached, with_timeout


@click.command("connect")
@json_option()
@with_timeout
@route_options
def connect(given: RouteOptions, as_json: bool) -> None:
    """Save a route, so that other commands need none.

    \b
    Example:
      raydbg connect --ssh me@login.example.org
      raydbg connect --pods job-name=train
    """
    from ..client.api import Client
    from ..client.core.routes.route import clients_address

    address = given["address"]
    if not (address or given["ssh"] or any(given["via"]) or given["pods"] is not None):
        raise BadInput("give the route to save: --ssh HOST, --via 'COMMAND', --pods LABEL_SELECTOR or --address FILE")
    with Client(**given) as client:
        brokers = client.brokers() if address else client.scan()
        route = client.route
        warn_of_unreached(client)
    if address and os.path.exists(os.path.expanduser(address)):
        route = dataclasses.replace(route, address=os.path.abspath(os.path.expanduser(address)))
    route.save()
    found = count(len(brokers), "broker") if brokers else "no broker yet"
    done = "Saved the route through" if client.problems and not brokers else "Connected through"
    text = f"{done} {route} ({found}). `raydbg ls` now goes this way; `raydbg disconnect` undoes it."
    print_answer(text, as_json, route=str(route), brokers=len(brokers))
    if clients_address():
        click.echo("warning: RAYDBG_ADDRESS is set, and wins over the saved route", err=True)


@click.command("disconnect")
@json_option()
@with_timeout
def disconnect(as_json: bool) -> None:
    """Forget the saved route, and end the ssh login that it keeps.

    \b
    Example:
      raydbg disconnect
    """
    from ..client.core.routes import route

    try:
        saved = route.saved()
        for prefix in saved.prefixes() if saved else ():
            prefix.log_out()
    finally:
        route.forget()
    text = "No route was saved." if saved is None else f"Forgot the route through {saved}."
    print_answer(text, as_json, route=saved and str(saved))


@click.command("pipe", hidden=True)
@click.option("--to", metavar="HOST:PORT", help="Only copy bytes to and from this port.")
@click.option("--encrypt", is_flag=True, help="Encrypt, even if this does not look like a Slurm step.")
def pipe(to: str | None, encrypt: bool) -> None:
    """The far end of --ssh and --via; raydbg starts it itself.

    \b
    Example:
      ssh login raydbg pipe
    """
    from ..client.frontends import far_end

    far_end.serve(parse_endpoint(to) if to else None, encrypt=encrypt)


@click.command("doctor")
@json_option("Print the findings as JSON.")
@with_timeout
@route_options
def doctor(given: RouteOptions, as_json: bool) -> int:
    """Check each hop, and say how to fix the first broken one.

    Run it on your laptop, or inside the job.

    \b
    Example:
      raydbg doctor --ssh login
    """
    from ..client.core.routes.route import Route
    from ..client.frontends.doctor import checks, findings

    found = checks.examine(Route.of(**given))
    if as_json:
        print_json([result.to_json() for result in found])
    else:
        print(findings.render(found), end="")
    return 1 if any(result.status == findings.BROKEN for result in found) else 0
