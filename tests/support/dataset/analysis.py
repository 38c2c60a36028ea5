"""What the tests of selections, derived fields and probing share."""

import functools

import numpy as np
from vtkmodules.vtkFiltersCore import vtkAppendFilter

import tack
import tack.dataset as td
from support.dataset.meshes import read_data, run_vtk


@functools.cache
def sample(name):
    """A file of shared/data, read once. Tests must not change it."""
    return read_data(name)


def with_ids(data):
    """A copy whose only fields say where each point and cell came from."""
    fields = {"point": td.point_ids(data), "cell": td.cell_ids(data)}
    return td.DataSet(data.topology, data.geometry, fields, origin=data.origin)


def field(space, values, dtype=tack.f32):
    values = np.asarray(values)
    element = dtype
    if values.ndim > 1:
        element = (tack.vec if values.ndim == 2 else tack.mat)(*values.shape[1:], dtype)
    return td.Field(space, tack.array(values, element))


def values(data, name):
    return data.fields[name].values.numpy()


def unstructured(data):
    return run_vtk(vtkAppendFilter, data)


def assert_close(ours, theirs, tolerance=1e-5):
    """To within a fraction of the greatest magnitude."""
    theirs = np.asarray(theirs, np.float64)
    atol = tolerance * np.abs(theirs).max(initial=0)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol, equal_nan=False)
