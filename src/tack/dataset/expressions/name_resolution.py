"""What the names in an expression stand for, given a dataset."""

import difflib
import math
from collections.abc import Mapping
from typing import Any

from tack.dataset.expressions.functions import FUNCTIONS
from tack.dataset.expressions.terms import ExprError, Term, with_leaves
from tack.dataset.fields import FieldLacking, Fields

MOST_LEVELS = 32  # Of fields that are formulas of such fields.

_NUMBERS = {"pi": math.pi, "true": 1.0, "false": 0.0}
_AXES = {"iHat": 0, "jHat": 1, "kHat": 2}
_COORDINATES = {"coordsX": "X", "coordsY": "Y", "coordsZ": "Z"}


class MissingField(ExprError, FieldLacking):
    """A name in an expression that is neither a field nor one of ours."""


class Names:
    """A name is first one of `extras`, then one of `fields`, and only then one of ours.

    `own` is the name under which the expression is about to be kept. `read` collects the names of
    the fields that the expression itself mentions.
    """

    def __init__(
        self, fields: Fields, extras: Mapping[str, Term] | None = None, own: str | None = None
    ) -> None:
        self._fields, self._extras, self._own = fields, extras or {}, own
        self._formulas: dict[Term, Term] = {}
        self.read: set[str] = set()

    def resolved(self, root: Term, trail: tuple[Term, ...] = ()) -> Term:
        """With formulas written out, so that each name that is left is that of a stored field.

        `trail` has the formulas that led here.
        """

        def replace(term: Term) -> Term:
            if term.op != "name":
                return term
            found = self._whole(term, term.value, trail) or self._part(term, trail)
            if found is None:
                raise self._missing(term)
            return found

        return with_leaves(root, replace)

    def _whole(self, term: Term, key: Any, trail: tuple[Term, ...]) -> Term | None:
        if not trail and key in self._extras:
            return self._written_out(term, self._extras[key], trail)
        name = key if isinstance(key, str) else key[0]
        if name == self._own:
            raise term.error(f"the field {name!r} would be computed from itself")
        if found := self._fields.matching(key):
            self.read.update(() if trail else [name])
            formulas = [field._formula for _, field in found if field._formula is not None]
            if formulas:
                return self._written_out(term, formulas[0], trail)
            return term.replaced_by("name", value=key)
        if key in _NUMBERS:
            return term.replaced_by("number", value=_NUMBERS[key])
        if key in _AXES:
            return term.replaced_by("axis", value=_AXES[key])
        if key in _COORDINATES:
            return term.replaced_by("suffix", [term.replaced_by("coords")], _COORDINATES[key])
        return term.replaced_by("coords") if key == "coords" else None

    def _written_out(self, term: Term, formula: Term, trail: tuple[Term, ...]) -> Term:
        if formula in trail:
            raise term.error(f"the field {term.value!r} is computed from itself")
        if len(trail) >= MOST_LEVELS:
            raise term.error(f"fields refer to others more than {MOST_LEVELS} levels deep")
        if formula not in self._formulas:
            self._formulas[formula] = self.resolved(formula, (*trail, formula))
        return self._formulas[formula]

    def _part(self, term: Term, trail: tuple[Term, ...]) -> Term | None:
        """A component, as in `v_X`, `v_0` or by its own name."""
        if not isinstance(term.value, str):
            return None
        name, _, suffix = term.value.rpartition("_")
        if not name or (whole := self._whole(term, name, trail)) is None:
            return None
        for _, field in self._fields.matching(name) if whole.op == "name" else ():
            if suffix in (given := field.component_names or ()):
                return term.replaced_by("suffix", [whole], str(given.index(suffix)))
        is_suffix = suffix.isdecimal() or (len(suffix) in (1, 2) and not suffix.strip("XYZ"))
        return term.replaced_by("suffix", [whole], suffix) if is_suffix else None

    def _missing(self, term: Term) -> ExprError:
        key, names = term.value, [*self._fields._named, *self._extras]
        if f"{key}_real" in names and f"{key}_imag" in names:
            return term.error(f"complex fields are not supported: use {key}_real and {key}_imag")
        if key in FUNCTIONS:
            hint = f"for the function, write {key}(...)"
        elif close := difflib.get_close_matches(str(key)[:100], [*names, *FUNCTIONS], 1, 0.7):
            hint = f"did you mean {close[0]!r}?"
        else:
            hint = f"the fields are {names}"
        return term.error(f"there is no field or function {key!r}: {hint}", MissingField)
