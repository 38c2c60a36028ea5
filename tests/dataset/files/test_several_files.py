"""Pieces, blocks and steps, each in a file of its own."""

import errno
import json
import os
import textwrap

import pytest
from support.dataset.files import MAKERS, facts_of_file, vtk_read
from support.dataset.meshes import flat_mesh, not_on_opencl, vtk_values
from support.mpi import run_ranks

import tack.dataset as td
from tack.communication import World

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("device"), not_on_opencl]


def contents_of(folder):
    return {path: path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", ["pieces.pvtu", "pieces.pvti"])
def test_pieces_are_one_dataset_unless_there_is_a_world(tmp_path, name):
    path = MAKERS[name](tmp_path / name)
    whole, pieces, expected = td.read(path), td.read(path, world=World()), vtk_read(path)
    assert (whole.fields["RTData"].values.numpy() == vtk_values(expected, "RTData")).all()
    assert len(pieces) == 3 and sum(piece.num_cells for piece in pieces) == whole.num_cells
    assert len({piece.bounds for piece in pieces}) == 3


def test_merge_points_joins_the_pieces_of_a_pvtu(tmp_path):
    td.write(td.split(td.wavelet(2), 2), path := tmp_path / "a.pvtu")
    assert td.read(path).num_points == vtk_read(path).GetNumberOfPoints() == 150
    assert td.merge_points(td.read(path)).num_points == 125


@pytest.mark.parametrize("name", ["a.vtm", "a.pvtu"])
def test_new_parts_replace_the_old_all_at_once_or_not_at_all(tmp_path, monkeypatch, name):
    def pieces(n):
        return td.PartitionedDataSet([flat_mesh(n), flat_mesh(n)])

    def fsync(_):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    td.write(pieces(1), path := tmp_path / name)
    before = contents_of(tmp_path)
    monkeypatch.setattr(os, "fsync", fsync)
    for failing in range(3):  # noqa: B007
        calls = iter(range(9))
        with pytest.raises(OSError, match="No space"):
            td.write(pieces(2), path)
        assert contents_of(tmp_path) == before
    monkeypatch.undo()
    (own := next(tmp_path.glob("*_1")) / "notes.txt").write_text("mine")
    td.write(pieces(2), path)
    assert sum(len(facts["cells"]) for _, facts in facts_of_file(path)) == 12
    assert own.exists() and len(list(tmp_path.rglob("*.vtu"))) == 2


def test_a_series_is_valid_after_each_step(tmp_path):
    pyvista = pytest.importorskip("pyvista")
    path, timed = tmp_path / "run.pvd", flat_mesh(2)
    timed.time = 0.1
    steps = [
        (flat_mesh(1), None),
        (timed, None),
        (td.PartitionedDataSet([timed]), 2),
        ({"a": timed}, 3),
    ]
    with td.SeriesWriter(path, fields="wave") as series:
        for k, (data, time) in enumerate(steps):
            series.write(data, time)
            assert td.times(path) == pyvista.get_reader(path).time_values == [0, 0.1, 2, 3][: k + 1]
        with pytest.raises(ValueError, match="increase"):
            series.write(timed)
    with pytest.raises(ValueError, match="closed"):
        series.write(timed, 9)
    found = [td.read(path, time) for time in (0.04, 0.06, 2.2)] + [td.read(path)["a"]]
    assert [(x.time, x.num_cells) for x in found] == [(0, 1), (0.1, 6), (2, 6), (3, 6)]
    assert list(found[0].fields) == ["wave"]

    td.SeriesWriter(path, append=True).write(timed, 4)
    assert td.times(path) == [0, 0.1, 2, 3, 4] and td.read(path, 0).num_cells == 1
    td.SeriesWriter(path).write(timed)
    assert td.times(path) == [0.1] and len(contents_of(tmp_path)) == 3


def test_lists_of_steps_that_others_wrote(tmp_path):
    def listing(*entries):
        tags = "".join(f"<DataSet {entry}/>" for entry in entries)
        path.write_text(f'<VTKFile type="Collection"><Collection>{tags}</Collection></VTKFile>')
        return path

    path = tmp_path / "a.pvd"
    for n in 1, 2:
        td.write(flat_mesh(n), tmp_path / f"{n}.vtp")
    data = td.read(listing('timestep="1" name="b" file="1.vtp"', 'timestep="1" file="2.vtp"'))
    assert {name: (x.time, x.num_cells) for name, x in data.items()} == {
        "b": (1, 1),
        "block_1": (1, 6),
    }
    steps = [{"name": "2.vtp", "time": 7}, {"name": "1.vtp", "time": 5}]
    (series := tmp_path / "a.vtp.series").write_text(json.dumps({"files": steps}))
    assert (td.times(series), td.read(series).num_cells) == ([5, 7], 6)
    for entries, message in [
        (['file="a.pvd"'], "lists itself"),
        (['file="3.vtp"'], r"3\.vtp is missing"),
        (['timestep="soon" file="1.vtp"'], "soon"),
        ([], "no steps"),
    ]:
        with pytest.raises(ValueError, match=message):
            td.read(listing(*entries))


def test_ranks_write_and_read_their_own_pieces(tmp_path):
    script = f"""
        from pathlib import Path
        import pytest
        from mpi4py import MPI
        import tack, tack.dataset as td
        from tack.communication import World

        def piece(k):
            data = td.point_cloud([[1e6 + k, 0, 0]] * (k + 1), origin=(0, 0, 0))
            zeros = tack.zeros(k + 1, tack.i32)
            data.fields["rock"] = td.Field(td.H1(data), zeros, strings=["abc"[k]])
            return data

        folder, world = Path({str(tmp_path)!r}), World(MPI.COMM_WORLD)
        mine = td.PartitionedDataSet(map(piece, [[0], [1, 2]][world.rank]), world)
        td.write(mine, folder / "a.pvtu")
        td.write(td.Collection({{"all": mine, "one": piece(0)}}), folder / "a.vtm")
        td.SeriesWriter(folder / "a.pvd").write(mine, 0.5)
        if not world.rank:
            td.write(td.PartitionedDataSet(map(td.point_cloud, ([[0, 0, 0]] * n for n in (1, 2, 3)))), folder / "a.vtkhdf")
        MPI.COMM_WORLD.barrier()

        back = td.read(folder / "a.pvtu", world=world)
        assert [x.num_points for x in back] == [[1, 2], [3]][world.rank] and back.world is world
        assert {{(x.origin, x.fields["rock"].strings) for x in back}} == {{((1e6 + 1, 0, 0), tuple("abc"))}}
        blocks = td.read(folder / "a.vtm", world=world)
        others = [td.read(folder / name, world=world) for name in ("a.pvd", "a.vtkhdf")]
        for pieces, total in zip([*blocks.values(), *others], (6, 1, 6, 6)):
            count = sum(x.num_points for x in pieces)
            assert MPI.COMM_WORLD.allreduce(count) == total and count < 6, (count, total)

        if not world.rank:
            (folder / "a_pvtu_1" / "1_1.vtu").unlink()
        MPI.COMM_WORLD.barrier()
        with pytest.raises(ValueError, match="rank 1: .*1_1.vtu is missing"):
            td.read(folder / "a.pvtu", world=world)
        if world.rank:
            mine[0].sets["rim"] = td.Set(mine[0], "edges", [])
        with pytest.raises(ValueError, match="'rim'"):
            td.write(mine, folder / "a.vtm")
    """  # noqa: E501
    (tmp_path / "ranks.py").write_text(textwrap.dedent(script))
    run_ranks(2, str(tmp_path / "ranks.py"))
    assert [len(facts["cells"]) for _, facts in facts_of_file(tmp_path / "a.vtm")] == [1, 2, 3, 1]
    assert not (tmp_path / "a_vtm_2").exists()


def test_a_series_that_is_being_read_is_not_replaced(tmp_path):
    def step(time):
        return td.point_cloud([[10 * time, 0, 0]])

    with td.SeriesWriter(path := tmp_path / "a.pvd") as series:
        for time in range(3):
            series.write(step(time), time)
    before, first = contents_of(tmp_path), td.read(path, 0)
    for source in lambda: first, lambda: step(td.read(path, 0).time):
        with pytest.raises(ValueError, match="delete the 2 steps"):
            td.SeriesWriter(path).write(source())
        assert contents_of(tmp_path) == before
    with td.SeriesWriter(path) as series:
        for data in [td.read(path, time) for time in td.times(path)]:
            series.write(data, data.time + 1)
    assert [td.read(path, time).bounds[0] for time in (1, 2, 3)] == [0, 10, 20]


def test_the_file_of_a_step_has_its_time(tmp_path):
    blocks = td.Collection({"a": (data := flat_mesh(1))})
    data.time = blocks.time = 7
    for k, each in enumerate([data, td.PartitionedDataSet([data]), blocks]):
        td.SeriesWriter(tmp_path / f"{k}.pvd").write(each, 1)
    files = [x for x in tmp_path.rglob("*.*") if x.suffix != ".pvd"]
    assert [td.times(x) for x in files] == [[1]] * 5 and data.time == blocks.time == 7
