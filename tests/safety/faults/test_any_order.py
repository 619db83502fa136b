"""The real router and the real pauses of a process, under any order of attach, steal, drop and reconnect."""

import sys
import types

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from raydbg.broker.router import Router
from raydbg.common.errors import ErrorCode
from raydbg.protocol import messages as m
from raydbg.protocol.ls_entry import Entry
from raydbg.worker_hook.core.pausing.pause import Pause
from raydbg.worker_hook.core.process.process_debugger import ProcessDebugger
from raydbg.worker_hook.core.process.requests import HANDLERS
from raydbg.worker_hook.core.tracing.stop import Cause, Stop
from raydbg.worker_hook.runtime.threads import JobThread
from raydbg.worker_hook.startup import features as features  # This import tells the core how to open a session.
from tests.support.dialler import Dialler

IDS, USERS = ("first", "second"), ("ada", "bob", "eve")


class Sessions(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.debugger = ProcessDebugger(HANDLERS)
        self.holders = dict.fromkeys(IDS)  # The model.
        self.streams = {}
        for number, name in enumerate(IDS):
            pause = self.debugger._pauses[number] = Pause(self.debugger, Entry(name), JobThread.current())
            pause._arrive(Stop(Cause.BREAKPOINT, [(sys._getframe(), 1)]))
        self.worker = None
        self.restart_broker()

    def teardown(self):
        self.debugger.reactor.abandon()

    def settle(self):
        with self.debugger.reactor:
            for _ in range(10):
                for dialler in filter(None, (self.worker, *self.clients.values())):
                    dialler.pump()

    @rule()
    def restart_broker(self):
        if self.worker is not None:
            self.drop_worker()
        self.router = Router(m.Welcome("broker"))
        self.clients = {user: Dialler(self.router, "client") for user in USERS}
        self.reconnect_worker()

    @precondition(lambda self: self.worker is not None)
    @rule()
    def drop_worker(self):
        self.router.leave(self.worker.peer)
        self.lose_link()

    def lose_link(self):
        worker = self.worker
        self.worker = None
        self.debugger.link._link = None
        with self.debugger.reactor:
            worker.mux.abort(m.Fault(ErrorCode.LINK_LOST))
        self.holders = dict.fromkeys(IDS)

    @rule()
    def reconnect_worker(self):
        """The broker may not have noticed that the old link is gone."""
        if self.worker is not None:
            self.lose_link()
        self.worker = Dialler(self.router, "worker", "key")
        self.worker.mux.on_message, self.worker.mux.on_request = self.debugger.on_message, self.debugger.on_request
        self.debugger.link._link = types.SimpleNamespace(mux=self.worker.mux)
        self.debugger.on_link()
        self.settle()

    @rule(user=st.sampled_from(USERS), name=st.sampled_from(IDS), steal=st.booleans())
    def attach(self, user, name, steal):
        stream = self.clients[user].mux.open(m.Attach(id=name, who=user, client=user, steal=steal))
        self.settle()
        if self.worker is None:
            assert stream.fault.code == ErrorCode.GONE
        elif self.holders[name] in (None, user) or steal:
            assert isinstance(stream.receive(), m.Attached)
            assert name not in self.streams or self.streams[name].closed or self.holders[name] is None
            self.holders[name], self.streams[name] = user, stream
        else:
            assert (stream.fault.code, self.holders[name] in stream.fault.text) == (ErrorCode.HELD, True)

    @rule(name=st.sampled_from(IDS))
    def detach(self, name):
        if self.holders[name] is not None:
            self.streams[name].send(m.Detach())
            self.holders[name] = None

    @rule(user=st.sampled_from(USERS))
    def drop_client(self, user):
        self.router.leave(self.clients[user].peer)
        self.clients[user] = Dialler(self.router, "client")
        self.holders = {name: None if holder == user else holder for name, holder in self.holders.items()}

    @invariant()
    def the_process_the_registry_and_the_model_agree(self):
        self.settle()
        wanted = {
            name: (holder, "attached" if holder else "paused", not holder) for name, holder in self.holders.items()
        }

        def seen(entries):
            return {entry.id: (entry.holder, entry.state, entry.resumes_at is not None) for entry in entries}

        assert seen(pause.entry for pause in self.debugger.pauses()) == wanted
        assert seen(self.router.registry.entries.values()) == (wanted if self.worker else {})
        assert sum(self.router.registry.stopped_at.values()) == len(self.router.registry.entries)


TestSessions = Sessions.TestCase
TestSessions.settings = settings(derandomize=True, max_examples=60, deadline=None, database=None)
