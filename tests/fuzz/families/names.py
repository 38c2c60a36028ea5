"""The general kernels, with parameters turned into globals, and numbers into parts of vectors."""

import ast
import random
from dataclasses import replace

from fuzz import seeds
from fuzz.case import Alias
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import Invalid
from fuzz.writing.generate import generate as generate_general


def generate(seed):
    rng = random.Random(f"names {seed}")
    while True:
        case, _ = rng.choice([generate_general, seeds.generate_indexing])(rng.randrange(2**31))
        case = _with_outer_names(rng, case)
        try:
            return case, predict(case)
        except Invalid:
            continue


def _with_outer_names(rng, case):
    tree = ast.parse(case.source)
    kernel = tree.body[-1]
    uses = [node for each in kernel.body for node in ast.walk(each) if isinstance(node, ast.Name)]
    free = {node.id for node in uses} - {n.id for n in uses if isinstance(n.ctx, ast.Store)}
    names = [each.arg for each in kernel.args.args if each.arg in free and not each.annotation]
    outer = {name: f"outer_{name}" for name in names if rng.random() < 0.7}
    numbers = [name for name in names if isinstance(case.calls[0][name], (int, float))]
    packed = {name: rng.choice([tuple, list]) for name in numbers if rng.random() < 0.4}

    class Renamer(ast.NodeTransformer):
        def visit_Name(self, node):
            text = outer.get(node.id, node.id) + "[1]" * (node.id in packed)
            return node if text == node.id else ast.parse(text).body[0].value

    def moved(name, value):
        if isinstance(value, Alias):
            return replace(value, base=outer.get(value.base, value.base))
        return packed[name]([0.5, value]) if name in packed else value

    kernel.body = [Renamer().visit(statement) for statement in kernel.body]
    kernel.args.args = [each for each in kernel.args.args if each.arg not in outer]
    calls = [{outer.get(k, k): moved(k, v) for k, v in call.items()} for call in case.calls]
    source = ast.unparse(tree) + "\n"
    return replace(case, source=source, calls=tuple(calls), is_hot=rng.random() < 0.5)
