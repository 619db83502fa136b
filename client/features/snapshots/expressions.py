"""Runs Python on saved values, and keeps it from giving an answer that is about this process and not the job."""

from __future__ import annotations

import ast
import builtins
import contextlib
import io
import re
import sys
import types
from collections.abc import Iterator
from typing import Any, Callable

from .nodes import Node
from .stand_ins import SAVED_HINT, NeedsLibrary, NotSaved, StandIn, is_a, refusals, showing
from .values import Values

DOLLAR = "_raydbg_dollar_"  # Stands for `$`, which Python does not allow in a name.
_GUARD = "_raydbg_guard"
# Calling these changes nothing, so an expression that calls no others can be tried twice.
_ONLY_LOOK = """
    abs all any bool dict enumerate float getattr hasattr int isinstance len list locals max min print range repr
    reversed round set sorted str sum tuple type vars zip keys values items get count index startswith endswith split
    tolist item size dim numel to_local children modules parameters named_children named_modules named_parameters
""".split()  # noqa: SIM905
# Attributes of arrays, tensors and tables that say where their memory is or who shares it, or were never saved.
_NEVER_SAVED = """
    data_ptr untyped_storage storage storage_offset is_pinned is_shared is_inference is_set_to is_conj is_neg _base
    _version _cdata _is_view retains_grad next_functions backward base ctypes flags __array_interface__ filename offset
    mode memory_usage attrs _mgr __dict__
""".split()  # noqa: SIM905
_OF_THE_LAYOUT = ("strides", "stride", "is_contiguous", "view", "view_as", "as_strided", "c_contiguous", "f_contiguous")
_OF_AN_ERROR = ("__traceback__", "__cause__", "__context__", "__suppress_context__", "__notes__")
_OF_ANY_CLASS = ("__name__", "__qualname__", "__module__")
_WITHOUT_IDENTITY = (int, float, complex, str, bytes)  # A file does not say which of these were one object.


class Expression:
    """Compiled source, which may hold statements too. The constructor raises SyntaxError."""

    def __init__(self, source: str) -> None:
        tree = ast.parse(source.strip() + "\n", "<stdin>")
        parts = list(ast.walk(tree))
        self.names = {part.id for part in parts if isinstance(part, ast.Name)}
        functions = [part.func for part in parts if type(part) is ast.Call]
        called = [getattr(function, "id", None) or getattr(function, "attr", "") for function in functions]
        self.is_read_only = (
            all(isinstance(statement, ast.Expr) for statement in tree.body)
            and not any(isinstance(part, ast.NamedExpr) for part in parts)
            and all(name in _ONLY_LOOK or name.startswith(DOLLAR) for name in called)
        )
        tree = ast.fix_missing_locations(_Guards().visit(tree))
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        self._statements = compile(tree, "<stdin>", "exec", dont_inherit=True)
        self._last = last and compile(ast.Expression(last.value), "<stdin>", "eval", dont_inherit=True)

    def run(self, names: dict[str, Any]) -> Any:
        """Run the source with these globals. If it ends in an expression, return that value."""
        with refusals() as raised:
            try:
                exec(self._statements, names)
                return eval(self._last, names) if self._last else None
            finally:
                if raised:  # Raise a refusal even if some code has swallowed it, and reached another answer or error.
                    raise raised[-1]


class _Guards(ast.NodeTransformer):
    """Rewrites code so that `Guard` handles what no class can override: `is`, `type(...)` and arrays' attributes."""

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        if not any(isinstance(operator, (ast.Is, ast.IsNot)) for operator in node.ops):
            return node
        if len(node.ops) > 1:
            raise NotSaved("in a snapshot, write each `is` by itself")
        same = _call("is_same", node.left, node.comparators[0])
        return same if isinstance(node.ops[0], ast.Is) else ast.UnaryOp(ast.Not(), same)

    def visit_Call(self, node: ast.Call) -> Any:
        is_method = isinstance(node.func, ast.Attribute)
        self.generic_visit(node)
        if is_method and isinstance(node.func, ast.Call):
            node.func = _call("method", *node.func.args)
        if isinstance(node.func, ast.Name) and node.func.id == "type" and len(node.args) == 1:
            return _call("type_of", node.func, *node.args)
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        constants = [getattr(argument, "value", None) for argument in arguments]
        if "K" in constants or "A" in constants:  # As in `ravel("K")`, which follows the layout.
            node.func = _call("in_memory_order", node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        if node.attr.endswith("_contiguous") and isinstance(node.value, ast.Attribute) and node.value.attr == "flags":
            self.generic_visit(node.value)
        else:
            self.generic_visit(node)
        return _call("attribute", node.value, ast.Constant(node.attr))


def _call(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(_GUARD, ast.Load()), method, ast.Load()), list(arguments), [])


