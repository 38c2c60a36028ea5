"""Cuts a failing case down, keeping each cut after which it still fails in the same way."""

import ast
import time
from dataclasses import replace
from functools import partial

import numpy as np

from fuzz.case import Data, arrays_of, only
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import Invalid


def shrink(case, still_fails, seconds):
    """`still_fails` is given each smaller case that is valid, and the oracle's prediction."""
    deadline, tried = time.monotonic() + seconds, set()

    def is_better(candidate):
        if (text := str(candidate)) in tried:
            return False
        tried.add(text)
        try:
            return still_fails(candidate, predict(candidate))
        except Invalid:
            return False

    has_shrunk = True
    while has_shrunk:
        has_shrunk = False
        for cuts in _KINDS_OF_CUT:
            position = 0  # After a cut, go on from the same place and not from the start.
            while position < len(remaining := cuts(case)):
                for cut in remaining[position:]:
                    if time.monotonic() > deadline:
                        return case
                    if is_better(candidate := cut()):
                        case, has_shrunk = candidate, True
                        break
                    position += 1
    return case


def _names_read(tree):
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _tidied(tree, case):
    """The case without the functions, constants and parameters that nothing uses."""
    *others, kernel = tree.body
    kept = [kernel]
    used = _names_read(kernel)
    for node in reversed(others):
        name = node.targets[0].id if isinstance(node, ast.Assign) else getattr(node, "name", None)
        if name is None or name in used:
            kept.insert(0, node)
            used |= _names_read(node)
    tree.body = kept
    for function in kept[:-1]:
        if isinstance(function, ast.FunctionDef):
            _drop_unused_parameters(function, tree)
    used = _names_read(kernel)
    calls = tuple(only(call, used) for call in case.calls)
    kernel.args.args = [each for each in kernel.args.args if each.arg in calls[0]]
    return replace(case, source=ast.unparse(tree) + "\n", calls=calls)


def _drop_unused_parameters(function, tree):
    used = _names_read(function)
    are_used = [each.arg in used for each in function.args.args]
    calls = [
        n
        for n in ast.walk(tree)
        if isinstance(n, ast.Call) and ast.unparse(n.func) == function.name
    ]
    for owner in (function.args, *calls):
        owner.args = [each for each, is_used in zip(owner.args, are_used, strict=True) if is_used]


def _replacing(case, tree, parent, field, value):
    """A cut: the case with one field of one node changed."""

    def cut():
        old = getattr(parent, field)
        setattr(parent, field, value)
        source = ast.unparse(ast.fix_missing_locations(tree))
        setattr(parent, field, old)
        return _tidied(ast.parse(source), case)

    return cut


def _function_nodes(tree):
    """The kernel's first, and outer nodes before inner ones, so that large cuts come first."""
    functions = [node for node in reversed(tree.body) if isinstance(node, ast.FunctionDef)]
    return [node for function in functions for node in ast.walk(function)]


def _statement_cuts(case):
    tree, cuts = ast.parse(case.source), []
    for parent in _function_nodes(tree):
        for field in ("body", "orelse") if isinstance(parent, ast.stmt) else ():
            body = getattr(parent, field, [])
            for position, node in reversed(list(enumerate(body))):
                stand_ins = [] if isinstance(node, ast.Pass) else [[]]
                if isinstance(node, (ast.If, ast.While, ast.For)):
                    stand_ins += filter(None, [node.body, node.orelse])
                if isinstance(node, ast.AugAssign):
                    stand_ins.append([ast.Assign([node.target], node.value)])
                for stand_in in stand_ins:
                    rest = body[:position] + stand_in + body[position + 1 :]
                    rest = rest or [ast.Pass()] * (field == "body")
                    cuts.append(_replacing(case, tree, parent, field, rest))
    kernel = tree.body[-1]
    if kernel.returns:
        whole = ast.FunctionDef(
            **{**vars(kernel), "returns": None, "body": kernel.body[:-1] or [ast.Pass()]}
        )
        cuts.append(_replacing(case, tree, tree, "body", [*tree.body[:-1], whole]))
    return cuts


def _simpler_expressions(node):
    if isinstance(node, ast.Constant) or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return []
    if isinstance(node, ast.Name):
        return [ast.Constant(1)]
    parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    parts = [part for part in parts if isinstance(part, ast.expr)]
    return [*parts, ast.Constant(1), ast.Constant(0), ast.Name("i", ast.Load())]


def _expression_cuts(case):
    tree, cuts = ast.parse(case.source), []
    for parent in _function_nodes(tree):
        for field, value in ast.iter_fields(parent):
            if field in ("decorator_list", "returns", "annotation", "func"):
                continue
            if isinstance(value, ast.expr):
                cuts += [
                    _replacing(case, tree, parent, field, e) for e in _simpler_expressions(value)
                ]
            elif isinstance(value, list):
                for position, node in enumerate(value):
                    for each in _simpler_expressions(node) if isinstance(node, ast.expr) else ():
                        changed = [*value[:position], each, *value[position + 1 :]]
                        cuts.append(_replacing(case, tree, parent, field, changed))
    return cuts


def _fewer_calls(case):
    calls, numbers = case.calls, range(len(case.calls) if len(case.calls) > 1 else 0)
    options = [calls[k : k + 1] for k in numbers] + [calls[:k] + calls[k + 1 :] for k in numbers]
    cuts = [partial(replace, case, is_hot=False)] * case.is_hot
    return cuts + [partial(replace, case, calls=each) for each in options]


def _with_argument(case, number, name, value):
    calls = (*case.calls[:number], case.calls[number] | {name: value}, *case.calls[number + 1 :])
    return partial(replace, case, calls=calls)


def _fewer_iterations(case):
    return [
        _with_argument(case, number, name, less)
        for number, call in enumerate(case.calls)
        for name in ("n", "m", "rows", "cols")
        for less in (1, 2, call.get(name, 0) // 2)
        if 0 < less < call.get(name, 0)
    ]


def _simpler_data(case):
    cuts = []
    for number, call in enumerate(case.calls):
        for name, data in arrays_of(call).items():
            values = data.values
            options = [values[:k] for k in (1, 2, len(values) // 2) if 0 < k < len(values)]
            options += [np.zeros_like(values)] if values.any() else []
            cuts += [_with_argument(case, number, name, Data(x, data.layout)) for x in options]
    return cuts


_KINDS_OF_CUT = _fewer_calls, _fewer_iterations, _statement_cuts, _expression_cuts, _simpler_data
