"""Finds the brokers beyond a route's pipes, of which `--via` and `--pods` may give many. All are asked in parallel."""

from __future__ import annotations

import dataclasses
import math
import threading
import time

from ....common.errors import ErrorCode, Unreachable
from ....protocol.messages import Problem, Scan
from ....transport.reactor import Reactor
from .finder import FINAL_HOPS, BrokerHandle
from .pipe import Pipe
from .route import Route

_POD_SECONDS = 20.0  # kubectl has logged in by then. On a node that has failed, `kubectl exec` hangs.
_LOOK_UP_SECONDS = 5.0  # How often a command that waits looks for new pods.
_RETRY_SECONDS = 5.0


class _Member:
    """One of several pipes. It opens on a thread of its own, and only its first try is waited for."""

    def __init__(self, pipe: Pipe) -> None:
        self.pipe = pipe
        self.error: Unreachable | None = None
        self.phase = "Running"  # Of its pod.
        self._opening: threading.Thread | None = None
        self._retry_at = 0.0

    def open_if_due(self) -> None:
        is_opening = self._opening is not None and self._opening.is_alive()
        if not (self.pipe.is_open or is_opening) and time.monotonic() >= self._retry_at:
            self._opening = threading.Thread(target=self._open, daemon=True)
            self._opening.start()

    def await_first_try(self) -> None:
        while self.error is None and self._opening is not None and self._opening.is_alive():
            self._opening.join(0.5)  # In short spells, so that Ctrl-C works on Windows too.

    def problem(self) -> Problem:
        if self.phase != "Running":
            return Problem("pipe", f"{self.pipe.name} is {self.phase}; see why with: kubectl describe {self.pipe.name}")
        if self.error is None:
            return Problem("pipe", f"`{self.pipe.prefix}` broke off")
        return Problem(self.error.hop, str(self.error))

    def _open(self) -> None:
        try:
            self.pipe.open()
            self.error = None
        except Unreachable as error:
            self.error = error
            self._retry_at = math.inf if error.hop in FINAL_HOPS else time.monotonic() + _RETRY_SECONDS


class PipeFinder:
    def __init__(self, reactor: Reactor, route: Route) -> None:
        self._reactor = reactor
        self._route = route
        prefixes = route.prefixes()
        self._only = Pipe(reactor, prefixes[0]) if len(prefixes) == 1 else None
        self._members = {prefix.text: _Member(Pipe(reactor, prefix, f"`{prefix}`")) for prefix in prefixes}
        self._failed_pods: list[Problem] = []
        self._looked_up_at = -math.inf

    def scan(self) -> tuple[list[BrokerHandle], list[Problem]]:
        """Raises Unreachable if every pipe fails: a refused login must not be tried over and over."""
        pipes, problems = self._open_pipes()
        has_some_closed = bool(pipes and problems)
        brokers: dict[str, BrokerHandle] = {}  # Hosts that share a home folder lead to the same brokers.
        for pipe, stream in [(pipe, pipe.ask(Scan())) for pipe in pipes]:
            handles, its_problems = pipe.read_scan(stream)
            for handle in handles:
                brokers.setdefault(handle.welcome.broker, handle)
            problems += [problem for problem in its_problems if problem not in problems]
        if has_some_closed and not brokers:
            text = f"no pause was found in the pods or hosts that answered, and {problems[0].text}"
            problems[0] = dataclasses.replace(problems[0], text=text)
        return list(brokers.values()), problems

    def far_ends(self) -> tuple[list[Pipe], list[Problem]]:
        pipes, problems = self._open_pipes()
        if not pipes:
            raise Unreachable(problems[0].text, problems[0].hop)
        return pipes, problems

    def close(self) -> None:
        for pipe in [self._only] if self._only else [member.pipe for member in self._members.values()]:
            pipe.close()

    def _open_pipes(self) -> tuple[list[Pipe], list[Problem]]:
        if self._only is not None:
            if not self._only.is_open:
                self._only.open()
            return [self._only], []
        if self._route.pods and time.monotonic() > self._looked_up_at + _LOOK_UP_SECONDS:
            self._look_up_pods()
        members = list(self._members.values())
        for member in members:
            member.open_if_due()
        for member in members:
            member.await_first_try()
        pipes = [member.pipe for member in members if member.pipe.is_open]
        problems = [member.problem() for member in members if member.pipe not in pipes]
        may_come_later = self._route.pods and any(problem.hop not in FINAL_HOPS for problem in problems)
        if problems and not (pipes or may_come_later):
            raise Unreachable(problems[0].text, problems[0].hop)
        if not members:
            namespace = f" --namespace={self._route.namespace}" if self._route.namespace else ""
            fix = f"check the labels and the namespace with: kubectl get pods --show-labels{namespace}"
            problems = [Problem("pipe", f"no running pod matches {self._route.pods}; {fix}")]
        return pipes, problems + self._failed_pods

    def _look_up_pods(self) -> None:
        from . import pods

        try:
            found = pods.matching(self._route)
        except Unreachable:
            if not any(member.pipe.is_open for member in self._members.values()):
                raise
            return
        finally:
            self._looked_up_at = time.monotonic()
        earlier, members = dict(self._members), {}
        for pod in found:
            if not pod.has_ended:
                pipe = Pipe(self._reactor, pod.prefix, f"pod {pod.name}", _POD_SECONDS)
                members[pod.uid] = earlier.pop(pod.uid, _Member(pipe))
                members[pod.uid].phase = pod.phase
        self._members = members
        for member in earlier.values():
            member.pipe.close()
        self._failed_pods = [
            Problem("pipe", f"pod {pod.name} has failed; see why with: kubectl logs {pod.name}", ErrorCode.ENDED)
            for pod in found
            if pod.phase == "Failed"
        ]
