"""Settles which pause `raydbg attach` means."""

from __future__ import annotations

import sys

from ....common.errors import RaydbgError
from ....protocol import jobs
from ....protocol.ls_entry import Entry
from ....protocol.selectors import Selector
from ...api import Client
from ...core.formatting.candidates import no_single_match, to_attach_to

_MOST_CHOICES = 30


def find(client: Client, selector: str | None, *, group: bool, interactive: bool) -> list[Entry]:
    if selector is None:
        entries = [entry for entry in client.ls(wait=0, timeout=0) if entry.stopped] if client.scan() else []
        if not entries:
            if client.problems and client.route.address:
                raise client.unreachable()
            print("Nothing is paused yet; waiting. Ctrl-C gives up.", file=sys.stderr, flush=True)
            entries = to_attach_to(client.ls(wait=1))
    else:
        entries = to_attach_to(client.ls(selector)) or client.ls(selector, running=True)[:1]
    if len(entries) == 1 or (group and entries):
        return entries
    if selector is None and interactive:
        return [_ask(entries)]
    hint = "\nOr add --group, for one prompt on all of them." if entries else ""
    error = no_single_match(selector, entries)
    raise RaydbgError(f"{error}{hint}", error.code)


def _ask(entries: list[Entry]) -> Entry:
    from ...core.formatting import table

    shown = [entry for group in table.by_line(entries) for entry in sorted(group, key=lambda entry: entry.rank or 0)]
    names = jobs.names_among(shown[:_MOST_CHOICES])
    shown[:_MOST_CHOICES] = sorted(shown[:_MOST_CHOICES], key=lambda entry: jobs.in_order(names.get(entry.job, "")))
    header, *rows = table.render(shown[:_MOST_CHOICES], 76, folded=False).splitlines()
    numbers = iter(range(1, len(shown) + 1))
    print(
        f"    {header}",
        *(f"    {row}" if row[0] == " " else f"{next(numbers):2}  {row}" for row in rows),
        sep="\n",
    )
    if len(shown) > _MOST_CHOICES:
        print(f"    and {len(shown) - _MOST_CHOICES} more")
    while True:
        try:
            typed = input("Attach to which? Give a number or a selector [1]: ").strip() or "1"
        except EOFError:
            raise RaydbgError("no pause was chosen") from None
        if typed.isdecimal() and 0 < int(typed) <= len(shown):
            return shown[int(typed) - 1]
        try:
            chosen = Selector(typed).choose(shown)
        except RaydbgError as error:
            print(error)
            continue
        if len(chosen) == 1:
            return chosen[0]
        print(f"{len(chosen)} of these match that.")
