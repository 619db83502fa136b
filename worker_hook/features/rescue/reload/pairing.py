"""Finds, for each function of a file as it was, the same function in the file as it is now."""

from __future__ import annotations

import difflib
import dis
import inspect
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import NamedTuple

from .....common import outline

_ENDS_OF_STATEMENTS = ("JUMP", "POP_", "RERAISE", "RETURN_", "STORE_")


class Named(NamedTuple):
    name: str  # The qualified one.
    code: CodeType


def is_function(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_OPTIMIZED)


def is_expression(code: CodeType) -> bool:
    """Whether it is a lambda, a comprehension or an annotation, which is a part of the statement around it."""
    return code.co_name.startswith(("<", "__annotate__")) and not _is_generic(code)


def _is_generic(code: CodeType) -> bool:
    return code.co_name.startswith("<generic parameters")


def inner_codes(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def functions_in(code: CodeType, name: str = "") -> Iterator[Named]:
    """The functions that are defined in this code, at any depth. `name` is its own, and empty for a module."""
    for inner in inner_codes(code):
        # Before Python 3.11 code has no qualified name.
        prefix = name and name + (".<locals>." if is_function(code) else ".")
        inner_name = getattr(inner, "co_qualname", prefix + inner.co_name)
        if is_function(inner) and not _is_generic(inner):
            yield Named(inner_name, inner)
        yield from functions_in(inner, inner_name)


def fingerprint(code: CodeType) -> tuple[object, ...]:
    """Equal for code that does the same, wherever it is in the file. A nested `def` counts only by its name."""
    return (
        code.co_name,
        code.co_code,
        tuple(map(of_constant, code.co_consts)),
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags),
        getattr(code, "co_exceptiontable", b""),
    )


def of_constant(constant: object) -> object:
    """A value that tells 1 from 1.0 and True."""
    if isinstance(constant, CodeType):
        return fingerprint(constant) if is_expression(constant) else constant.co_name
    if isinstance(constant, (tuple, frozenset)):
        return type(constant)(map(of_constant, constant))
    return type(constant).__name__, repr(constant) if isinstance(constant, (float, complex)) else constant


def lines_of(code: CodeType) -> list[tuple[int, int | None]]:
    return list(dis.findlinestarts(code))


def identity(code: CodeType) -> tuple[object, ...]:
    """Equal for two compilations of one function."""
    return code.co_firstlineno, fingerprint(code)


def pair_up(old: Iterable[Named], new: Iterable[Named], parents: list[CodeType]) -> dict[tuple[object, ...], Named]:
    """The new function for each old one's identity. Of several with one name, only those that surely match.

    `parents` has the code that defines them, as far as that is known. It tells one lambda from another.
    """
    old, new, places = list(old), list(new), _places_of_lambdas(parents)
    pairs, new_groups = {}, _grouped(new, places)
    for key, olds in _grouped(old, places).items():
        news = new_groups.get(key, [])
        matcher = difflib.SequenceMatcher(None, list(map(fingerprint, olds)), list(map(fingerprint, news)), False)
        for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            if old_end - old_start == new_end - new_start:
                for old_code, new_code in zip(olds[old_start:old_end], news[new_start:new_end]):
                    pairs[identity(old_code)] = Named(key[0], new_code)
    for name, code in old:
        if code.co_name == "<lambda>" and identity(code) not in pairs:
            namesakes = list({identity(other.code): other for other in new if other.name == name}.values())
            is_only_one = len(namesakes) == 1 == len({identity(other.code) for other in old if other.name == name})
            unchanged = [other for other in namesakes if fingerprint(other.code) == fingerprint(code)]
            if unchanged or (is_only_one and id(code) not in places):
                pairs[identity(code)] = (unchanged or namesakes)[0]
    return pairs


def _grouped(functions: list[Named], places: dict[int, object]) -> dict[tuple[str, object], list[CodeType]]:
    found: dict[tuple[str, object], list[CodeType]] = {}
    distinct = {(function.name, identity(function.code)): function for function in functions}
    for function in sorted(distinct.values(), key=lambda function: function.code.co_firstlineno):
        found.setdefault((function.name, places.get(id(function.code))), []).append(function.code)
    return found


def _places_of_lambdas(parents: list[CodeType]) -> dict[int, object]:
    """For each lambda's id: the names and strings of its statement, and its position among the lambdas there."""
    places: dict[int, object] = {}
    for parent in outline.with_inner(parents):
        words: list[object] = []
        lambdas: list[CodeType] = []
        for step in (
            dis.get_instructions(parent) if "<lambda>" in (code.co_name for code in inner_codes(parent)) else ()
        ):
            if isinstance(step.argval, CodeType) and step.argval.co_name == "<lambda>":
                lambdas.append(step.argval)
            elif step.argval and isinstance(step.argval, (str, tuple)):
                words.append(step.argval)
            if step.opname.startswith(_ENDS_OF_STATEMENTS):
                places.update({id(code): (*words, index, len(lambdas)) for index, code in enumerate(lambdas)})
                words, lambdas = [], []
    return places
