"""Words what the graph has found: a circle, or the ends of some chains of waits."""

from __future__ import annotations

from ....common.formats import format_duration
from ....common.known_waits import Kind
from . import wording
from .graph import Chains, Graph
from .seen import Node, Seen, SeenThread
from .verdict import Diagnosis

_CAUSES_NAMED = 2
_STEPS_SHOWN = 3


def deadlock(graph: Graph) -> Diagnosis | None:
    circles = graph.deadlocks()
    if not circles:
        return None
    circle = circles[0]
    sentences = []
    calls = []
    for node, following in zip(circle, [*circle[1:], circle[0]]):
        (sentence,) = wording.sentences_on([node])
        if call := next((edge.call for edge in graph.edges[node] if edge.target is following), None):
            calls.append(call)
            behind = "" if call.pid else f", which is queued behind {graph.ray.running[following.process][0].name}"
            sentence += f" It has called {call.name}{behind}."
        sentences.append(sentence)
    if calls:
        who = "actors"
    elif len({node.process for node in circle}) > 1 or not all(isinstance(node, SeenThread) for node in circle):
        who = "processes"
    elif all(isinstance(node, SeenThread) and node.facts.coroutines for node in circle):
        who = "coroutines"
    else:
        who = "threads"
    headline = f"has {who} that wait for each other." if len(circle) > 1 else "waits for itself."
    return Diagnosis("deadlock", headline, sentences, suspects_of([node for circle in circles for node in circle]))


def explain(graph: Graph, chains: Chains) -> list[str]:
    """Sentences on why the waits cannot end, then on where they end, then on some who wait for that."""
    causes = dict.fromkeys(sentence for end in chains.ends for sentence in graph.causes.get(end, ()))
    on_ends = wording.sentences_on(chains.ends)
    first = chains.ends[0]
    if isinstance(first, SeenThread):
        if age := first.facts.call and graph.ray.age_of(first.process, first.facts.call.partition("(")[0]):
            on_ends[0] += f" It has run for {format_duration(age)}."
        if not (causes or graph.edges[first]) and _has_nobody_to_wake_it(first):
            on_ends[0] += " No other thread or coroutine was seen to use that."
    sentences = [*wording.on_exceptions(chains.ends), *list(causes)[:_CAUSES_NAMED], *on_ends]
    path = [node for node in chains.path_to(first) if node not in chains.ends and not _only_runs_a_loop(node)]
    shown = path if len(path) <= _STEPS_SHOWN else [*path[: _STEPS_SHOWN - 1], path[-1]]
    sentences += [sentence for node in shown for sentence in wording.sentences_on([node])]
    return list(dict.fromkeys(sentences))


def suspects_of(nodes: list[Node]) -> list[Seen]:
    return list(dict.fromkeys(node.process for node in nodes))


def _has_nobody_to_wake_it(thread: SeenThread) -> bool:
    is_local_wait = thread.kind in (Kind.SIGNAL, Kind.THREAD) or thread.is_waiting_for_a_future
    has_others = thread.facts.waits_for or thread.facts.shared_with
    return is_local_wait and thread.process.sample.from_inside and not has_others


def _only_runs_a_loop(node: Node) -> bool:
    return isinstance(node, SeenThread) and node.kind is Kind.EVENT_LOOP
