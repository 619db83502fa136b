"""Knows of which functions TorchScript and torch.fx have made copies. What `torch.jit.trace` records leaves no sign."""

from __future__ import annotations

from ...runtime import job


def has_copy_of(qualified_name: str) -> bool:
    owner, _, name = qualified_name.rpartition(".")
    functions = list(job.peek("torch.jit._state", "_jit_caching_layer") or ())
    classes = list(getattr(job.peek("torch.jit._recursive", "concrete_type_store"), "type_store", ()))
    if (graph_module := job.peek("torch.fx.graph_module", "GraphModule")) is not None:
        classes += graph_module.__subclasses__()  # Each traced module gets one, with the name of its own class.
    is_of_module = name == "forward" and any(kind.__name__ == owner.rpartition(".")[2] for kind in classes)
    return is_of_module or any(getattr(function, "__qualname__", "") == qualified_name for function in functions)
