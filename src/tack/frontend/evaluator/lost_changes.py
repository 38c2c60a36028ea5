"""Refusing a change to a copy that its author is likely to expect somewhere else.

`q = p[i]` makes a copy of a struct, where Python would give the object a second name. So does
`for v in a` of a vector. Changing the copy is sound if something reads it afterwards, and otherwise
a mistake that would go unnoticed.
"""

from tack.frontend.errors import IN_ORDER, unsupported
from tack.frontend.evaluator.flow import Flow
from tack.frontend.values.indexing import Element
from tack.frontend.values.kinds import Struct
from tack.frontend.values.structs import FRESH
from tack.ir.diagnostics import Span


class CopyHistory:
    """What one walk has seen of a local that holds a struct, or of a loop's vector."""

    def __init__(self, name: str, flow: Flow) -> None:
        self._name, self._flow = name, flow
        self._depth = 0  # The number of loops around its latest assignment.
        self._owes_its_lender = False  # It may hold a struct whose owner would miss a change.
        self._must_be_read = False
        self._unread: Span | None = None  # The latest change, until something reads it.
        self._is_in_a_loop = False  # A later round may read that change.
        self._reads: set[Span] = set()
        self._changes: set[Span] = set()
        self._remedy = f"as in `p[i] = {name}`, or change the array's element: `p[i].field = x`"

    def assigned(self, struct: Struct, *, is_lent: bool, replaces_all: bool) -> None:
        """`replaces_all` says that no path keeps the value that the local was lent."""
        self._depth = len(self._flow.loops)
        self._must_be_read = is_lent or isinstance(struct.home, Element)
        if is_lent or replaces_all:
            self._owes_its_lender = is_lent and struct.home is not FRESH

    def looped_over(self) -> None:
        """It is a loop's variable, and has been given the vector or matrix of this round."""
        self._depth = len(self._flow.loops) + 1  # Its own loop, which starts next, renews it.
        self._must_be_read = True
        self._remedy = f"as in `for i, {self._name} in enumerate(a):` with `a[i] = {self._name}`"

    def read(self, span: Span) -> None:
        self._unread = None
        self._reads.add(span)

    def changed(self, span: Span, *, is_lent: bool, is_shared: bool) -> None:
        """`is_lent` through another name. `is_shared` by all iterations of a parallel loop."""
        name, loops = self._name, self._flow.loops[self._depth :]
        if self._owes_its_lender:
            raise unsupported(
                f"this change to '{name}' cannot reach the struct that it was given",
                "pass a local or an array's element, to a name that is never assigned as a whole; "
                f"or change a copy: `own = {name}`",
            )
        if is_lent and is_shared:
            raise unsupported(
                f"this changes '{name}', which is made outside the parallel loop",
                f"change a copy that is made inside the loop; or {IN_ORDER}",
            )
        if any(loops):
            problem = f"this changes '{name}' inside a generator, whose terms may run in any order"
            raise unsupported(problem, "write a `for` loop")
        self.updated(span)

    def updated(self, span: Span) -> None:
        """Python would make this change in place."""
        if self._must_be_read:
            self._unread, self._is_in_a_loop = span, len(self._flow.loops) > self._depth
            self._changes.add(span)

    def refuse_lost_change(self) -> None:
        """Once the walk is over."""
        if self._unread is None or (self._is_in_a_loop and self._is_read_apart()):
            return
        name = self._name
        raise unsupported(
            f"this change would be lost: '{name}' is a copy, and nothing reads it afterwards",
            f"store it, {self._remedy}",
        ).at(self._unread)

    def _is_read_apart(self) -> bool:
        """On some line that does not change it."""
        lines = {(span.file, span.line) for span in self._changes}
        return any((span.file, span.line) not in lines for span in self._reads)
