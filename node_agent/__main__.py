"""`python -m raydbg.node_agent OPTIONS`: reads requests as lines of JSON, writes reports, and ends with its input."""

from __future__ import annotations

import json
import sys

from ..protocol.codec import build
from ..protocol.node_agent import AgentOptions
from . import conversation

agent_options = build(AgentOptions, json.loads(sys.argv[1]))
if agent_options.ray_address:
    from .ray_driver import RayDriver

    conversation.serve(agent_options, RayDriver(agent_options))
else:
    from .node import NodeAgent

    conversation.serve(agent_options, NodeAgent(agent_options))
