"""Read a flow from an Exodus file, and draw its vortices with streamlines coloured by temperature.

The vortices are a surface of the Q-criterion, which is positive where rotation exceeds strain.
"""

import argparse
import math
import sys
from pathlib import Path

import numpy as np
import pyvista
from vtkmodules.vtkIOIOSS import vtkIOSSWriter

import tack
import tack.dataset as td
from tack.interop.vtk import dataset_to_vtk


@tack.func
def swirl(p, k):
    """The flow around vortex k. The two wind around each other as they rise."""
    angle = 1.6 * p.z + math.pi * k
    away = p.xy - 0.4 * tack.vec2(tack.cos(angle), tack.sin(angle))
    return 0.3 * away.yx * [-1.0, 1.0] / (away.norm_sqr() + 0.04)


@tack.func
def velocity(p):
    return tack.vec3(*swirl(p, 0) + swirl(p, 1), 0.6)


@tack.func
def temperature(p):
    return 300.0 + 500.0 * tack.exp(-0.35 * p.z - 0.8 * p.xy.norm_sqr())


def write_flow(path, size):
    """Two vortices above a hot plate, on hexahedra."""
    grid = td.uniform_grid((size + 1, size + 1, 2 * size + 1), (-1, -1, 0), (2 / size,) * 3)
    grid.fields["V"] = td.interpolate(grid, velocity, td.H1(grid), dtype=tack.vec3)
    grid.fields["Temp"] = td.interpolate(grid, temperature, td.H1(grid))
    writer = vtkIOSSWriter(file_name=str(path))
    writer.SetInputData(dataset_to_vtk(td.extract_cells(grid, range(grid.num_cells))))
    writer.Write()


def solid_part(data):
    """The element blocks as one mesh, without the side sets that lie on them."""
    blocks = data.datasets() if isinstance(data, td.Collection) else [data]
    solids = {str(k): block for k, block in enumerate(blocks) if block.topology.dimension == 3}
    if not solids:
        raise ValueError("the file has no solid cells")
    return td.merge_points(td.Collection(solids).merged())


def first_vectors(mesh):
    for key, field in mesh.fields.items():
        if tack.arrays.width_of(field.values) == 3:
            return key if isinstance(key, str) else key[0]
    raise ValueError("the file has no field of vectors")


def on_points(mesh, name):
    if (name, td.H1) in mesh.fields:
        return mesh.fields[name, td.H1]
    return td.project(mesh, name, td.H1)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="such as flow.ex2 (default: a flow made here)")
    parser.add_argument("--velocity", help="the field's name (default: the first of vectors)")
    parser.add_argument("--temperature", default="Temp", help="default: %(default)s")
    parser.add_argument("--q", type=float, help="the level (default: what 6%% of points exceed)")
    parser.add_argument("--lines", type=int, default=40, help="how many (default: 40)")
    parser.add_argument("--size", type=int, default=48, help="of the flow made here (default: 48)")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if present)")
    parser.add_argument(
        "--output", type=Path, default="out/vortices.png", help="default: %(default)s"
    )
    options = parser.parse_args(arguments)
    if min(options.size, options.lines) < 2:
        parser.error("--size and --lines must be at least 2")
    if options.output.suffix not in (".png", ".jpg"):
        parser.error("--output must end in .png or .jpg")
    try:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        with tack.device(options.device or ("cuda" if tack.device_count("cuda") else "cpu")):
            file = options.file or options.output.with_suffix(".ex2")
            if not options.file:
                write_flow(file, options.size)
            mesh = solid_part(td.read(file))
        flow = on_points(mesh, options.velocity or first_vectors(mesh))
        mesh.fields["temperature"] = on_points(mesh, options.temperature)
        q = td.flow_quantities(mesh, td.gradients(mesh, flow, at="points")).q_criterion
    except (ValueError, TypeError, KeyError, RuntimeError, OSError) as error:
        parser.error(str(error))

    level = np.percentile(q.values.numpy(), 94) if options.q is None else options.q
    vortices = td.surface_normals(td.contour(mesh, q, level, fields=[]), consistent=False)
    width = np.linalg.norm(np.diff(np.reshape(mesh.bounds, (3, 2))))
    seeds = np.random.default_rng(1).choice(mesh.world_positions(), options.lines)
    lines = td.streamlines(
        mesh, flow, seeds, width / 400, 800,
        step_unit="length", direction="both", fields="temperature",
    )  # fmt: skip
    tubes = td.tubes(lines, width / 450, sides=10)
    print(f"{file}: {mesh.num_cells:,} cells on {mesh.device}")
    print(f"Q = {level:.4g}: {vortices.num_cells:,} triangles. {lines.num_cells} streamlines")

    scene = pyvista.Plotter(off_screen=True, window_size=(900, 1000))
    scene.set_background("#05060f")
    bar = {"color": "lightgray", "title": options.temperature, "fmt": "%.0f"}
    styles = [
        (vortices, {"color": "#9fc6e8", "specular": 0.5}),
        (
            tubes,
            {"scalars": "temperature", "cmap": "plasma", "ambient": 0.3, "scalar_bar_args": bar},
        ),
        (td.feature_edges(td.extract_surface(mesh, fields=[])), {"color": "dimgray"}),
    ]
    for part, style in styles:
        if part.num_cells:
            scene.add_mesh(part.to_pyvista(), interpolation="phong", **style)
    scene.view_vector((1, 0.6, 0.45))
    scene.show(screenshot=options.output)
    print(f"Wrote {options.output}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
