"""Small files in many formats, made without Tack, and what VTK alone finds in a file."""

import gzip
import struct

import numpy as np
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtk.util.vtkAlgorithm import VTKPythonAlgorithmBase

from support.dataset.meshes import cell_lists

# --- What VTK finds ---


def vtk_read(path):
    reader = {
        ".vtk": vtk.vtkDataSetReader,
        ".vtm": vtk.vtkXMLMultiBlockDataReader,
        ".vtkhdf": vtk.vtkHDFReader,
        ".stl": vtk.vtkSTLReader,
        ".ply": vtk.vtkPLYReader,
        ".obj": vtk.vtkOBJReader,
        ".mhd": vtk.vtkMetaImageReader,
    }.get(path.suffix, vtk.vtkXMLGenericDataObjectReader)()
    for name in dir(reader):
        if name.startswith("ReadAll") and name.endswith("On"):
            getattr(reader, name)()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutputDataObject(0)


def vtk_write(writer, data, path, *modes):
    writer.SetInputData(data)
    writer.SetFileName(str(path))
    for mode in modes:
        getattr(writer, mode)()
    writer.Write()
    return path


def vtk_leaves(data, place=()):
    """The datasets that have points, each after the names of the blocks around it."""
    if data is None or data.IsA("vtkDataSet"):
        return [(place, data)] if data is not None and data.GetNumberOfPoints() else []
    if data.IsA("vtkPartitionedDataSet"):
        parts = [(data.GetPartition(k), ()) for k in range(data.GetNumberOfPartitions())]
    else:
        names = [data.GetMetaData(k).Get(data.NAME()) for k in range(data.GetNumberOfBlocks())]
        parts = [(data.GetBlock(k), (name,)) for k, name in enumerate(names)]
    return [leaf for part, name in parts for leaf in vtk_leaves(part, place + name)]


def facts_of_array(array):
    count, width = array.GetNumberOfValues(), array.GetNumberOfComponents()
    if array.IsA("vtkDataArray") and not array.IsA("vtkBitArray"):
        bits = vtk_to_numpy(array).tobytes()
    else:
        bits = [array.GetVariantValue(k).ToString() for k in range(count)]
    # Every XML file has one name for the two types of each of these sizes.
    type = array.GetDataTypeAsString().replace("long long", "long").replace("signed char", "char")
    return type, [array.GetComponentName(k) or None for k in range(width)], bits


def facts_of_table(table):
    arrays = [table.GetAbstractArray(k) for k in range(table.GetNumberOfArrays())]
    roles = range(table.NUM_ATTRIBUTES if table.IsA("vtkDataSetAttributes") else 0)
    return {
        x.GetName(): (*facts_of_array(x), [k for k in roles if table.GetAbstractAttribute(k) is x])
        for x in arrays
    }


def facts_of(grid):
    """The class, the cells, and each array's type, component names, bits and roles."""
    facts = {"class": grid.GetClassName().replace("StructuredPoints", "ImageData")}
    for on in "Point", "Cell", "Field":
        table = getattr(grid, f"Get{on}Data")()
        facts |= {(on, name): each for name, each in facts_of_table(table).items()}
    facts["cells"] = grid.GetExtent() if hasattr(grid, "GetExtent") else cell_lists(grid)
    if grid.IsA("vtkImageData"):
        facts["frame"] = grid.GetOrigin(), grid.GetSpacing(), grid.GetDirectionMatrix().GetData()
    elif grid.IsA("vtkRectilinearGrid"):
        facts["axes"] = [facts_of_array(getattr(grid, f"Get{x}Coordinates")()) for x in "XYZ"]
    else:
        facts["points"] = facts_of_array(grid.GetPoints().GetData())
    return facts


def facts_of_file(path):
    return [(place, facts_of(leaf)) for place, leaf in vtk_leaves(vtk_read(path))]


# --- VTK's objects ---


def added(table, name, values, type=None):
    if isinstance(values[0], str):
        array = vtk.vtkStringArray()
        for text in values:
            array.InsertNextValue(text)
    elif type == vtk.VTK_BIT:
        array = vtk.vtkBitArray()
        array.DeepCopy(numpy_to_vtk(np.asarray(values, "u1")))
    else:
        array = numpy_to_vtk(np.asarray(values), deep=True, array_type=type)
    array.SetName(name)
    table.AddArray(array)
    return array


