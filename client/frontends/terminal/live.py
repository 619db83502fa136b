"""`raydbg ls --watch`: the pauses grouped by line, with a preview of the chosen one's source."""

from __future__ import annotations

import asyncio
import contextlib

from prompt_toolkit import Application
from prompt_toolkit.data_structures import Point
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window

from ....common.errors import RaydbgError
from ....common.formats import count, format_ranks, name_ranks
from ....common.text import one_line
from ....protocol import jobs, operations
from ....protocol.ls_entry import Entry
from ....protocol.messages import Output
from ....protocol.selectors import Selector
from ...api import Client
from ...core.brokers.view import View
from ...core.formatting import colour, table
from . import attaching

_POLL_SECONDS = 0.1
_PREVIEW_ROWS = 13
_ROWS_PER_LINE = 200


def watch(client: Client, selector: str | None, *, running: bool) -> None:
    with View(client, Selector(selector), running=running, follow=True) as view:
        view.refresh()
        screen = _Screen(client, view.keep_fresh())
        while (entry := screen.run()) is not None:
            try:
                attaching.at_prompt(client, [entry])
            except RaydbgError as error:
                screen.notice = str(error)


class _Screen:
    def __init__(self, client: Client, view: View) -> None:
        self.notice = ""
        self._client, self._view = client, view
        self._groups: list[list[Entry]] = []
        self._shown: list[Entry] = []
        self._known = {entry.id for entry in view.entries()}
        self._chosen: Entry | None = None
        self._row = 0
        self._preview: tuple[tuple[str, float | None] | None, str] = (None, "")

    def run(self) -> Entry | None:
        keys = KeyBindings()
        for names, step in ((("up", "k"), -1), (("down", "j"), 1), (("pageup",), -10), (("pagedown",), 10)):
            for name in names:
                keys.add(name)(lambda event, step=step: self._move(step))
        for name in ("q", "c-c", "c-d"):
            keys.add(name)(lambda event: event.app.exit(result=None))

        @keys.add("enter")
        def _(event: KeyPressEvent) -> None:
            if self._chosen is not None:
                self.notice = ""
                event.app.exit(result=self._chosen)

        rows = FormattedTextControl(self._rows, get_cursor_position=lambda: Point(0, self._row))
        windows = [
            Window(rows, always_hide_cursor=True),
            Window(height=1, char="-"),
            Window(FormattedTextControl(lambda: ANSI(self._preview[1])), height=_PREVIEW_ROWS),
            Window(FormattedTextControl(self._status), height=1, style="reverse"),
        ]
        app: Application[Entry | None] = Application(
            Layout(HSplit(windows)), key_bindings=keys, full_screen=True, refresh_interval=1.0
        )

        def start() -> None:
            app.create_background_task(self._follow(app))
            app.create_background_task(self._fetch_previews(app))

        return app.run(pre_run=start)

    def _move(self, step: int) -> None:
        ids = [entry.id for entry in self._shown]
        index = ids.index(self._chosen.id) + step if self._chosen and self._chosen.id in ids else 0
        self._chosen = self._shown[max(0, min(index, len(ids) - 1))] if ids else None

    async def _follow(self, app: Application[Entry | None]) -> None:
        version = -1
        while True:
            if version != self._view.version:
                version, entries = self._view.version, self._view.entries()
                if any(entry.stopped and entry.id not in self._known for entry in entries):
                    app.output.bell()
                self._known = {entry.id for entry in entries if entry.stopped}
                self._groups = [sorted(group, key=lambda entry: entry.rank or 0) for group in table.by_line(entries)]
                self._shown = [entry for group in self._groups for entry in group[:_ROWS_PER_LINE]]
                self._move(0)
                app.invalidate()
            await asyncio.sleep(_POLL_SECONDS)

    async def _fetch_previews(self, app: Application[Entry | None]) -> None:
        while True:
            entry = self._chosen
            key = (entry.id, entry.paused_at) if entry else None
            if key != self._preview[0]:
                text = ""
                with contextlib.suppress(RaydbgError):
                    if entry is not None:
                        groups = await asyncio.to_thread(
                            self._client.call, operations.PREVIEW, None, f"id={entry.id}", deadline=2
                        )
                        text = colour.render(Output(groups[0].value or groups[0].error or "", "source"))
                self._preview = key, text
                app.invalidate()
            await asyncio.sleep(_POLL_SECONDS)

    def _rows(self) -> StyleAndTextTuples:
        lines: list[tuple[str, str]] = []
        self._row = 0
        job_names = jobs.names_among(group[0] for group in self._groups)
        for group in self._groups:
            first = group[0]
            place = f"{first.where} in {first.function}" if first.stopped else f"{first.name}, running"
            place = f"job {job_names[first.job]}, {place}" if job_names else place
            title = f"{place}: {count(len(group), 'task')}"
            if ranks := format_ranks(entry.rank for entry in group):
                title += f", {name_ranks(ranks)}"
            lines.append(("bold", title))
            for entry in group[:_ROWS_PER_LINE]:
                if self._chosen is not None and entry.id == self._chosen.id:
                    self._row = len(lines)
                    lines.append(("reverse", f"> {_describe(entry)}"))
                else:
                    lines.append(("", f"  {_describe(entry)}"))
            if len(group) > _ROWS_PER_LINE:
                lines.append(("", f"  and {len(group) - _ROWS_PER_LINE} more; a selector narrows the view"))
        if not lines:
            lines = [("", "Nothing is paused yet." if self._view.connected else "Waiting for a broker...")]
        return [(style, f"{one_line(text)}\n") for style, text in lines]

    def _status(self) -> str:
        return " " + one_line(
            self._client.reactor.failure or self.notice or "Up and Down choose, Enter attaches, q leaves"
        )


def _describe(entry: Entry) -> str:
    parts = [
        entry.id,
        entry.name,
        "" if entry.rank is None else f"rank {entry.rank}",
        entry.host,
        f"held by {entry.holder}" if entry.holder else "",
        table.time_left(entry, "resumes "),
        entry.exception or "",
    ]
    return "  ".join(filter(None, parts))
