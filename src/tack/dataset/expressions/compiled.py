"""Expressions as callables of a dataset, of its pieces or of a collection."""

from collections.abc import Mapping
from typing import Any

from tack.algorithms.allocation import new_array
from tack.dataset.authoring.common_arguments import check_dataset
from tack.dataset.collection import Collection
from tack.dataset.dataset import DataSet
from tack.dataset.expressions.inputs import Place, Setting
from tack.dataset.expressions.name_resolution import MissingField, Names
from tack.dataset.expressions.planning import Plan
from tack.dataset.expressions.terms import ExprError, Term
from tack.dataset.field import Field
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.update_ghosts import update_ghosts
from tack.dataset.spaces import H1, L2, Constant, Space

_ENTITIES = "cells", "points", "faces", "edges", "corners"
_MOST_PLANS = 64


class Compiled:
    """Call it with a dataset, its pieces or a collection, which may have other fields each time.

    `terms` is one expression, or several by name. `extras` has further fields by name, each a term
    or a list with one for each piece.
    """

    def __init__(
        self,
        terms: Term | Mapping[str, Term],
        at: Any,
        extras: Mapping[str, Term | list[Term]],
        *,
        project: bool,
        update_ghosts: bool,
    ) -> None:
        self._names = None if isinstance(terms, Term) else list(terms)
        self._terms = [terms] if isinstance(terms, Term) else list(terms.values())
        self._at, self._extras = _place_of(at), extras
        self._project, self._updates_ghosts = project, update_ghosts
        self._plans: dict[Any, Plan] = {}

    def __call__(self, data: Any) -> Any:
        return self._over(data, is_dry=False)

    def _over(self, data: Any, *, is_dry: bool) -> Any:
        """A dry run only looks for faults."""
        if isinstance(data, Collection):
            return self._over_blocks(data, is_dry)
        if not isinstance(data, PartitionedDataSet):
            check_dataset(data)
            plan = self._plan(Setting(data), None)
            return None if is_dry else self._packed(plan.run(data))
        results: list[list[Field]] = []

        def attempt() -> MissingField | None:
            try:
                results.extend(self._over_pieces(data, is_dry))
            except MissingField as error:
                return error  # Every rank must get this kind, to leave out the same blocks.
            return None

        for lack in filter(None, data.world._gather(attempt)):
            raise lack
        if self._updates_ghosts and not is_dry:
            _update_ghosts(data, results)
        return [self._packed(fields) for fields in results]

    def _packed(self, fields: list[Field]) -> Any:
        return fields[0] if self._names is None else dict(zip(self._names, fields, strict=True))

    def _plan(self, setting: Setting, piece: int | None) -> Plan:
        extras = {}
        for name, extra in self._extras.items():
            if isinstance(extra, Term):
                extras[name] = extra
            elif piece is None:
                raise TypeError(f"fields= has a list for {name!r}, which is only for pieces")
            else:
                extras[name] = extra[piece]
        key = setting.facts, *extras.values()
        if (plan := self._plans.get(key)) is None:
            names = Names(setting.data._fields, extras)
            terms = [names.resolved(term) for term in self._terms]
            plan = Plan(terms, setting, self._at, may_average=self._project)
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            self._plans[key] = plan
        return plan

    def _over_pieces(self, pieces: PartitionedDataSet, is_dry: bool) -> list[list[Field]]:
        if any(len(x) != len(pieces) for x in self._extras.values() if isinstance(x, list)):
            raise ValueError(f"a list in fields= needs a field for each of {len(pieces)} pieces")
        plans: dict[int, Plan] = {}
        for k, piece in enumerate(pieces):
            try:
                plans[k] = self._plan(Setting(piece), k)
            except MissingField:
                if piece.num_points:  # An empty piece need not have the fields.
                    raise
        model = next(iter(plans.values()), None)
        return [
            plans[k].run(piece) if k in plans else self._empty(piece, model)
            for k, piece in enumerate(() if is_dry else pieces)
        ]

    def _empty(self, piece: DataSet, model: Plan | None) -> list[Field]:
        if model is None:
            place = self._at if isinstance(self._at, Place) else Place.named(self._at or "points")
            kinds: list[Any] = [(place, piece.dtype)] * len(self._terms)
        else:
            kinds = [(result.place, result.element) for result in model.results]
        return [
            Field(place.space(piece.topology), new_array(0, element, piece.device))
            for place, element in kinds
        ]

    def _over_blocks(self, blocks: Collection, is_dry: bool) -> dict[str, Any]:
        """If no block has the fields, a name is probably misspelt, which must not pass unseen."""
        results, lacks = {}, []
        for name, block in blocks.items():
            try:
                if block is not None and not (isinstance(block, Collection) and not block):
                    results[name] = self._over(block, is_dry=is_dry)
            except MissingField as error:
                lacks.append(error)
        if lacks and not results:
            raise lacks[0]
        return results


def _place_of(at: Any) -> Place | str | None:
    if isinstance(at, Space):
        return Place.of(at)
    for kind, on in ((H1, "points"), (Constant, "cells"), (L2, "corners")):
        if at is kind:
            return on
    if at is None or (isinstance(at, str) and at in _ENTITIES):
        return at
    raise ExprError(f"at must be a space or one of {', '.join(map(repr, _ENTITIES))}, not {at!r}")


def _update_ghosts(pieces: PartitionedDataSet, results: list[list[Field]]) -> None:
    """The results travel in copies of the pieces, which share the plan for the exchange."""
    copies = []
    for piece, fields in zip(pieces, results, strict=True):
        named: Any = {f"result {k}": field for k, field in enumerate(fields)}
        marks: Any = {"ghosts": piece.ghosts, "global_ids": piece.global_ids}
        copies.append(DataSet(piece.topology, piece.geometry, named, **marks))
    holder = PartitionedDataSet(copies, pieces.world)
    holder._kept = pieces._kept
    update_ghosts(holder)
    pieces._kept = holder._kept
