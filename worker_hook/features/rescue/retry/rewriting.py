"""Rewrites a module so that an error can be offered to us before it leaves a statement, a block or a function.

    while True:                     try:                            try:
        try:                            BODY OF A TRY OR WITH           BODY OF A FUNCTION
            STATEMENT               except offer_block():               return
            break                       pass                        except offer_function():
        except offer_statement():                                       pass
            if is_replaced(): break                                 return result()()

An offer gives the exceptions to catch, which is none unless the user has asked to retry. So an error that goes on has
not been touched. In a process without raydbg, which may get such a function in a pickle, every offer gives none.

Dynamo cannot split a function inside such a loop. So each function also has its plain body, for use while it compiles.
"""

from __future__ import annotations

import ast
import copy
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any, Union

from ....runtime import job_warnings
from ....runtime.rewritten import SYS

# Functions of ours, which are attributes of `sys`.
OFFER_STATEMENT, OFFER_BLOCK, OFFER_FUNCTION = "_raydbg_statement", "_raydbg_block", "_raydbg_function"
IS_REPLACED, RESULT = "_raydbg_is_replaced", "_raydbg_result"

IS_COMPILING = "__raydbg_compiling__"  # A global. It is None until the job first compiles, and then torch's function.
GLOBALS = {SYS: sys.modules["sys"], IS_COMPILING: None}

Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Lambda)
LOOPS = (ast.AsyncFor, ast.For, ast.While)
_SIMPLE = (ast.AnnAssign, ast.Assert, ast.Assign, ast.AugAssign, ast.Delete, ast.Expr, ast.Import, ast.ImportFrom)
_BLOCKS = ("AsyncWith", "Try", "TryStar", "With")
# Such a decorator, as numba's, translates the function's bytecode.
TRANSLATORS = (
    "cfunc",
    "guvectorize",
    "jit",
    "jitclass",
    "njit",
    "overload",
    "register_jitable",
    "stencil",
    "vectorize",
)


def compile_text(text: str, file: str) -> CodeType:
    """The module, rewritten. It is plain if the loops would be more blocks than Python allows inside each other."""
    with job_warnings.ignored():
        tree = ast.parse(text, file)
        start = _end_of_preamble(tree.body)
        if rest := tree.body[start:]:
            tree.body[start:] = [*_parsed(f"import sys as {SYS}; {IS_COMPILING} = None", rest[0]), *_block(rest)]
        try:
            return compile(tree, file, "exec", dont_inherit=True)
        except SyntaxError:
            return compile(text, file, "exec", dont_inherit=True)


def can_be_retried(statement: ast.stmt) -> bool:
    if isinstance(statement, (ast.AnnAssign, ast.Expr, ast.Return)):
        if statement.value is None or (isinstance(statement.value, ast.Constant) and not hasattr(statement, "target")):
            return False
    elif not isinstance(statement, _SIMPLE):
        return False
    return not yields([statement])


def first_line(node: Function | ast.ClassDef) -> int:
    """The line that the definition's code gives as its first."""
    return min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])


def decorators_of(node: ast.AST | None) -> set[str]:
    """The last part of each one's name."""
    texts = map(ast.unparse, getattr(node, "decorator_list", ()))
    return {text.partition("(")[0].rpartition(".")[2] for text in texts}


def in_scope(nodes: list[Any]) -> Iterator[ast.AST]:
    """These nodes and all beneath them, but for the insides of functions and classes."""
    pending = list(nodes)
    for node in pending:
        yield node
        if not isinstance(node, SCOPES):
            pending += ast.iter_child_nodes(node)


def blocks_of(statement: ast.AST) -> Iterator[tuple[ast.AST, str]]:
    """Each list of statements that lies directly in this one, as a node and the name of its field."""
    for owner in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        for field in ("body", "orelse", "finalbody"):
            if getattr(owner, field, None):
                yield owner, field


def yields(nodes: list[Any]) -> bool:
    return any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in in_scope(nodes))


