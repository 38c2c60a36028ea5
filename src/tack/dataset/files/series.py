"""Writing the steps of a run as they come."""

import math
import os
from collections import Counter
from pathlib import Path
from typing import Any, Self
from xml.etree.ElementTree import Element

from tack.arrays.parameters import as_real
from tack.dataset.exchange.composites import datasets_in
from tack.dataset.files.reading import entries_of
from tack.dataset.files.replacing import new_folder, parts_of, remove, replace
from tack.dataset.files.requests import Request
from tack.dataset.files.writing import natural_suffix, on_root, world_of, write_file
from tack.dataset.files.xml_headers import listed_files
from tack.dataset.files.xml_writing import index_bytes
from tack.dataset.partitioned import PartitionedDataSet

# For each state of a series that this process has read from, how often it read each step.
_steps_read: dict[tuple[int, ...], Counter[float | None]] = {}


def _state_of(index: Path) -> tuple[int, ...]:
    status = index.stat() if index.exists() else None
    return (status.st_dev, status.st_ino, status.st_mtime_ns) if status else ()


def note_reading(index: Path, data: Any, request: Request) -> None:
    """So that a writer can tell that it would delete steps which its caller has yet to read."""
    step = request.step_among([x.time for x in entries_of(index) if x.time is not None])
    _steps_read.setdefault(state := _state_of(index), Counter())[step] += 1
    for each in datasets_in(data):
        each._file_notes = {**each._file_notes, "series": state}


class SeriesWriter:
    """Writes steps of time, and a `.pvd` that lists them and is valid after each.

    The first step replaces an old series at `path`, unless `append` asks to continue that one.
    It is refused while the old series is being read, since the remaining steps would be lost.
    `fields` chooses what is written, as in `write`. Nothing stays open, so `close` and the end of
    a `with` block only refuse further steps.
    """

    def __init__(
        self, path: str | os.PathLike[str], fields: Any = None, *, append: bool = False
    ) -> None:
        self._path = Path(os.fsdecode(path)).absolute()
        if self._path.suffix.lower() != ".pvd":
            raise ValueError(f"the path of a series must end in .pvd, unlike {path}")
        self._fields, self._is_closed = fields, False
        self._folder: str | None = None
        listed = listed_files(self._path) if append and self._path.exists() else []
        self._steps = [attributes for _, attributes in listed]
        self._earlier_reads = _steps_read.get(_state_of(self._path), Counter()).total()

    def write(self, data: Any, time: float | None = None) -> None:
        """Add a dataset, pieces or a collection. With pieces in a `World`, every rank calls this.

        `time` is by default that of the data, or else the number of the step. It must increase.
        """
        if self._is_closed:
            raise ValueError(f"the series {self._path} is closed")
        world = world_of(data)
        time = self._time_of(data, time, world)
        step = {"timestep": repr(time), "part": "0"}
        if not self._steps:
            world._agree(lambda: self._check_not_being_read(data))
        if self._folder is None:
            self._folder = on_root(world, lambda: new_folder(self._path).name)
        suffix = ".pvtu" if isinstance(data, PartitionedDataSet) else natural_suffix(data)
        step["file"] = f"{self._folder}/{len(self._steps):06}{suffix}"
        write_file(data, self._path.parent / step["file"], self._fields, time)
        on_root(world, lambda: self._write_index([*self._steps, step]))
        self._steps.append(step)

    def _check_not_being_read(self, data: Any) -> None:
        reads = _steps_read.get(state := _state_of(self._path), Counter())
        is_source = any(x._file_notes.get("series") == state for x in datasets_in(data))
        if reads.total() > self._earlier_reads or (reads and is_source):
            if unread := {x.time for x in entries_of(self._path)} - {None, *reads}:
                raise ValueError(
                    f"{self._path} is being read, and a new series there would delete the "
                    f"{len(unread)} steps that have not been: write to another path, read all "
                    "the steps first, or pass append=True"
                )

    def _time_of(self, data: Any, time: float | None, world: Any) -> float:
        own = [time, getattr(data, "time", None), *(each.time for each in datasets_in(data))]
        known = (x for each in world._gather(lambda: own) for x in each if x is not None)
        chosen = as_real(next(known, len(self._steps)), "time")
        last = max((float(step.get("timestep", "-inf")) for step in self._steps), default=-math.inf)
        if not last < chosen < math.inf:
            raise ValueError(f"times must be finite and increase, but {chosen} follows {last}")
        return chosen

    def _write_index(self, steps: list[dict[str, str]]) -> None:
        old = parts_of(self._path) if len(steps) == 1 else []
        replace(self._path, index_bytes("Collection", [Element("DataSet", x) for x in steps]))
        new = parts_of(self._path) if old else []
        remove([part for part in old if part not in new])

    def close(self) -> None:
        """Refuse further steps."""
        self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
