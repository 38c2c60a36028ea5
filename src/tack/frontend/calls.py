"""Calls: intrinsics, casts, and device functions, which are inlined."""

import ast
import numbers
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from tack.frontend import limits
from tack.frontend.annotations import parameter_types
from tack.frontend.builtins import check_arity
from tack.frontend.definition import Definition
from tack.frontend.errors import LimitExceeded, Misuse, Untyped, mistyped, unsupported
from tack.frontend.expressions import Expressions, as_type, method_of, structural
from tack.frontend.frames import RESULT, Frame
from tack.frontend.library.catalog import COLLECTIVES
from tack.frontend.local_arrays import clear
from tack.frontend.names import not_callable
from tack.frontend.signature import ANY_FLOAT
from tack.frontend.tensors import componentwise, vector
from tack.frontend.values import (
    ArrayRef,
    Builtin,
    Function,
    Host,
    Number,
    ObjectRef,
    Tuple,
    Value,
    as_numeric,
    as_scalar,
    describe,
    is_row,
    literal,
    row_as_vector,
)
from tack.frontend.variables import Absence, Site
from tack.ir import nodes as ir
from tack.ir.diagnostics import Diagnostic, UnsupportedSyntaxError
from tack.ir.faults import Fault
from tack.ir.types import ScalarType, f32, f64, i64, promote

_ALLOCATORS = ("local_array", "local_array_like", "shared", "shared_like")
_WORKGROUP_NAMES = frozenset({"shared", "shared_like", "barrier", "thread_id", *COLLECTIVES})


