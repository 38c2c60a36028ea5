"""IR as JSON. Unlike a pickle, reading it can only make the classes listed here."""

import dataclasses
import json
from typing import Any

from tack.ir import nodes as ir
from tack.ir.assumptions import UNBOUNDED, Assumption, Assumptions
from tack.ir.diagnostics import InternalError, Span
from tack.ir.faults import Fault
from tack.ir.tables import Tables
from tack.ir.types import ARRAY_TYPES, ScalarType, boolean
from tack.runtime.plan import Outline, Step

_LONGEST_REPEATED = 24  # Every span holds its file's name and its line.
_TYPES = {type.name: type for type in (*ARRAY_TYPES, boolean, UNBOUNDED)}
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "list": list, "dict": dict}
_CLASSES: dict[str, Any] = {
    **{name: cls for name, cls in vars(ir).items() if dataclasses.is_dataclass(cls)},
    **{cls.__name__: cls for cls in (Span, Fault, Assumption, Assumptions, Outline, Step, Tables)},
    "Const": ir.const,
    "str": str,
}
_RECORDS: list[Any] = [ir.Const, *filter(dataclasses.is_dataclass, _CLASSES.values())]
_SPANNED = {cls for cls in _RECORDS if cls.__match_args__[-1] == "span"}
_KEYWORDS = {  # Fields that a class takes only by name. They come last in its row.
    cls: names
    for cls in _RECORDS
    if (names := [field.name for field in dataclasses.fields(cls) if field.kw_only])
}
_FIELDS = {  # Those of a class's row.
    cls: [*cls.__match_args__[: -1 if cls in _SPANNED else None], *_KEYWORDS.get(cls, ())]
    for cls in _RECORDS
    if cls is not ScalarType
}


def encode(root: object) -> tuple[bytes, bytes]:
    """The graph, and apart from it the source positions, on which no machine code depends."""
    graph, positions = _Encoder(), _Encoder()
    graph.positions = positions
    graph.value(root)
    return _dump(graph.rows), _dump([positions.rows, graph.spans])


def decode(graph: bytes, positions: bytes) -> Any:
    span_rows, spans = json.loads(positions)
    span_table = _objects(span_rows, [None] * len(span_rows), [])
    return _objects(json.loads(graph), spans, span_table)[-1]


def _dump(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), check_circular=False).encode()


class _Encoder:
    """Each object is a row, after those it refers to: its class, then its fields."""

    def __init__(self) -> None:
        self.rows: list[list[Any]] = []
        self.spans: list[Any] = []  # For each row.
        self.positions = self
        self._references: dict[object, list[Any]] = {}

    def value(self, value: Any) -> Any:
        if (reference := self._references.get(id(value))) is not None:
            return reference
        if (names := _FIELDS.get(type(value))) is not None:
            row = [type(value).__name__, *[self.value(getattr(value, name)) for name in names]]
            span = self.positions.value(value.span)[0] if type(value) in _SPANNED else None
            return self._row(id(value), row, span)
        match value:
            case str() if len(value) > _LONGEST_REPEATED:
                return self._references.get(value) or self._row(value, ["str", value], None)
            case str() | int() | None:
                return value
            case tuple() | list():
                return [type(value).__name__, *[self.value(item) for item in value]]
            case ScalarType():
                return self._references.setdefault(id(value), ["type", value.name])
            case float():
                return ["float", value.hex()]
            case ir.Space():
                return ["space", value.value]
            case dict():
                return ["dict", *[self.value(pair) for pair in value.items()]]
        raise InternalError(f"the disk cache cannot hold a {type(value).__name__}")

    def _row(self, key: object, row: list[Any], span: int | None) -> list[Any]:
        self.spans.append(span)
        self.rows.append(row)
        reference = self._references[key] = [len(self.rows) - 1]
        return reference


def _objects(rows: list[list[Any]], spans: list[int | None], span_table: list[Span]) -> list[Any]:
    table: list[Any] = []

    def value(item: Any) -> Any:
        if type(item) is not list:
            return item
        if type(item[0]) is int:
            return table[item[0]]
        match item:
            case ["float", text]:
                return float.fromhex(text)
            case ["type", name]:
                return _TYPES[name]
            case ["space", name]:
                return ir.Space(name)
        return _CONTAINERS[item[0]](map(value, item[1:]))

    for (name, *fields), span in zip(rows, spans, strict=True):
        cls, spanned = _CLASSES[name], [] if span is None else [span_table[span]]
        named = {key: value(fields.pop()) for key in reversed(_KEYWORDS.get(cls, ()))}
        table.append(cls(*map(value, fields), *spanned, **named))
    return table