def output_of(source):
    source.Update()
    return source.GetOutput()


def ball():
    return output_of(vtk.vtkSphereSource())


def bricks():
    """Eight hexahedra, with a field on the points and one on the cells."""
    source = vtk.vtkCellTypeSource(cell_type=vtk.VTK_HEXAHEDRON, blocks_dimensions=(2, 2, 2))
    grid = output_of(source)
    grid.GetPointData().Initialize()
    added(grid.GetPointData(), "heat", np.arange(27.0) + 1)
    added(grid.GetCellData(), "load", np.arange(8.0) + 1)
    return grid


def _numbered(grid):
    for table, count in (grid.GetPointData(), 27), (grid.GetCellData(), 8):
        table.SetGlobalIds(added(table, "ids", np.arange(count) + 1, vtk.VTK_ID_TYPE))
    return grid


class Clock(VTKPythonAlgorithmBase):
    """The bricks at three times, with the time as the field "now"."""

    TIMES = 0.25, 1.0, 4.0

    def __init__(self):
        super().__init__(nInputPorts=0, outputType="vtkUnstructuredGrid")

    def RequestInformation(self, request, inputs, outputs):
        keys, information = vtk.vtkStreamingDemandDrivenPipeline, outputs.GetInformationObject(0)
        information.Set(keys.TIME_STEPS(), self.TIMES, 3)
        information.Set(keys.TIME_RANGE(), self.TIMES[::2], 2)
        return 1

    def RequestData(self, request, inputs, outputs):
        keys, grid = vtk.vtkStreamingDemandDrivenPipeline, vtk.vtkUnstructuredGrid.GetData(outputs)
        time = outputs.GetInformationObject(0).Get(keys.UPDATE_TIME_STEP())
        grid.ShallowCopy(_numbered(bricks()))
        added(grid.GetPointData(), "now", np.full(27, time))
        grid.GetInformation().Set(grid.DATA_TIME_STEP(), time)
        return 1


VOXELS = np.arange(120, dtype="<i2").reshape(4, 5, 6) * 7 - 99
# Row k is the step along axis k. No axis is along its own, and the matrix is not symmetric.
STEPS, CORNER = np.array([[0, 0.5, 0], [0, 0, 0.75], [2, 0, 0]]), np.array([-10.5, 20, 3])


# --- Other programs' files ---


def nifti(path, voxels=VOXELS, steps=STEPS, slope=0, intercept=0):
    header = bytearray(352)
    dims = [voxels.ndim, *voxels.shape[::-1], 1, 1, 1, 1][:8]
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, *dims)
    struct.pack_into("<2h", header, 70, 4, 16)
    spacing = [np.sign(np.linalg.det(steps)), *np.linalg.norm(steps, axis=1), 2.5, 1, 1, 1]
    struct.pack_into("<11f", header, 76, *spacing, 352, slope, intercept)
    struct.pack_into("<h", header, 254, 1)
    struct.pack_into("<12f", header, 280, *np.vstack([steps, CORNER]).T.ravel())
    header[344:347] = b"n+1"
    contents = bytes(header) + voxels.tobytes()
    path.write_bytes(gzip.compress(contents) if path.suffix == ".gz" else contents)
    return path


def metaimage(path):
    def listed(values):
        return " ".join(map(str, np.ravel(values)))

    spacing, is_apart = np.linalg.norm(STEPS, axis=1), path.suffix == ".mhd"
    header = (
        f"ObjectType = Image\nNDims = 3\nTransformMatrix = {listed(STEPS / spacing[:, None])}\n"
        f"Offset = {listed(CORNER)}\nElementSpacing = {listed(spacing)}\nDimSize = 6 5 4\n"
        f"ElementType = MET_SHORT\nElementDataFile = {'voxels.raw' if is_apart else 'LOCAL'}\n"
    )
    path.write_bytes(header.encode() + (b"" if is_apart else VOXELS.tobytes()))
    if is_apart:
        path.with_name("voxels.raw").write_bytes(VOXELS.tobytes())
    return path


