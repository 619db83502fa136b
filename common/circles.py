"""Finds a circle in a graph of who waits for whom."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def find(edges: Mapping[Node, Iterable[Node]]) -> list[Node]:
    """One circle, in the order of its edges. Empty if there is none."""
    return next(iter(find_all(edges)), [])


def find_all(edges: Mapping[Node, Iterable[Node]]) -> list[list[Node]]:
    """Circles that share no node, found in one pass over the edges."""
    circles = []
    done: set[Node] = set()
    for start in edges:
        path = {} if start in done else {start: iter(edges[start])}
        while path:
            node = next(reversed(path))
            following = next((other for other in path[node] if other not in done), None)
            if following is None:
                done.add(node)
                del path[node]
            elif following in path:
                nodes = list(path)
                circles.append(nodes[nodes.index(following) :])
                done.update(circles[-1])
                path = {earlier: rest for earlier, rest in path.items() if earlier not in done}
            else:
                path[following] = iter(edges.get(following, ()))
    return circles
