"""The labels of a field that is joined from parts, each of which has labels of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

from tack.algorithms.moves import look_up
from tack.arrays.operands import element_of
from tack.dataset.field import Field
from tack.dataset.placement import stored
from tack.lang.creation import array
from tack.lang.elements import element_type, parts_of
from tack.lang.internal import i32
from tack.lang.ndarray import Array


def common_labels(name: str, every: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Those on which all parts agree. Text gets all the parts' strings."""
    if len(units := {str(each["unit"]) for each in every if "unit" in each}) > 1:
        raise ValueError(
            f"the parts' fields {name!r} differ in their unit, {' and '.join(sorted(units))}: "
            "convert one, or leave them out with fields="
        )
    if len({"strings" in each for each in every}) > 1:
        raise ValueError(f"the field {name!r} is text in some parts, and numbers in others")
    # Formulas are never equal as objects, so it is their text that is compared.
    first, *others = ({**each, "_formula": repr(each.get("_formula"))} for each in every)
    labels = {k: x for k, x in every[0].items() if all(each.get(k) == first[k] for each in others)}
    if "strings" in every[0] and "strings" not in labels:
        labels["strings"] = tuple(dict.fromkeys(x for each in every for x in each["strings"]))
    return labels


def among_strings(field: Field, strings: Sequence[str]) -> Array:
    """The values of a field of text, as i32 positions in a list that has all of its strings."""
    device, places = field.space.topology.device, {text: k for k, text in enumerate(strings)}
    element = element_type(i32, parts_of(element_of(field.values))[1])
    values = array(stored(field.values, device), element, layout="aos")
    table = array([places[text] for text in field.strings or ()], i32, device=device)
    look_up(table, 0, values._as_scalars())
    return values
