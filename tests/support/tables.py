"""Code that has its tables compiled in, for calls too small to be worth it."""

from unittest import mock

from tack.ir.passes import tables


def tables_at_any_size():
    """For the kernels that are compiled inside it."""
    return mock.patch.dict(tables.LEAST_WORK, dict.fromkeys(tables.LEAST_WORK, 0))
