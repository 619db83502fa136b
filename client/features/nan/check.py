"""The NaN check as an armed item."""

from __future__ import annotations

from ....common import limits
from ....protocol import armed
from ....protocol.armed import ArmedItem
from ....protocol.selectors import Selector
from ...core.armed import setting


def new_item(on: str | None, seconds: float, *, fast: bool) -> ArmedItem:
    item = armed.nan_check(setting.new_id(), armed.FAST if fast else armed.FULL)
    item.on, item.seconds_left = Selector(on).text, min(seconds, 2.0 * limits.ARMED_SECONDS)
    item.check()
    return item
