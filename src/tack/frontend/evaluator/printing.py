"""`print`, and the text of f-strings. The host formats each number, so all devices agree."""

import ast
from typing import NamedTuple

from tack.frontend.errors import Misuse, mistyped, unsupported
from tack.frontend.evaluator.context import Context
from tack.frontend.evaluator.expressions import expression, expressions
from tack.frontend.values.kinds import Nothing, Number, Struct, Tensor, Tuple, Value, row_as_vector
from tack.frontend.values.requiring import describe
from tack.frontend.values.unpacking import unpacked
from tack.ir import nodes as ir
from tack.ir.texts import IMAGINARY_PART, REAL_PART
from tack.ir.types import ScalarType

_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


class Field(NamedTuple):
    """A number that is known only at run time, with its format specification."""

    value: ir.Value
    specification: str


Text = list[str | Field]


def print_call(cx: Context, node: ast.Call) -> None:
    arguments: list[Text] = []
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            arguments += [_shown(cx, each) for each in expressions(cx, [argument])]
        else:
            arguments.append(text_of(cx, argument))
    options: dict[str | None, Text] = {"sep": [" "], "end": ["\n"]}
    for keyword in node.keywords:
        if keyword.arg == "flush":  # A call that prints has delivered its text when it returns.
            expression(cx, keyword.value)
        elif keyword.arg not in options:
            problem = f"print() has no keyword `{keyword.arg}=` in kernel code"
            raise unsupported(problem, "it takes sep= and end=, and writes to sys.stdout")
        elif isinstance(keyword.value, ast.JoinedStr):
            options[keyword.arg] = text_of(cx, keyword.value)
        elif isinstance(value := expression(cx, keyword.value), str):
            options[keyword.arg] = [value]
        elif value is not None:
            problem = f"`{keyword.arg}` must be a string, not {describe(value)}"
            raise mistyped(problem, f'write {keyword.arg}=", "')
    template, values = as_template(_joined(options["sep"], arguments) + options["end"])
    cx.builder.emit(ir.Print(template, values, cx.builder.span))


def text_of(cx: Context, node: ast.expr) -> Text:
    """What `str` would make of an expression."""
    with cx.at(node):
        if isinstance(node, ast.JoinedStr):
            return [piece for part in node.values for piece in text_of(cx, part)]
        if not isinstance(node, ast.FormattedValue):
            return _shown(cx, expression(cx, node))
        value, pieces = expression(cx, node.value), []
        if node.format_spec is not None:
            pieces = text_of(cx, node.format_spec)
        if any(isinstance(piece, Field) for piece in pieces):
            problem = "a format specification cannot hold a number that is computed at run time"
            raise unsupported(problem, "write the width and the precision as constants")
        specification = "".join(map(str, pieces))
        if node.conversion in _CONVERSIONS and isinstance(value, str):
            value = _CONVERSIONS[node.conversion](value)
        elif node.conversion in _CONVERSIONS and specification:
            problem = f"`!{chr(node.conversion)}` cannot come before a number's format"
            raise unsupported(problem, "remove it")
        return _shown(cx, value, specification)


def as_template(text: Text) -> tuple[str, tuple[ir.Value, ...]]:
    """A string for `str.format`, and the values of its fields."""
    template, values = "", []
    for piece in text:
        if isinstance(piece, str):
            template += piece.replace("{", "{{").replace("}", "}}")
        else:
            template += f"{{:{piece.specification}}}"
            values.append(piece.value)
    return template, tuple(values)


def _shown(cx: Context, value: Value, specification: str = "") -> Text:
    """A specification applies to each number of a vector, a matrix or a tuple."""
    match value := row_as_vector(value):
        case str():
            return [_formatted(value, specification)]
        case Nothing() | ScalarType():
            return [_formatted(None if isinstance(value, Nothing) else value, specification)]
        case Number() if value.exact is not None:
            return [_formatted(value.exact, specification)]
        case Number() if value.type.is_complex:
            _formatted(0j, specification)
            real, imag = (cx.scalars.typed(cx.scalars.part(x, value)) for x in ("real", "imag"))
            _shown(cx, Number(imag), specification)  # It checks the format.
            return [Field(real, REAL_PART), Field(imag, specification + IMAGINARY_PART)]
        case Number():
            _formatted(0.0 if value.type.is_float else 0, specification)
            if specification.endswith("c") or "{" in specification or "}" in specification:
                problem = f"the format '{specification}' is not supported in kernel code"
                raise unsupported(problem, "use another, such as 'd', or fill with no brace")
            return [Field(cx.scalars.typed(value), specification)]
        case Struct():
            fields = value.fields.items()
            texts: list[Text] = [[f"{k}=", *_shown(cx, item, specification)] for k, item in fields]
            return [
                value.type.name if value.type.cls else "record",
                "(",
                *_joined([", "], texts),
                ")",
            ]
        case Tensor() | Tuple():
            parts = [repr(part) if isinstance(part, str) else part for part in unpacked(value)]
            inner = _joined([", "], [_shown(cx, part, specification) for part in parts])
            if isinstance(value, Tensor):
                return ["[", *inner, "]"]
            return ["(", *inner, ",)" if len(parts) == 1 else ")"]
    problem = f"a printed value must be a string, a number or made of those, not {describe(value)}"
    raise unsupported(problem, "print its elements in a loop, or print it from Python")


def _formatted(value: object, specification: str) -> str:
    try:
        return format(value, specification)
    except (ValueError, OverflowError, TypeError) as error:
        problem = f"the format '{specification}' does not apply: {error}"
        raise Misuse(ValueError, problem, "see Python's format specifications") from None


def _joined(separator: Text, texts: list[Text]) -> Text:
    return [piece for k, text in enumerate(texts) for piece in (separator if k else []) + text]
