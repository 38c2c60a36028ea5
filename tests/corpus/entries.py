"""The corpus on disk: a file for each distinct program, which any number of processes may add."""

import hashlib
import json
import os
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import tack
from tack.ir import nodes as ir
from tack.runtime.disk import serialize
from tack.runtime.system.locks import however_deep

_SOURCE = Path(tack.__file__).parent


@dataclass
class Entry:
    test: str  # The first that lowered it.
    program: ir.Program

    @cached_property
    def statements(self):
        """With those of the routines that it calls."""
        body = tuple(node for launch in self.program.launches for node in launch.body)
        bodies = [body, *[routine.body for routine in ir.routines_of(body)]]
        return [node for each in bodies for node in ir.walk(each)]

    def __str__(self):
        return f"kernel '{self.program.name}' of {self.test}"


def write_entry(folder, test, program):
    graph, positions = however_deep(partial(serialize.encode, program))
    path = folder / f"{hashlib.sha256(graph).hexdigest()[:32]}.kernel"
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(b"\n".join([json.dumps(test).encode(), graph, positions]))
        draft.replace(path)


def read_entries(folder, pattern=""):
    """Those whose test has `pattern` in its name, in an order that repeats."""
    for path in sorted(folder.glob("*.kernel")):
        test, graph, positions = path.read_bytes().split(b"\n")
        if pattern in (test := json.loads(test)):
            yield Entry(test, serialize.decode(graph, positions))


def with_few_variants(entries, most):
    """Every kernel, but only so many variants of each of Tack's own, which have dozens."""
    counts = Counter()
    for entry in entries:
        files = {Path(launch.loop.span.file) for launch in entry.program.launches}
        if own := frozenset(file for file in files if file.is_relative_to(_SOURCE)):
            counts[own, entry.program.name] += 1
            if counts[own, entry.program.name] > most:
                continue
        yield entry