class Guard:
    """Replaces the builtins and operators whose answers would be about a stand-in, and not about the job's value."""

    def __init__(self, values: Values) -> None:
        self._values = values

    def builtins(self, out: io.StringIO) -> dict[str, Any]:
        def show(*arguments: Any, **options: Any) -> None:
            with showing():
                print(*arguments, **{"file": out, **options})

        ours = {"print": show, "isinstance": self.is_instance, "getattr": self.attribute, "hasattr": self.has_attribute}
        ours.update(callable=self.is_callable, dir=self.names_of, id=_of_this_process, hash=_of_this_process)
        ours.update(vars=lambda value: self.attribute(value, "__dict__"))
        return {**vars(builtins), **ours, _GUARD: self, f"{DOLLAR}saved": self._values.data_of}

    def is_same(self, one: Any, other: Any) -> bool:
        if one is None or other is None:
            return one is other
        for value in (one, other):
            if is_a(value, StandIn) and one is not other and value._saved_node.kind in ("missing", "object"):
                value._saved_refuse()
        self._values.classes.check_comparable(one, other)
        if type(one) is type(other) and type(one) in _WITHOUT_IDENTITY and one == other:
            raise NotSaved("a snapshot does not say whether two equal numbers or texts were one object; use ==")
        return one is other

    def type_of(self, function: Callable[[Any], Any], value: Any) -> Any:
        if function is type and is_a(value, StandIn):
            return value._saved_class()
        is_ours = type(value).__name__.startswith("Saved") and type(value).__module__.startswith(__package__)
        return value.__class__ if function is type and is_ours else function(value)

    def in_memory_order(self, method: Any) -> Any:
        if _is_library_data(getattr(method, "__self__", None)):
            self._check_layout()
        return method

    def attribute(self, value: Any, name: str, *default: Any) -> Any:
        """Read an attribute. Refuses a stand-in's method, which does what the job's does but is another object."""
        found = self.method(value, name, *default)
        if is_a(value, StandIn) and type(found) is types.MethodType:
            value._saved_refuse()
        return found

    def method(self, value: Any, name: str, *default: Any) -> Any:
        if name == "__class__":
            return value._saved_class() if is_a(value, StandIn) else value.__class__
        node, is_special = self._values.node_for(value), name.startswith("__")
        if _is_library_data(value):
            if name in _NEVER_SAVED and not (name == "mode" and callable(getattr(value, name, None))):
                raise NotSaved(f"`{name}` is about the job's memory, or its graph, which a snapshot does not have")
            if name in _OF_THE_LAYOUT:
                self._check_layout()
            if node is not None and (name == "grad" or name in (node.attributes or ())) and node.kind == "array":
                if name not in (node.attributes or ()):
                    raise NotSaved(f"the {name} of this {node.name} was not saved")
                return self._values((node.attributes or {})[name])
        elif is_a(value, type) and not self._values.classes.is_known(value):
            if name not in (*_OF_ANY_CLASS, *vars(value)) or (is_special and name not in _OF_ANY_CLASS):
                raise NotSaved(f"the raydbg that saved this did not keep {value.__name__}.{name}")
        elif node is not None and name in _OF_AN_ERROR:
            raise NotSaved(f"an error's {name} is not saved; `exceptions` lists the chain, and `where` a traceback")
        elif node is not None and is_special and not self._is_known(value) and name not in ("__name__", "__version__"):
            raise NotSaved(f"a snapshot does not say what {name} of this {node.name} is; {SAVED_HINT}")
        return getattr(value, name, *default)

    def has_attribute(self, value: Any, name: str) -> bool:
        return self.attribute(value, name, Guard) is not Guard

    def is_instance(self, value: Any, kinds: Any) -> bool:
        if type(kinds) is tuple:
            return any(self.is_instance(value, kind) for kind in kinds)
        if type(value).__name__ == "SavedSize" and kinds is tuple:
            return True
        own, node = self.type_of(type, value), self._values.node_for(value) or Node("")
        is_parameter = getattr(kinds, "__module__", "") == "torch.nn.parameter" and kinds.__name__ == "Parameter"
        if is_parameter and node.kind in ("array", "sharded") and node.name != "Parameter":  # torch goes by a mark.
            if node.attributes is None:
                raise NotSaved(f"the attributes of this {node.name} were not saved")
            if node.attributes.get("_is_param") is True:
                return True
        # A class that is imported here has the name of the one that was rebuilt, which the value derives from.
        if is_a(kinds, type) and self._values.classes.node_of(kinds) is None:
            for ancestor in own.__mro__:
                if (ancestor.__module__, ancestor.__qualname__) == (kinds.__module__, kinds.__qualname__):
                    return True
        if not self._values.classes.is_known(own) and own is not kinds:
            if node.kind != "object" or not any(kinds is base for base in (str, int, float, list, tuple, dict)):
                raise NotSaved(f"the raydbg that saved this did not keep what {own.__name__} derives from")
            return False
        return issubclass(own, kinds) if own is not type(value) else isinstance(value, kinds)

    def is_callable(self, value: Any) -> bool:
        if self._is_known(value):
            return callable(value)
        node = self._values.node_for(value) or Node("")
        if node.kind == "object" or node.kind == "missing" or (node.type and not node.dtype):
            raise NotSaved(f"a snapshot does not say whether this {node.name} can be called")
        return False

    def names_of(self, value: Any) -> list[str]:
        if self._values.node_for(value) is not None:
            self._values.libraries.notes["Only the names that were saved are listed."] = None
        return dir(value)

    def _is_known(self, value: Any) -> bool:
        """Whether the value's type has exactly the special methods that it had in the job."""
        return not is_a(value, StandIn) and self._values.classes.is_known(type(value))

    def _check_layout(self) -> None:
        if self._values.lacks_strides:
            raise NotSaved("the snapshot does not say how this array was laid out in memory; reshape(...) works")


