"""Contour a VTK file, or the wavelet, and save the result as a .vtp file and as a picture."""

import argparse
import sys
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

import tack
import tack.dataset as td

# The camera's axes: to the right, up, and towards the viewer.
TOWARDS = np.array([3, -4, 2.4]) / np.linalg.norm([3, -4, 2.4])
RIGHT = np.array([0.8, 0.6, 0])
CAMERA = np.array([RIGHT, np.cross(TOWARDS, RIGHT), TOWARDS])
LIGHT = np.array([-0.36, 0.48, 0.8])
COLORS = colormaps["plasma"]


def scalar_point_field(data, name):
    """The field of that name, or else the first, as scalars on the points. Gives its name too."""
    keys = [(key, None) if isinstance(key, str) else key for key in data.fields]
    found = [
        (each, data.fields[each if space is None else (each, space)])
        for each, space in keys
        if name in (None, each)
    ]
    if not found:
        names = ", ".join(dict.fromkeys(each for each, _ in keys)) or "none"
        raise ValueError(f"there is no field {name or 'to contour'}; the fields are: {names}")
    name, field = min(found, key=lambda pair: pair[1].space.on != "points")
    if tack.arrays.width_of(field.values):
        name, field = f"|{name}|", td.magnitude(data, field)
    if field.space.on != "points":
        field = td.project(data, field, td.H1(data))
    return name, field


def draw(surface, title, path):
    """Paints the cells from back to front, lit, and coloured by their distance from the middle."""
    figure = Figure(figsize=(7, 7), layout="tight", facecolor="#05060f")
    axes = figure.add_subplot(aspect="equal")
    axes.set_title(title, color="gray", parse_math=False)
    axes.set_axis_off()
    if surface.num_cells:
        ids = surface.topology.connectivity.numpy().reshape(surface.num_cells, -1)
        corners = (surface.positions() @ CAMERA.T)[ids]
        corners = corners[corners[:, :, 2].sum(axis=1).argsort()]
        if ids.shape[1] == 3:
            normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
            facing = abs(normals @ LIGHT) / np.linalg.norm(normals, axis=1).clip(1e-300)
            away = np.linalg.norm(corners.mean(axis=1) - corners.mean(axis=(0, 1)), axis=1)
            colors = COLORS(np.interp(away, np.percentile(away, [1, 99]), [0.15, 0.9]))[:, :3]
            colors = (0.2 + 0.8 * facing[:, None]) * colors + 0.3 * facing[:, None] ** 30
            flat = corners[:, :, :2]
            axes.add_collection(PolyCollection(flat, color=colors.clip(0, 1), linewidth=0.3))
            axes.autoscale_view()
        else:
            style = "-" if ids.shape[1] == 2 else "o"
            axes.plot(corners[:, :, 0].T, corners[:, :, 1].T, style, color=COLORS(0.75))
    figure.savefig(path, dpi=130)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help=".vtk, .vti, .vtr, .vts, .vtu or .vtp")
    parser.add_argument("--field", help="default: the first, with point fields before cell fields")
    parser.add_argument("--value", type=float, help="default: the middle of the field's range")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if present)")
    parser.add_argument("--size", type=int, default=120, help="of the wavelet (default: 120)")
    parser.add_argument(
        "--output",
        type=Path,
        default="out/isosurface.vtp",
        help="the surface's path; the picture goes beside it (default: %(default)s)",
    )
    options = parser.parse_args(arguments)
    if options.size < 2:
        parser.error("--size must be at least 2")
    try:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        device = tack.device(options.device or ("cuda" if tack.device_count("cuda") else "cpu"))
        with device:
            bounds = (-(options.size // 2), options.size - options.size // 2) * 3
            data = td.read(options.file) if options.file else td.wavelet(bounds)
        name, field = scalar_point_field(data, options.field)
        low, high = field.values.min(), field.values.max()
        value = (low + high) / 2 if options.value is None else options.value
        surface = td.contour(data, field, value)
        td.write(surface, options.output)
    except (ValueError, RuntimeError, OSError, ImportError) as error:
        parser.error(str(error))

    print(f"{options.file or 'The wavelet'}: {data.num_cells:,} cells on {device}")
    print(f"{name} runs from {low:g} to {high:g}")
    print(f"At {value:g}: {surface.num_points:,} points, {surface.num_cells:,} cells")
    picture = options.output.with_suffix(".png")
    draw(surface, f"{name} = {value:g}", picture)
    print(f"Wrote {options.output} and {picture}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
