"""What the annotations of a function's parameters and result mean."""

from collections.abc import Mapping
from inspect import Signature

from tack.frontend.signature import ANY_COMPLEX, ANY_FLOAT
from tack.frontend.source.definition import Definition
from tack.ir.types import ARRAY_TYPES, ScalarType, bool_, i64

_BY_NAME = {type.name: type for type in ARRAY_TYPES} | {
    type.__name__: type for type in (int, float, bool, complex)
}


def parameter_types(
    definition: Definition, enclosing: Mapping[str, object] | None = None
) -> dict[str, ScalarType]:
    """Those that convert their argument. `int` does not: a Python integer needs no converting."""
    types = {}
    for name, parameter in definition.signature.parameters.items():
        annotation = _resolved(definition, parameter.annotation, enclosing or {})
        if annotation is not int and (type := _as_type(annotation)) is not None:
            types[name] = type
    return types


def with_types(signature: Signature, types: Mapping[str, ScalarType]) -> Signature:
    """The signature with no annotations but these, which `resolved_types` reads back."""
    parameters = signature.parameters.values()
    return signature.replace(
        parameters=[p.replace(annotation=types.get(p.name)) for p in parameters]
    )


def resolved_types(signature: Signature) -> dict[str, ScalarType]:
    pairs = ((name, each.annotation) for name, each in signature.parameters.items())
    return {name: type for name, type in pairs if isinstance(type, ScalarType)}


def returned_type(definition: Definition, enclosing: Mapping[str, object]) -> ScalarType | None:
    """`bool` and `complex` are types only here. On a parameter they convert nothing."""
    annotation = _resolved(definition, definition.signature.return_annotation, enclosing)
    if annotation is bool or annotation is complex:
        return bool_ if annotation is bool else ANY_COMPLEX
    return _as_type(annotation)


def _as_type(annotation: object) -> ScalarType | None:
    if isinstance(annotation, ScalarType):
        return annotation
    return i64 if annotation is int else ANY_FLOAT if annotation is float else None


def _resolved(
    definition: Definition, annotation: object, enclosing: Mapping[str, object]
) -> object:
    """`enclosing` has names that a postponed annotation may use, besides the function's own."""
    if not isinstance(annotation, str):
        return annotation
    root, *attributes = annotation.strip("'\"").split(".")
    found = enclosing[root] if root in enclosing else definition.lookup(root)
    for attribute in attributes:
        found = getattr(found, attribute, None)
    if _as_type(found) is not None:
        return found
    try:
        found = eval(annotation, definition.function.__globals__, dict(enclosing))
    except Exception:  # Any expression can be an annotation.
        found = annotation
    return _BY_NAME.get(found.removeprefix("tack.")) if isinstance(found, str) else found