@contextlib.contextmanager
def as_in_the_job(values: Values) -> Iterator[None]:
    """In this block, an error caused only by a stand-in becomes a refusal, and torch has the job's default dtype."""
    try:
        with contextlib.ExitStack() as stack:
            if values.libraries.default_dtype not in ("", "torch.float32") and values.library("torch"):
                from . import real_tensors

                stack.enter_context(real_tensors.default_dtype(values.libraries.default_dtype))
            yield
    except Exception as error:
        found = re.search(r"\bSaved(Tensor|Table|Size|Name|Module)\b|\bSaved[A-Z]\w+", str(error))
        is_of_unknown = isinstance(error, TypeError) and values.classes.mentions_unknown_class(str(error))
        if found or is_of_unknown:
            refusal = NotSaved if found and not found[1] else NeedsLibrary
            raise refusal(f"that needs more than the snapshot can rebuild here; {SAVED_HINT}") from None
        raise


def _is_library_data(value: Any) -> bool:
    """Whether the value is a real array, tensor or table, or a part of one such as its flags."""
    kind = type(value)
    if is_a(value, StandIn):
        return False
    bases = (("numpy", "ndarray"), ("torch", "Tensor"), ("pandas", "DataFrame"), ("pandas", "Series"))
    is_data = any(issubclass(kind, getattr(sys.modules.get(module), name, ())) for module, name in bases)
    return is_data or kind.__name__ == "flagsobj" or "_forward_cls" in vars(kind)


def _of_this_process(value: object) -> int:
    raise NotSaved("`id` and `hash` differ from process to process; `is` and `==` work")
