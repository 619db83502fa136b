"""The NaN check as an armed item."""

from __future__ import annotations

import os

from ....common import limits
from ....protocol import armed
from ....protocol.armed import ArmedItem
from ....protocol.ls_entry import ID_LENGTH, id_from
from ....protocol.selectors import Selector


def new_item(on: str | None, seconds: float, *, fast: bool) -> ArmedItem:
    item = armed.nan_check(id_from(os.urandom(ID_LENGTH)), armed.FAST if fast else armed.FULL)
    item.on, item.seconds_left = Selector(on).text, min(seconds, 2.0 * limits.ARMED_SECONDS)
    item.check()
    return item
