"""Writing the steps of a run as they come."""

import math
import os
from pathlib import Path
from typing import Any, Self
from xml.etree.ElementTree import Element

from tack.arrays.parameters import as_real
from tack.dataset.exchange.composites import datasets_in
from tack.dataset.files.replacing import new_folder, parts_of, remove, replace
from tack.dataset.files.writing import natural_suffix, on_root, world_of, write_file
from tack.dataset.files.xml_headers import listed_files
from tack.dataset.files.xml_writing import index_bytes
from tack.dataset.partitioned import PartitionedDataSet


class SeriesWriter:
    """Writes steps of time, and a `.pvd` that lists them and is valid after each.

    The first step replaces an old series at `path`, unless `append` asks to continue that one.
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

    def write(self, data: Any, time: float | None = None) -> None:
        """Add a dataset, pieces or a collection. With pieces in a `World`, every rank calls this.

        `time` is by default that of the data, or else the number of the step. It must increase.
        """
        if self._is_closed:
            raise ValueError(f"the series {self._path} is closed")
        world = world_of(data)
        step = {"timestep": repr(self._time_of(data, time, world)), "part": "0"}
        if self._folder is None:
            self._folder = on_root(world, lambda: new_folder(self._path).name)
        suffix = ".pvtu" if isinstance(data, PartitionedDataSet) else natural_suffix(data)
        step["file"] = f"{self._folder}/{len(self._steps):06}{suffix}"
        write_file(data, self._path.parent / step["file"], self._fields)
        on_root(world, lambda: self._write_index([*self._steps, step]))
        self._steps.append(step)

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
