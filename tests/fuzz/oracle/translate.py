"""From the kernel language to the Python that the oracle's machine runs."""

import ast
import functools
from collections import Counter

from fuzz.oracle.structs import declared_fields


@functools.lru_cache(maxsize=4)
def translated(source, *, is_flat):
    """Flat code takes every branch, and runs every loop once."""
    tree = _Translator(is_flat).visit(ast.parse(source))
    return compile(ast.fix_missing_locations(tree), "<oracle>", "exec")


def _hook(name, *arguments):
    """A call of one of the machine's methods."""
    nodes = [each if isinstance(each, ast.AST) else ast.Constant(each) for each in arguments]
    return ast.Call(ast.Attribute(ast.Name("_machine", ast.Load()), name, ast.Load()), nodes, [])


def _stored_names(node):
    return [
        n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    ]


def _written_vectors(node):
    parts = (n for n in ast.walk(node) if isinstance(n, (ast.Subscript, ast.Attribute)))
    return [n.value.id for n in parts if isinstance(n.ctx, ast.Store) and hasattr(n.value, "id")]


def _reduced_names(loop):
    """The names that the loop touches only by `+=` and `-=`, or only by `min`, or by `max`."""
    uses = Counter(node.id for node in ast.walk(loop) if isinstance(node, ast.Name))
    updates = Counter()
    for node in ast.walk(loop):
        match node:
            case ast.AugAssign(ast.Name(name), ast.Add() | ast.Sub()):
                updates[name, "add"] += 1
            case ast.Assign(
                [ast.Name(name)], ast.Call(ast.Name("min" | "max" as op), [ast.Name(first), _])
            ) if name == first:
                updates[name, op] += 2
    return {name for (name, _), count in updates.items() if count == uses[name]}


def _accumulated(function):
    """The names that are updated from themselves."""
    names = set()
    for node in ast.walk(function):
        match node:
            case ast.AugAssign(ast.Name(name)):
                names.add(name)
            case ast.Assign([ast.Name(name)], ast.BinOp() as value):
                names |= {name} & {
                    each.id for each in ast.walk(value) if isinstance(each, ast.Name)
                }
    return names


def _text(annotation):
    return annotation and ast.unparse(annotation).removeprefix("tack.")


def _keywords(function):
    keywords = [each for node in function.decorator_list for each in getattr(node, "keywords", ())]
    return {each.arg: _text(each.value) for each in keywords}


@functools.lru_cache(maxsize=2)
def options_of(source):
    """The text of each keyword of the kernel's decorator, and that of all its annotations."""
    kernel = ast.parse(source).body[-1]
    annotations = [kernel.returns, *(each.annotation for each in kernel.args.args)]
    return _keywords(kernel), tuple(map(_text, annotations))


