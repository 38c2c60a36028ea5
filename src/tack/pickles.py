"""The one function that Tack's pickles name, so that classes can move and change behind it."""

import importlib
from typing import Any

from tack.surface import showing

__all__ = ["restore"]
__dir__ = showing(__all__)

# Format 1, of release 0.1.0, named the classes themselves and their attributes.
FORMAT = 2


def restore(format: int, kind: str, *parts: Any) -> Any:
    """Make an object again from the parts that a pickle of this `format` holds.

    `pickle` calls this, and programs need not. A format from a later release is a `ValueError`.
    """
    if format > FORMAT:
        raise ValueError(
            f"this pickle has Tack's format {format}, but this release opens formats up to "
            f"{FORMAT}: upgrade Tack"
        )
    # As with any name in a pickle, it is the data that says which library to load.
    library, _, name = kind.partition(".")
    return importlib.import_module(f"tack.{library}.stored").BUILDERS[name](*parts)


def pickled(kind: str, *parts: Any) -> tuple[Any, ...]:
    """What `__reduce__` returns. `kind` is a library and a key of its `stored.BUILDERS`."""
    return restore, (FORMAT, kind, *parts)