def nrrd(path, encoding="raw"):
    x, y, z, corner = (f"({','.join(map(str, row))})" for row in (*STEPS, CORNER))
    header = (
        "NRRD0004\ntype: short\ndimension: 3\nspace: left-posterior-superior\nsizes: 6 5 4\n"
        f"space directions: {x} {y} {z}\nkinds: domain domain domain\nendian: little\n"
        f"encoding: {encoding}\nspace origin: {corner}\n\n"
    )
    encode = gzip.compress if encoding == "gzip" else bytes
    path.write_bytes(header.encode() + encode(VOXELS.tobytes()))
    return path


def dicom(folder, syntax="1.2.840.10008.1.2.1", voxels=VOXELS, slopes=(2,) * 4, bits=16):
    """The intercept is -1024. The files' names are not in the slices' order."""

    def element(group, number, kind, value):
        if kind == "US":
            value = struct.pack("<H", value)
        elif kind != "OW":
            value = (value if isinstance(value, str) else "\\".join(map(str, value))).encode()
            value += (b"\0" if kind == "UI" else b" ") * (len(value) % 2)
        size = struct.pack("<xxI" if kind == "OW" else "<H", len(value))
        return struct.pack("<HH", group, number) + kind.encode() + size + value

    folder.mkdir()
    for k, name in enumerate("cadb"):
        elements = [
            (2, 0x10, "UI", syntax),
            (0x18, 0x50, "DS", [5]),
            (0x20, 0x0E, "UI", "1.2.3"),
            (0x20, 0x32, "DS", CORNER + k * STEPS[2]),
            (0x20, 0x37, "DS", [0, 1, 0, 0, 0, 1]),
            (0x28, 2, "US", 1),
            (0x28, 4, "CS", "MONOCHROME2"),
            (0x28, 0x10, "US", 5),
            (0x28, 0x11, "US", 6),
            (0x28, 0x30, "DS", [0.75, 0.5]),
            (0x28, 0x100, "US", 16),
            (0x28, 0x101, "US", bits),
            (0x28, 0x103, "US", voxels.dtype.kind == "i"),
            (0x28, 0x1052, "DS", [-1024]),
            (0x28, 0x1053, "DS", [slopes[k]]),
            (0x7FE0, 0x10, "OW", (voxels[k].view("u2") & (2**bits - 1)).tobytes()),
        ]
        (folder / name).write_bytes(bytes(128) + b"DICM" + b"".join(element(*x) for x in elements))
    return folder


def exodus(path, grid=None):
    blocks = vtk.vtkPartitionedDataSetCollection()
    blocks.SetPartition(0, 0, _numbered(grid or bricks()))
    return vtk_write(vtk.vtkIOSSWriter(), blocks, path)