def _end_of_preamble(body: list[ast.stmt]) -> int:
    """How many statements must stay first: a docstring, and imports from `__future__`."""
    first = body[0] if body else None
    has_docstring = isinstance(first, ast.Expr) and isinstance(getattr(first.value, "value", None), str)
    return has_docstring + sum(isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in body)


def _parsed(source: str, place: ast.stmt) -> list[Any]:
    statements = ast.parse(source).body
    for node in ast.walk(ast.Module(statements, [])):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=place.lineno, end_lineno=place.lineno, col_offset=0, end_col_offset=0)
    return statements


def _ours(name: str) -> str:
    """An expression for one of our functions, or else for `tuple`. As Python ends, any global may be None."""
    return f"({SYS} and {SYS}.__dict__.get({name!r}) or ().__class__)"


def _block(statements: list[ast.stmt]) -> list[ast.stmt]:
    return list(map(_statement, statements))


def _statement(statement: ast.stmt) -> ast.stmt:
    if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
        _definition(statement)
    elif can_be_retried(statement):
        leave = f"return {_ours(RESULT)}()" if isinstance(statement, ast.Return) else "break"
        source = f"while True:\n try: break\n except {_ours(OFFER_STATEMENT)}():\n  if {_ours(IS_REPLACED)}(): {leave}"
        (loop,) = _parsed(source, statement)
        loop.body[0].body.insert(0, statement)
        return loop  # type: ignore[no-any-return]
    else:
        for owner, field in list(blocks_of(statement)):
            plain = getattr(owner, field)
            has_cleanup = owner is statement and field == "body" and type(statement).__name__ in _BLOCKS
            needs_offer = has_cleanup and not all(map(can_be_retried, plain)) and not yields(plain)
            block = _block(plain)
            setattr(owner, field, _offered(block, OFFER_BLOCK, plain[0]) if needs_offer else block)
    return statement


def _offered(block: list[ast.stmt], offer: str, place: ast.stmt) -> list[ast.stmt]:
    (wrapper,) = _parsed(f"try: pass\nexcept {_ours(offer)}(): pass", place)
    wrapper.body = block
    return [wrapper]


def _definition(node: Function | ast.ClassDef) -> None:
    if not decorators_of(node).isdisjoint(TRANSLATORS):
        return
    if isinstance(node, ast.ClassDef):  # Its own statements stay as they are, since enums and dataclasses read them.
        for inner in list(in_scope(node.body)):
            if isinstance(inner, (*FUNCTIONS, ast.ClassDef)):
                _definition(inner)
        return
    start = _end_of_preamble(node.body)
    if not (plain := node.body[start:]):
        return
    declarations = _take_declarations(plain)
    block = _block(copy.deepcopy(plain))
    if not yields(plain):
        wait = "await " if isinstance(node, ast.AsyncFunctionDef) else ""
        line = -1 if sys.version_info >= (3, 10) else int(plain[-1].end_lineno or 0)  # With -1, no tracer sees it.
        block.append(ast.Return(None, lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1))
        block = [*_offered(block, OFFER_FUNCTION, node), *_parsed(f"return {wait}{_ours(RESULT)}()()", node)]
    (choice,) = _parsed(f"if {IS_COMPILING} and {IS_COMPILING}(): pass", plain[0])
    choice.body, choice.orelse = plain, block
    node.body[start:] = [*declarations, choice]


def _take_declarations(body: list[ast.stmt]) -> list[ast.stmt]:
    """Replace each `global` and `nonlocal` by `pass`, and give them. They may come only once, before any use."""
    declarations: list[ast.stmt] = []
    blocks = [body]
    for block in blocks:
        for index, statement in enumerate(block):
            if isinstance(statement, (ast.Global, ast.Nonlocal)):
                declarations.append(statement)
                block[index] = ast.copy_location(ast.Pass(), statement)
            elif not isinstance(statement, SCOPES):
                blocks += [getattr(owner, field) for owner, field in blocks_of(statement)]
    return declarations