class Calls(Expressions):
    @abstractmethod
    def statements(self, body: list[ast.stmt]) -> None: ...

    def call(
        self, node: ast.Call, assigned_to: str | None = None, absences: list[Absence] | None = None
    ) -> Value:
        """If the result may be missing, that is checked here, or else noted in `absences`."""
        callee = self.anything(node.func)
        if not isinstance(callee, (Function, Builtin, ScalarType)):
            raise not_callable(callee)
        if node.keywords and not isinstance(callee, Function):
            raise unsupported("only device functions take keyword arguments", "pass it by position")
        if callee in (Builtin("range"), Builtin("ndindex")):
            problem = "range() and ndindex() can only stand in the header of a `for` loop"
            raise unsupported(problem, "write `for i in range(n):`")
        arguments = [self.expression(argument) for argument in node.args]
        match callee:
            case Function():
                keywords = {str(k.arg): self.expression(k.value) for k in node.keywords}
                return self.call_function(node, callee, arguments, keywords, absences)
            case ScalarType():
                check_arity(callee.name, 1, len(arguments))
                operand = as_numeric(arguments[0], "an argument")
                return componentwise(lambda number: self.scalars.cast(number, callee), operand)
            case Builtin(name, receiver) if receiver is not None:
                return self.algebra.method(name, receiver, arguments)
            case _:
                return self._builtin(node, callee.name, arguments, assigned_to)

    # --- Intrinsics that need more than their arguments ---

    def _builtin(
        self, node: ast.Call, name: str, arguments: list[Value], assigned_to: str | None
    ) -> Value:
        if name in _WORKGROUP_NAMES and self.is_serial:
            problem = f"{name}() needs a workgroup, and a kernel with parallel=False has none"
            raise unsupported(problem, "remove parallel=False; for scratch space use local_array")
        if name in _WORKGROUP_NAMES and self.workgroup_use is None:
            self.workgroup_use = self.builder.span
        if name in ("barrier", *COLLECTIVES) and not self.is_parallel:
            problem = f"{name}() can only stand inside a parallel loop"
            raise unsupported(problem, "a workgroup is 256 iterations of that loop; move it there")
        if name in _ALLOCATORS:
            check_arity(name, 2, len(arguments))
            return self._allocate(name, assigned_to, *arguments)
        if name in COLLECTIVES:
            check_arity(name, 1, len(arguments))
            return self._block_reduction(node, name, as_scalar(arguments[0], "the argument"))
        if name == "len":
            check_arity(name, 1, len(arguments))
            return self._length(node, arguments[0])
        rule = self.rules[name]
        if rule.arity is not None:
            check_arity(name, rule.arity, len(arguments))
        if not name.startswith("atomic_") and name not in ("elements", "unchecked"):
            arguments = [row_as_vector(argument) for argument in arguments]
        return rule.apply(*arguments)

    def _allocate(self, kind: str, name: str | None, model: Value, size: Value) -> ArrayRef:
        if name is None:
            problem = f"{kind}() must be assigned directly to a name"
            raise unsupported(problem, f"write t = tack.{kind}(...), then pass t on")
        if not kind.endswith("_like"):
            type = self.scalars.resolved(as_type(model, "the first argument"))
        elif isinstance(model, ArrayRef):
            type = model.element
        else:
            raise mistyped(f"{kind}() takes an array, not {describe(model)}", "pass an array first")
        space = ir.Space.SHARED if kind.startswith("shared") else ir.Space.PRIVATE
        array = self.memory.allocate(name, space, type, size)
        # The library sets what it reads, and a shared array would need a barrier.
        if space is ir.Space.PRIVATE and not self.frame.definition.is_library:
            clearing = clear(self.builder, array.buffers[0])
            if not self.is_parallel:
                self.memory.early_arrays[clearing.buffer] = clearing
        return array

    def _block_reduction(self, node: ast.Call, name: str, operand: Number) -> Value:
        if operand.type is not f32:
            problem = f"{name}() takes an f32, not {operand.type.name}"
            raise mistyped(problem, "cast it with tack.f32()")
        if self.is_optional:
            raise Misuse(
                ValueError,
                f"{name}() cannot stand in a conditional expression, after `and` or `or`, "
                "or in a `while` condition",
                "assign its result to a local first",
            )
        return self.call_function(node, Function(COLLECTIVES[name]), [operand], {})

    def _length(self, node: ast.Call, value: Value) -> Value:
        match value:
            case ArrayRef(extents=(first, *_)):
                return first
            case ArrayRef():
                raise mistyped(f"'{value.name}' has no dimensions, so no len()", "read it as a[()]")
            case Tuple():
                return structural(len(value.items))
            case ObjectRef():
                return self.call_method(node, value, "__len__", [])
        hint = "len() is for arrays, tuples and objects; a vector's length is part of its type"
        raise unsupported(f"{describe(value)} has no len()", hint)

    # --- Device functions ---

    def call_method(
        self, node: ast.expr, owner: ObjectRef, name: str, values: list[Value]
    ) -> Value:
        method = method_of(owner, name)
        if method is None:
            problem = f"{describe(owner)} has no device method {name}"
            raise mistyped(problem, f"define {name} on the class, as a @tack.func")
        return self.call_function(node, method, values, {})

    def call_function(
        self,
        node: ast.expr,
        callee: Function,
        values: Sequence[Value],
        named: Mapping[str, Value],
        absences: list[Absence] | None = None,
    ) -> Value:
        target = callee.target
        if target._linkage != "inline":
            operands = [self.scalars.typed(as_scalar(value, "an argument")) for value in values]
            return Number(self.scalars.call(target, *operands))
        for value in (*values, *named.values()):
            if isinstance(value, (Function, Builtin)):
                hint = "hold it in an attribute of a device object, and call it from there"
                raise unsupported("a function cannot be passed as an argument", hint)
        definition, frame = target._definition, self.frame
        self._check_inlining(definition)
        receiver = [callee.receiver] if callee.receiver else []
        arguments = self._bind(definition, [*receiver, *values], named)
        site = frame.site.calls.setdefault((node, definition), Site())
        return self.inline(definition, site, arguments, frame, absences)

    def _check_inlining(self, definition: Definition) -> None:
        self.calls_inlined += 1
        if self.frame.depth >= limits.INLINING_DEPTH:
            problem = f"calls nest deeper than the limit of {limits.INLINING_DEPTH}"
        elif self.calls_inlined > limits.INLINED_CALLS:
            problem = f"the kernel inlines more than the limit of {limits.INLINED_CALLS:,} calls"
        else:
            return
        hint = "every call is inlined; turn repeated calls into a loop, or split the kernel"
        raise LimitExceeded(UnsupportedSyntaxError, self.builder.span, problem, hint)

    def _bind(
        self, definition: Definition, values: Sequence[Value], named: Mapping[str, Value]
    ) -> list[Value]:
        try:
            definition.check()
        except Diagnostic as error:
            span = replace(error.span, caller=self.builder.span)
            raise Diagnostic(error.kind, span, error.problem, error.hint) from None
        signature = definition.signature
        try:
            given = signature.bind(*values, **named).arguments
        except TypeError as error:
            hint = f"it is defined as {definition.name}({', '.join(signature.parameters)})"
            raise mistyped(f"{definition.name}(): {error}", hint) from None
        arguments = {
            name: given[name] if name in given else self._default(name, parameter.default)
            for name, parameter in signature.parameters.items()
        }
        for name, type in parameter_types(definition).items():
            role = f"the argument '{name}' of {definition.name}()"
            if isinstance(array := arguments[name], ArrayRef) and not is_row(array):
                problem = f"{role} is annotated as a number, but is {describe(array)}"
                raise mistyped(problem, "for an array, remove the annotation or write tack.Array")
            converted = partial(self._as_annotated, role, type)
            arguments[name] = componentwise(converted, as_numeric(arguments[name], role))
        return list(arguments.values())

    def _as_annotated(self, role: str, type: ScalarType, number: Number) -> Number:
        if type is ANY_FLOAT:  # It takes away neither an f64's digits nor a literal's.
            is_precise = number.is_weak or number.type is f64
            return number if is_precise else self.scalars.cast(number, type)
        if type.is_integer:
            known = number.known if number.exact is None else number.exact
            if known is None:
                fits = number.type.is_integer
            else:
                fits = type.lowest <= known <= type.highest and known == int(known)
            problem = f"{role} is annotated {type!r}, which cannot hold {{}}"
            hint = f"change the annotation, or cast it with {type!r}()"
            if not fits:
                raise mistyped(problem.format(describe(number) if known is None else known), hint)
            if known is None and promote(number.type, type) is not type:
                self._check_fit(number, type, problem, hint)
        return self.scalars.cast(number, type)

    def _check_fit(self, number: Number, type: ScalarType, problem: str, hint: str) -> None:
        builder, is_unsigned = self.builder, not number.type.is_signed
        value = builder.cast(number.value, i64)  # A huge u64 is now negative, and so fails.
        lowest = 0 if is_unsigned else type.lowest
        if type.bits == 64:  # Only the sign is in doubt.
            value = builder.with_number("min", value, i64.highest - 1)
        extent = ir.const(i64, min(type.highest + 1 - lowest, i64.highest))
        fault = Fault("value", problem, builder.span, hint, lowest, is_unsigned)
        builder.check(builder.with_number("sub", value, lowest), extent, fault)

    def _default(self, name: str, default: object) -> Value:
        if isinstance(default, (list, tuple)):
            return vector([self._default(name, item) for item in default])
        value = self.names.value(default, f"the default of {name}")
        if not isinstance(value, Host):
            return value
        if isinstance(default, numbers.Integral):
            return literal(int(default))
        if isinstance(default, numbers.Real):
            return literal(float(default))
        raise unsupported(
            f"the default of '{name}' is {default!r}, which kernel code cannot use",
            "use a number, a sequence of numbers or a tack.constant",
        )

    def inline(
        self,
        definition: Definition,
        site: Site,
        arguments: Sequence[Value],
        caller: Frame | None,
        absences: list[Absence] | None = None,
    ) -> Value:
        builder, errors_before = self.builder, len(self.errors)
        objects = [value for value in arguments if isinstance(value, ObjectRef)]
        _refuse_recursion(definition, objects, caller)
        call, depth = (builder.span, caller.depth + 1) if caller else (None, 0)
        fork = self.flow.fork()
        with builder.inside() as scope:
            frame = self.frame = Frame(definition, site, caller, call, depth, scope, objects, fork)
            try:
                parameters = definition.scopes.parameters.values()
                for binding, argument in zip(parameters, arguments, strict=True):
                    self.variable(binding).write(argument)
                self.statements(definition.source.tree.body)
            finally:
                if caller is not None:
                    self.frame = caller
        builder.splice(frame.declarations)
        if frame.has_sure_result:  # Its exit is the only one, and comes last.
            self.flow.restart(fork)
            builder.splice(scope.statements[:-1])
            return frame.sure_result
        builder.block(frame.end, scope.body)
        self.flow.join(fork)
        result = None
        if (variable := frame.variables.get(RESULT)) is not None:
            result = variable.unchecked()
            if (flag := variable.flag()) is not None:
                span = call or definition.source.span(definition.source.tree.body[-1])
                hint = "end each of its paths with `return`"
                absence = Absence(flag, Fault("no result", definition.name, span, hint))
                if absences is None:
                    absence.check(builder)
                else:
                    absences.append(absence)
        self.flow.restart(fork)
        if result is None and len(self.errors) > errors_before:
            raise Untyped(NameError, builder.span, "the call has no result", "see the first error")
        return result


def _refuse_recursion(
    definition: Definition, objects: list[ObjectRef], frame: Frame | None
) -> None:
    """A method may reach itself on another object: that follows a finite tree of objects."""
    while frame is not None:
        if frame.definition is definition and frame.objects == objects:
            problem = f"'{definition.name}' calls itself, and recursion is not supported"
            raise unsupported(problem, "use a loop, with a tack.local_array as the stack")
        frame = frame.caller