def foam(root, points, pressures, *, is_binary=False):
    """Two cubes in a row, with point i + 3j + 6k at x = i. The inlet has p = 101325.0001."""

    def listed(values, type):
        values = np.asarray(values, type)
        rows = (f"({' '.join(map(str, x))})" if np.ndim(x) else str(x) for x in values.tolist())
        body = values.tobytes() if is_binary else " ".join(rows).encode()
        return b"\n%d\n(%s)\n" % (len(values), body)

    def write(name, kind, body):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        format = "binary" if is_binary else "ascii"
        header = (
            f"/* A case */\nFoamFile\n{{\nversion 2.0;\nformat {format};\n"
            f'arch "LSB;label=32;scalar=64";\nclass {kind};\nobject {name.split("/")[-1]};\n}}\n'
        )
        (root / name).write_bytes(header.encode() + body)

    sides = np.array([[0, 1, 7, 6], [3, 9, 10, 4], [0, 3, 4, 1], [6, 7, 10, 9]])
    faces = np.array([[1, 4, 10, 7], [0, 6, 9, 3], [2, 5, 11, 8], *sides, *sides + 1])
    mesh = "constant/polyMesh/"
    write(mesh + "points", "vectorField", listed(points, "<f8"))
    if is_binary:
        lists = listed(range(0, 45, 4), "<i4") + listed(faces.ravel(), "<i4")
        write(mesh + "faces", "faceCompactList", lists)
    else:
        write(
            mesh + "faces",
            "faceList",
            listed(faces, int).replace(b"(", b"4(").replace(b"4(", b"(", 1),
        )
    write(mesh + "owner", "labelList", listed([0, 0, 1, 0, 0, 0, 0, 1, 1, 1, 1], "<i4"))
    write(mesh + "neighbour", "labelList", listed([1], "<i4"))
    patches = (b"inlet", b"patch", 1, 1), (b"outlet", b"wall", 1, 2), (b"sides", b"empty", 8, 3)
    entries = b"".join(b"%s { type %s; nFaces %d; startFace %d; }\n" % x for x in patches)
    write(mesh + "boundary", "polyBoundaryMesh", b"3 (\n%s)\n" % entries)
    for on, name, ids in ("cell", "rotor", [1]), ("point", "tips", [2, 5]), ("face", "baffle", [0]):
        zone = f"1 ( {name} {{ type {on}Zone; {on}Labels List<label> ".encode() + listed(ids, "<i4")
        flips = b"flipMap List<bool> 1{0};" * (on == "face")
        write(f"{mesh}{on}Zones", "regIOobject", zone + b"; %s } )\n" % flips)
    write(
        "1/p",
        "volScalarField",
        b"dimensions [0 2 -2 0 0 0 0];\ninternalField nonuniform List<scalar> %s;\n"
        b"boundaryField { inlet { type fixedValue; value uniform 101325.0001; }\n"
        b"outlet { type zeroGradient; } sides { type empty; } }\n" % listed(pressures, "<f8"),
    )
    write("system/controlDict", "dictionary", b"")
    (root / "case.foam").touch()
    return root / "case.foam"


def cgns(path, h5py, family=None):
    """A hexahedron with a "Pressure" on its points, and its bottom as the patch "floor"."""

    def node(parent, name, label, values=None):
        group = parent.create_group(name, track_order=True)
        is_text = isinstance(values, str)
        values = np.frombuffer(values.encode(), "i1") if is_text else np.asarray(values)
        type = {"int8": "C1", "int64": "I4", "float64": "R8", "float32": "R4", "object": "MT"}[
            values.dtype.name
        ]
        for key, text, size in ("name", name, 33), ("label", label, 33), ("type", type, 3):
            group.attrs.create(key, text, dtype=f"S{size}")
        group.attrs["flags"] = np.int32([1])
        if type != "MT":
            group[" data"] = values.astype("i4") if type == "I4" else values
        return group

    with h5py.File(path, "w", track_order=True) as file:
        file.attrs.create("name", "HDF5 MotherNode", dtype="S33")
        file.attrs.create("label", "Root Node of HDF5 File", dtype="S33")
        file.attrs.create("type", "MT", dtype="S3")
        file[" format"] = np.frombuffer(b"IEEE_LITTLE_32\0", "i1")
        node(file, "CGNSLibraryVersion", "CGNSLibraryVersion_t", np.float32([3.3]))
        zone = node(node(file, "Base", "CGNSBase_t", [3, 3]), "Zone", "Zone_t", [[8], [1], [0]])
        node(zone, "ZoneType", "ZoneType_t", "Unstructured")
        axes = node(zone, "GridCoordinates", "GridCoordinates_t")
        for axis, values in zip(
            "XYZ", ([0, 1, 1, 0] * 2, [0, 0, 1, 1] * 2, [0] * 4 + [2] * 4), strict=True
        ):
            node(axes, f"Coordinate{axis}", "DataArray_t", np.add(values, 6712344.71))
        for k, (name, type, ids) in enumerate(
            [("solid", 17, range(1, 9)), ("rim", 7, [1, 4, 3, 2])]
        ):
            section = node(zone, name, "Elements_t", [type, 0])
            node(section, "ElementRange", "IndexRange_t", [k + 1, k + 1])
            node(section, "ElementConnectivity", "DataArray_t", ids)
        node(node(zone, "Flow", "FlowSolution_t"), "Pressure", "DataArray_t", np.arange(8.0))
        patch = node(node(zone, "ZoneBC", "ZoneBC_t"), "floor", "BC_t", "BCWall")
        node(patch, "GridLocation", "GridLocation_t", "FaceCenter")
        node(patch, "PointRange", "IndexRange_t", [[2], [2]])
        if family:
            node(patch, "FamilyName", "FamilyName_t", family)
            node(file["Base"], family, "Family_t")
    return path


