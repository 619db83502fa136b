"""`python -m raydbg.node_agent ORDERS`. It reads inquiries as lines of JSON, writes findings, and ends with its input."""

from __future__ import annotations

import json
import sys

from ..protocol.codec import build
from ..protocol.node_agent import Orders
from . import conversation

orders = build(Orders, json.loads(sys.argv[1]))
if orders.ray_address:
    from .ray_driver import RayParty

    conversation.hold(orders, RayParty(orders))
else:
    from .node import NodeScout

    conversation.hold(orders, NodeScout(orders))
