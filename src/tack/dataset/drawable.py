"""The methods with which a dataset, its pieces or a collection becomes a picture."""

from typing import Any


class Drawable:
    """The work is in `exchange`, which needs the whole model and so cannot be imported before it.

    These imports are the model's only ones from above. `pyproject.toml` lists them.
    """

    def plot(self, field: Any = None, **options: Any) -> Any:
        """Draw this with PyVista, coloured by `field`: in a window, a notebook or `screenshot=`."""
        from tack.dataset.exchange.pictures import plot  # noqa: PLC0415

        return plot(self, field, **options)

    def to_pyvista(self) -> Any:
        """A copy as PyVista's kind of object."""
        from tack.dataset.exchange.pictures import to_pyvista  # noqa: PLC0415

        return to_pyvista(self)
