"""Where one breakpoint is in this process. That is worked out when its file's code first runs, or on request."""

from __future__ import annotations

import os
from collections.abc import Sequence
from types import CodeType

from ....common import locations, outline
from ....common.locations import Location
from ....common.outline import Statement
from ....protocol import armed
from ...core.inspection import locating, reloaded
from ...core.inspection.locating import SearchResult
from ...cpython import statements
from ...integrations.cloudpickle import sent_code
from ...integrations.torch import dynamo_adapter


class ResolvedLocation:
    def __init__(self, location: Location) -> None:
        self.location = location
        self.search_result = SearchResult(armed.MISSING)
        self._in_file: dict[str, Statement | None] = {}
        self._generation = reloaded.generation

    @property
    def is_open(self) -> bool:
        """Whether code that comes later may change the search's result."""
        return self.search_result.state in (armed.MISSING, armed.WAITING)

    def search(self, arriving: Sequence[CodeType] = ()) -> bool:
        """Search for the statement, in `arriving` code too. True if this search has found it."""
        if self._generation != reloaded.generation:
            self._generation = reloaded.generation
            self.search_result, self._in_file = SearchResult(armed.MISSING), {}
        if not self.is_open:
            return False
        search_result = locating.Search(self.location, arriving).run()
        if self.is_open:  # Another thread may have found it meanwhile.
            self.search_result, self._in_file = search_result, {}
        return search_result.state == armed.SET

    def may_be_in(self, file: str) -> bool:
        return file == self.search_result.file or locating.may_be_in(self.location, file)

    def beginnings_in(self, code: CodeType) -> dict[int, int]:
        """The offsets of its hits in this code, each with its line."""
        if self._generation != reloaded.generation:
            self.search()
        if (successor := reloaded.successors.get(id(code))) is not None:
            return self._in_old_code(successor)
        if (file := sent_code.file_of(code)) not in self._in_file:
            if self.is_open and locating.may_be_near(self.location, code):
                self.search([code])
            self._in_file[file] = self.search_result.statement if self._is_found_file(file, code) else None
        statement = self._in_file.get(file)
        return {} if statement is None else statements.beginnings(statement, code)

    def _in_old_code(self, successor: reloaded.Successor) -> dict[int, int]:
        """A frame that has run since before a reload has the same statements, on other lines, unless it was changed."""
        if successor.is_changed:
            return {}
        offsets = self.beginnings_in(successor.new)
        return {
            step.offset: line for step, line in outline.instructions(successor.old) if line and step.offset in offsets
        }

    def is_in_a_graph(self) -> bool:
        """Whether torch.compile has taken its statement."""
        file, statement = self.search_result.file, self.search_result.statement
        codes = (code for code in dynamo_adapter.compiled_code() if code.co_filename == file)
        return statement is not None and any(statements.beginnings(statement, code) for code in codes)

    def _is_found_file(self, file: str, code: CodeType) -> bool:
        """Whether this is the file that the search has found, or a copy of it."""
        search_result = self.search_result
        if search_result.state != armed.SET or os.path.basename(file) != os.path.basename(search_result.file):
            return False
        is_same = os.path.realpath(file) == os.path.realpath(search_result.file)
        return is_same or locations.digest(locating.text_of(code)) == search_result.digest
