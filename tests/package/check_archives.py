"""The wheel and the sdist hold what they should, and nothing else."""

import tarfile
import zipfile

import pytest
from package.installing import CHECKOUT, PROJECT, run
from packaging.metadata import Metadata

pytestmark = pytest.mark.xdist_group("newest")

STEM = f"tack_kernels-{PROJECT['version']}"


def test_the_wheel_has_every_module_and_the_typing_marker(wheel):
    source = CHECKOUT / "src"
    modules = [str(path.relative_to(source)) for path in source.rglob("*.py")]
    records = ("METADATA", "RECORD", "WHEEL", "licenses/LICENSE")
    expected = [*modules, "tack/py.typed", *(f"{STEM}.dist-info/{name}" for name in records)]
    assert wheel.name == f"{STEM}-py3-none-any.whl"
    with zipfile.ZipFile(wheel) as archive:
        assert sorted(archive.namelist()) == sorted(expected)


def test_the_sdist_has_the_repositorys_files_apart_from_those_of_ci(sdist, repository):
    tracked = run("git", "ls-files", cwd=repository).splitlines()
    expected = [
        "PKG-INFO",
        *(name for name in tracked if not name.startswith((".ci/", ".github/"))),
    ]
    with tarfile.open(sdist) as archive:
        assert sorted(archive.getnames()) == sorted(f"{STEM}/{name}" for name in expected)


def test_the_metadata_is_valid_and_only_extras_need_more_than_numpy_and_llvmlite(wheel):
    with zipfile.ZipFile(wheel) as archive:
        text = archive.read(f"{STEM}.dist-info/METADATA")
    metadata = Metadata.from_email(text, validate=True)
    assert {each.name for each in metadata.requires_dist if not each.marker} == {
        "llvmlite",
        "numpy",
    }
    assert metadata.provides_extra == ["cuda", "hip", "metal", "mpi", "opencl", "vtk"]
    assert metadata.license_expression == "BSD-3-Clause"
    assert metadata.description == (CHECKOUT / "README.md").read_text(encoding="utf-8")