class _Translator(ast.NodeTransformer):
    """Moves locals into a frame, and hands literals and choices of type to the machine."""

    def __init__(self, is_flat):
        self._is_flat = is_flat
        self._locals, self._parallel_loops = set(), []
        self._fields = set()  # Of the struct classes so far.
        self._uses = {}  # What becomes of some of the nodes that have yet to be visited.

    def visit_Import(self, node):
        return None

    def visit_ClassDef(self, node):
        fields = declared_fields(node)
        self._fields.update(field[0] for field in fields)
        methods = [self.visit(each) for each in node.body if isinstance(each, ast.FunctionDef)]
        node.body, node.decorator_list = [ast.Pass(), *methods], [_hook("struct", fields)]
        return node

    def visit_FunctionDef(self, node):
        parameters = tuple((each.arg, _text(each.annotation)) for each in node.args.args)
        returns = ["return" for each in ast.walk(node) if isinstance(each, ast.Return)]
        names = (*dict(parameters), *_stored_names(node), *returns)
        self._locals = set(names)
        is_parallel = node.name == "main" and _keywords(node).get("parallel") != "False"
        self._parallel_loops = list(node.body) if is_parallel else []
        loops = [each for each in self._parallel_loops if isinstance(each, ast.For)]
        accumulated = frozenset(_accumulated(node).union(*map(_reduced_names, loops)))
        writes = (*names, *_written_vectors(node))
        function = ast.parse(f"def {node.name}(_frame): pass").body[0]
        function.body = self._block(node.body)
        facts = parameters, writes, accumulated, _text(node.returns)
        function.decorator_list = [_hook("function", *facts)]
        self._locals = set()
        return function

    def _block(self, statements):
        body = self.generic_visit(ast.Module(list(statements), [])).body
        return body if not self._is_flat else [self._attempted(each) for each in body]

    def _attempted(self, statement):
        """An error may be due to a type that has yet to widen, so the run goes on past it."""
        return ast.With([ast.withitem(_hook("attempt"))], [statement])

    def visit_Name(self, node):
        if node.id not in self._locals:
            return node
        key = ast.Constant((node.id, node.lineno))
        return ast.Subscript(ast.Name("_frame", ast.Load()), key, node.ctx)

    def visit_Constant(self, node):
        return _hook("literal", node.value)

    def visit_List(self, node):
        return _hook("vector", self.generic_visit(node))

    def visit_ListComp(self, node):
        for clause in self.generic_visit(node).generators:
            clause.iter = _hook("constant_rounds", clause.iter)
        return _hook("vector", node)

    def visit_NamedExpr(self, node):
        return _hook("named", node.target.id, node.lineno, self.visit(node.value))

    def visit_Assert(self, node):
        return ast.Expr(_hook("require", node.lineno, self.visit(node.test)))

    def visit_UnaryOp(self, node):
        node = self.generic_visit(node)
        return _hook("negate", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_BoolOp(self, node):
        node = self.generic_visit(node)
        return _hook("truth", *(node.values if self._is_flat else [node]))

    def visit_Compare(self, node):
        node = self.generic_visit(node)
        if not self._is_flat or len(node.ops) == 1:
            return node
        links = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        return _hook("truth", *[ast.Compare(left, [op], [right]) for left, op, right in links])

    def visit_IfExp(self, node):
        site, node = _site(node), self.generic_visit(node)
        if self._is_flat:
            return _hook("note_arms", site, node.test, node.body, node.orelse)
        return _hook("arm", site, node)

    def _fold(self, call):
        generator, *option = [*call.args, *(keyword.value for keyword in call.keywords)]
        self.generic_visit(generator)
        for clause in generator.generators:
            rounds = ast.Attribute(ast.Name("_fold", ast.Load()), "rounds", ast.Load())
            is_innermost = ast.Constant(clause is generator.generators[-1])
            clause.iter = ast.Call(rounds, [clause.iter, is_innermost], [])
            if self._is_flat:
                clause.ifs = [ast.BoolOp(ast.Or(), [x, ast.Constant(True)]) for x in clause.ifs]
        generate = ast.parse("lambda _fold: 0", mode="eval").body
        generate.body = generator
        option = self.visit(option[0]) if option else None
        return _hook("fold", _site(call), call.func.id, option, generate)

    def visit_Call(self, node):
        if node.args and isinstance(node.args[0], ast.GeneratorExp):
            return self._fold(node)
        site, use, node = _site(node), self._uses.get(node, "value"), self.generic_visit(node)
        return _hook("call", site, use, node.func, *node.args)

    def visit_Expr(self, node):
        self._uses[node.value] = "none"
        return self.generic_visit(node)

    def visit_Assign(self, node):
        self._uses[node.value] = "name" if isinstance(node.targets[0], ast.Name) else "value"
        return self.generic_visit(node)

    def visit_Subscript(self, node):
        self._uses[node.value] = "place"
        use, node = self._uses.get(node, "value"), self.generic_visit(node)
        return ast.Subscript(
            _hook("subscripted", node.lineno, node.value, use), node.slice, node.ctx
        )

    def visit_Attribute(self, node):
        if node.attr in self._fields:
            self._uses[node.value], use = "place", self._uses.get(node, "value")
            fields = _hook("fields", node.lineno, self.visit(node.value), use)
            return ast.Subscript(fields, ast.Constant(node.attr), node.ctx)
        if not isinstance(node.ctx, ast.Store):
            self._uses[node.value] = "place"
            return self.generic_visit(node)
        component = ast.Subscript(node.value, ast.Constant("xyzw".index(node.attr)), node.ctx)
        self._uses[component] = self._uses.get(node, "value")
        return self.visit(ast.copy_location(component, node))

    def visit_AugAssign(self, node):
        self._uses[node.target] = "add" if isinstance(node.op, (ast.Add, ast.Sub)) else "change"
        return self.generic_visit(node)

    def visit_AnnAssign(self, node):
        return ast.Expr(
            _hook("fix", node.target.id, _text(node.annotation), self.visit(node.value))
        )

    def visit_Return(self, node):
        keep = ast.Expr(_hook("give", self.visit(node.value)))
        return keep if self._is_flat else [keep, ast.Return(None)]

    def visit_Break(self, node):
        return ast.Pass() if self._is_flat else node

    visit_Continue = visit_Break

    def visit_If(self, node):
        test, body, orelse = self.visit(node.test), self._block(node.body), self._block(node.orelse)
        if self._is_flat:
            return [ast.Expr(_hook("truth", test)), *body, *orelse]
        return ast.If(test, body, orelse)

    def visit_While(self, node):
        test, body = self.visit(node.test), self._block(node.body)
        if self._is_flat:
            return [ast.Expr(_hook("truth", test)), *body]
        return ast.While(test, [ast.Expr(_hook("tick")), *body], [])

    def visit_For(self, node):
        if is_parallel := node in self._parallel_loops:
            written = frozenset(_stored_names(node) + _written_vectors(node))
            reduced = frozenset(_reduced_names(node))
        points = _hook("axes", self.visit(node.iter))
        if is_parallel:
            points = _hook("parallel", points, written, reduced)
        else:
            points = _hook("sequential", points, frozenset(_stored_names(node.target)))
        return ast.For(self.visit(node.target), points, self._block(node.body), [])


def _site(node):
    return node.lineno, node.col_offset, node.end_col_offset
