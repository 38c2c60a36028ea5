"""Turn a scan into a surface to print: contour it, keep the largest part, smooth and decimate."""

import argparse
import sys
from pathlib import Path

import numpy as np

import tack
import tack.dataset as td


@tack.kernel
def scan_phantom(voxels):
    """A ball of spongy bone in soft tissue, with a scanner's noise and a few loose specks."""
    size = len(voxels)
    for k, j, i in tack.ndindex(voxels.shape):
        p = 2.0 * tack.vec3(i, j, k) / (size - 1) - 1.0
        waves = tack.sin(9.0 * p).dot(tack.cos(9.0 * p.yzx))
        bone = min(0.45 - abs(waves), 14.0 * (0.8 - p.norm()))
        specks = min(tack.sin(23.0 * p).sum() - 2.85, 14.0 * (p.norm() - 0.9))
        noise = tack.random.Generator(i + size * (j + size * k)).normal(0.0, 40.0)
        voxels[k, j, i] = 40.0 + 500.0 * (1.0 + tack.tanh(4.0 * max(bone, specks))) + noise


def write_scan(path, size):
    scan = td.uniform_grid((size,) * 3, spacing=(60 / size,) * 3)
    voxels = tack.empty((size,) * 3, tack.i16)
    scan_phantom(voxels)
    scan.fields["density"] = td.Field(td.H1(scan), voxels)
    td.write(scan, path)


def densities_of(scan):
    fields = scan.fields.values() if isinstance(scan, td.DataSet) else ()
    for field in fields:
        if field.space.on == "points" and scan.topology.dimension == 3:
            return td.magnitude(scan, field) if tack.arrays.width_of(field.values) else field
    raise ValueError("the file is not a volume with values on its points")


def separating_level(values):
    """Otsu's: the level that leaves the values on its two sides furthest apart."""
    counts, edges = np.histogram(values[np.isfinite(values)], 256)
    shares, sums = np.cumsum(counts) / counts.sum(), np.cumsum(counts * edges[1:]) / counts.sum()
    spread = (sums[-1] * shares - sums) ** 2 / np.maximum(shares * (1 - shares), 1e-12)
    return float(edges[1:][spread[:-1].argmax()])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help=".nii, .mhd, .nrrd, DICOM... (default: a phantom)")
    parser.add_argument("--level", type=float, help="default: between the two main densities")
    parser.add_argument("--reduction", type=float, default=0.8, help="default: %(default)s")
    parser.add_argument("--size", type=int, default=160, help="of the phantom (default: 160)")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if present)")
    parser.add_argument(
        "--output",
        type=Path,
        default="out/scan.stl",
        help="the surface's path; the picture goes beside it (default: %(default)s)",
    )
    options = parser.parse_args(arguments)
    if options.size < 8:
        parser.error("--size must be at least 8")
    try:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        with tack.device(options.device or ("cuda" if tack.device_count("cuda") else "cpu")):
            file = options.file or options.output.with_suffix(".vti")
            if not options.file:
                write_scan(file, options.size)
            scan = td.read(file)
        density = densities_of(scan)
        level = separating_level(density.values.numpy()) if options.level is None else options.level
        everything = td.contour(scan, density, level, fields=[])
        if not everything.num_cells:
            raise ValueError(f"nothing in the scan has the level {level:g}")
        largest = td.largest_region(everything)
        surface = td.decimate(td.smooth(largest), options.reduction)
        td.write(surface, options.output)
    except (ValueError, RuntimeError, OSError, ImportError) as error:
        parser.error(str(error))

    print(f"{file}: {scan.num_points:,} voxels on {scan.device}")
    print(f"At {level:g}: {everything.num_cells:,} triangles, {largest.num_cells:,} in one part")
    print(f"Smoothed and decimated: {surface.num_cells:,} triangles")
    picture = options.output.with_suffix(".png")
    surface.plot(
        color="#e8dcc4", background="#05060f", smooth_shading=True, specular=0.3, zoom=1.4,
        window_size=(900, 900), show_axes=False, screenshot=picture,
    )  # fmt: skip
    print(f"Wrote {options.output} and {picture}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