def ensight(path):
    """A tetrahedron, on which "heat" counts up from 10 at time 0.5 and from 20 at time 1.5."""

    def numbers(values):
        return "".join(f"{x:12.5e}\n" for x in values)

    path.write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: mesh.geo\nVARIABLE\n"
        "scalar per node: 1 heat heat.*\nTIME\ntime set: 1\nnumber of steps: 2\n"
        "filename start number: 1\nfilename increment: 1\ntime values: 0.5 1.5\n"
    )
    part = f"part\n{1:10}\n"
    path.with_name("mesh.geo").write_text(
        f"A tetrahedron\nin text\nnode id off\nelement id off\n{part}solid\ncoordinates\n{4:10}\n"
        f"{numbers(np.eye(4, 3, -1).T.ravel())}tetra4\n{1:10}\n{1:10}{2:10}{3:10}{4:10}\n"
    )
    for k in 1, 2:
        values = numbers(np.arange(4) + 10 * k)
        path.with_name(f"heat.{k}").write_text(f"heat\n{part}coordinates\n{values}")
    return path


def xdmf(path):
    path.with_name("heat.bin").write_bytes(np.array([4, 5, 6], "<f8").tobytes())
    path.write_text(
        '<?xml version="1.0"?><Xdmf Version="2.0"><Domain><Grid Name="sheet">'
        '<Topology TopologyType="Triangle" NumberOfElements="1">'
        '<DataItem Dimensions="1 3" NumberType="Int">0 1 2</DataItem></Topology>'
        '<Geometry GeometryType="XYZ"><DataItem Dimensions="3 3">0 0 0 1 0 0 0 1 0</DataItem>'
        '</Geometry><Attribute Name="heat" Center="Node"><DataItem Dimensions="3" Precision="8" '
        'Format="Binary" Endian="Little">heat.bin</DataItem></Attribute></Grid></Domain></Xdmf>'
    )
    return path


def multiblock(path):
    blocks = vtk.vtkMultiBlockDataSet()
    blocks.SetBlock(0, bricks())
    blocks.SetBlock(1, ball())
    return vtk_write(vtk.vtkXMLMultiBlockDataWriter(), blocks, path)


def parallel(path):
    """Three pieces of a `.pvti` or a `.pvtu`."""
    source = vtk.vtkRTAnalyticSource(whole_extent=(0, 6, 0, 2, 0, 2))
    if path.suffix == ".pvtu":
        source = vtk.vtkAppendFilter(input_connection=source.GetOutputPort())
    writer = vtk.vtkXMLPDataSetWriter(number_of_pieces=3, end_piece=2, file_name=str(path))
    writer.SetInputConnection(source.GetOutputPort())
    writer.Write()
    return path


RAW = "EncodeAppendedDataOff", "SetCompressorTypeToNone"
MAKERS = {
    "raw.vtu": lambda path: vtk_write(vtk.vtkXMLUnstructuredGridWriter(), bricks(), path, *RAW),
    "blocks.vtm": multiblock,
    "pieces.pvtu": parallel,
    "pieces.pvti": parallel,
    "mesh.vtkhdf": lambda path: vtk_write(vtk.vtkHDFWriter(), bricks(), path),
    "text.stl": lambda path: vtk_write(vtk.vtkSTLWriter(), ball(), path),
    "binary.stl": lambda path: vtk_write(vtk.vtkSTLWriter(), ball(), path, "SetFileTypeToBinary"),
    "text.ply": lambda path: vtk_write(vtk.vtkPLYWriter(), ball(), path, "SetFileTypeToASCII"),
    "binary.ply": lambda path: vtk_write(vtk.vtkPLYWriter(), ball(), path),
    "mesh.exo": exodus,
    "mesh.case": ensight,
    "mesh.xdmf": xdmf,
    "scan.nii": nifti,
    "scan.nii.gz": nifti,
    "scan.mha": metaimage,
    "scan.mhd": metaimage,
    "raw.nrrd": nrrd,
    "gzip.nrrd": lambda path: nrrd(path, "gzip"),
    "slices": dicom,
}
