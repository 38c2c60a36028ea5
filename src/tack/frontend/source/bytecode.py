"""Telling whether a text is the one that Python compiled a function from, by compiling it again."""

import __future__

import ast
import functools
import sys
from collections.abc import Iterator
from types import CodeType, SimpleNamespace
from typing import Any, NamedTuple

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef


class Placed(NamedTuple):
    """A function, with what else in its text bears on its bytecode."""

    node: FunctionNode
    text: str
    class_name: str | None  # Of the nearest class around it, which mangles private names.
    # A call of an imported name's attribute has other instructions than a method call. Python sees
    # the imports of a whole file, but a console may compile each top-level statement alone.
    text_imports: set[str]
    statement_imports: set[str]


def functions_in(text: str) -> dict[tuple[str, int], Placed]:
    """By name and first line, as their code objects have them."""
    found, text_imports = {}, set[str]()
    for statement in ast.parse(text).body:
        imports = set[str]()
        pending: list[tuple[ast.AST, str | None, bool]] = [(statement, None, True)]
        while pending:
            node, class_name, is_global = pending.pop()
            if isinstance(node, FunctionNode):
                first_line = min(part.lineno for part in (node, *node.decorator_list))
                found[node.name, first_line] = Placed(node, text, class_name, text_imports, imports)
                is_global = False
            elif isinstance(node, ast.ClassDef):
                class_name, is_global = node.name, False
            elif isinstance(node, (ast.Import, ast.ImportFrom)) and is_global:
                imports.update((x.asname or x.name).partition(".")[0] for x in node.names)
            for field in ("body", "orelse", "finalbody", "handlers", "cases"):
                pending.extend((child, class_name, is_global) for child in getattr(node, field, ()))
        text_imports |= imports
    return found


def compiles_to(placed: Placed, running: CodeType) -> bool:
    """Only the function itself is compared, so an import hook may rewrite the rest of its file."""
    expected = _essence(running)
    if any(name.startswith("@py") for name in running.co_names + running.co_varnames):
        try:
            module = _as_pytest_compiles(placed.text, "_call_assertion_pass" in running.co_names)
        except SyntaxError:
            return False
        return module is None or any(
            code.co_name == running.co_name and _essence(code) == expected
            for code in _codes_in(module)
        )
    for imports in (placed.text_imports, placed.statement_imports, set[str]()):
        try:
            module = _compile(placed, running, imports)
        except SyntaxError:
            return False
        for code in _codes_in(module):
            if code.co_name == running.co_name and _essence(code) == expected:
                return _has_positions_of(code, running)
    return False


@functools.lru_cache(maxsize=2)
def _as_pytest_compiles(text: str, reports_passes: bool) -> CodeType | None:
    """pytest rewrites each `assert` of a test module. None if this pytest cannot do that for us."""
    tree, config = ast.parse(text), SimpleNamespace(getini=lambda name: reports_passes)
    try:
        sys.modules["_pytest.assertion.rewrite"].rewrite_asserts(tree, text.encode(), None, config)
    except (KeyError, AttributeError, TypeError):  # It is no public function of pytest's.
        return None
    code: CodeType = compile(tree, "<rewritten>", "exec", dont_inherit=True)
    return code


def _compile(placed: Placed, running: CodeType, imports: set[str]) -> CodeType:
    """The function, inside no more than it takes to give its names their scopes."""
    name, free = running.co_name, running.co_freevars
    codes = running, *_codes_in(running)  # A generator has code, and so names, of its own.
    used = imports & {each for code in codes for each in (*code.co_names, *code.co_varnames, *free)}
    lines = [f"import {each}" for each in used]
    lines += [f"def _({', '.join(free)}):", " pass"]
    lines += [f" global {each}" for each in (name, placed.class_name) if each and each not in free]
    if placed.class_name is not None:
        lines.append(f" class {placed.class_name}: pass")
    module = ast.parse("\n".join(lines))
    holder: Any = module.body[-1]
    (holder if placed.class_name is None else holder.body[-1]).body.append(placed.node)
    flags = running.co_flags & __future__.annotations.compiler_flag
    try:
        code: CodeType = compile(module, running.co_filename, "exec", flags, dont_inherit=True)
    except RecursionError:  # Python takes longer expressions as text than as a tree.
        code = compile(placed.text, running.co_filename, "exec", flags, dont_inherit=True)
    return code


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes_in(constant)


def _essence(code: CodeType) -> tuple[object, ...]:
    constants = _exactly(code.co_consts)
    counts = code.co_firstlineno, code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    return code.co_code, constants, code.co_names, code.co_varnames, code.co_freevars, counts


def _exactly(constant: object) -> object:
    """Unlike the constant, this tells 1 from 1.0 and 0.0 from -0.0, and a NaN equals itself."""
    if isinstance(constant, tuple):
        return tuple(map(_exactly, constant))
    if isinstance(constant, CodeType):
        return _essence(constant)  # A generator's.
    return type(constant), repr(constant) if isinstance(constant, float) else constant


def _has_positions_of(code: CodeType, running: CodeType) -> bool:
    """The annotation of a local leaves no other trace. `-X no_debug_ranges` drops the columns."""
    return code.co_linetable == running.co_linetable or all(
        ours == theirs or (ours[0] == theirs[0] and None in (ours[2], theirs[2]))
        for ours, theirs in zip(code.co_positions(), running.co_positions(), strict=True)
    )
