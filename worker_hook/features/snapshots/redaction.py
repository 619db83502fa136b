"""Takes the credentials out of values that have been read.

This comes last, since a credential may have been met under a harmless name before it was met under a telling one.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

    from ....protocol.features.snapshots import Node
    from ...core.inspection.credentials import Credentials

_WHY = "it looks like a credential, or holds one"


def drop_credentials(
    secrets: Credentials, scopes: list[Any], nodes: list[Node], after_the_cut: Mapping[int, str] | None = None
) -> None:
    """Replace each credential by a missing node. `after_the_cut` has, by node, how a text that was cut goes on."""
    known_before = secrets.number_known
    _drop_once(secrets, scopes, nodes, after_the_cut or {})
    if secrets.number_known > known_before:
        _drop_once(secrets, scopes, nodes, after_the_cut or {})


def _drop_once(secrets: Credentials, scopes: list[Any], nodes: list[Node], after_the_cut: Mapping[int, str]) -> None:
    # One search goes through the texts of many containers, since most are short and have nothing.
    places: list[tuple[Any, Any]] = []
    texts: list[str] = []

    def add(container: Any, pairs: Iterable[tuple[Any, Any]]) -> None:
        for key, value in pairs:
            if type(value) is str:
                places.append((container, key))
                texts.append(value)

    def search(*, is_sequence: bool) -> None:
        for found in secrets.places_in(texts, is_sequence=is_sequence):
            container, key = places[found]
            if container is None:
                nodes[key] = {"kind": "missing", "why": _WHY}
            else:
                container[key] = [len(nodes)]
                nodes.append({"kind": "missing", "why": _WHY})
        del places[:], texts[:]

    for node in [node for node in nodes if node["kind"] in ("list", "tuple")]:
        add(node.get("items"), enumerate(node.get("items", ())))
        if len(texts) > 1 and any(text.startswith("-") or text == "login" for text in texts):
            search(is_sequence=True)  # It may be a command line, or the lines of a private key.
        del places[:], texts[:]
    for scope in scopes:
        add(scope["names"], scope["names"].items())
    for number, node in enumerate(list(nodes)):
        add(node.get("attributes"), node.get("attributes", {}).items())
        add(node.get("keys"), enumerate(node.get("keys", ())))
        add(node.get("items"), enumerate(node.get("items", ())))
        if node["kind"] not in ("int", "float", "complex") and node.get("text"):
            add(None, [(number, node["text"] + after_the_cut.get(number, ""))])
        if len(texts) > 2000 or len(node.get("text", "")) > 10_000:
            search(is_sequence=False)
    search(is_sequence=False)
