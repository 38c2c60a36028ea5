"""Programs pass ruff and mypy as a user's code: against the wheel, and without Tack's settings."""

import sys

import pytest
from package.installing import run
from support.manual import PAGES, blocks_of

pytestmark = pytest.mark.xdist_group("newest")

STRICT = ["tests/package/typed_program.py", "examples/nbody.py"]
PEERS = {"numba", "taichi", "warp"}  # A block that imports one is a program of its own.
MYPY_SETTINGS = """
[mypy]

# Too large to install for this.
[mypy-matplotlib.*,mpi4py.*,PIL.*,pyvista.*,torch.*,tqdm.*,vtkmodules.*,warp.*]
ignore_missing_imports = True
"""


def mypy(environment, *arguments):
    (environment.folder / "mypy.ini").write_text(MYPY_SETTINGS)
    command = sys.executable, "-m", "mypy", "--python-executable", environment.python
    run(*command, "--python-version", environment.version, *arguments, cwd=environment.folder)


def test_an_annotated_program_runs_and_passes_strict_mypy(newest):
    programs = list(map(newest.copy, STRICT))
    newest.run(programs[0])
    mypy(newest, "--strict", *programs)


def test_the_examples_pass_ruff_and_mypy(newest):
    examples = newest.copy("examples")
    # The order of imports and each `noqa` follow the repository's own settings.
    ruff = sys.executable, "-m", "ruff", "check", "--isolated", "--ignore=I001,RUF100"
    run(*ruff, "--output-format=concise", examples, cwd=newest.folder)
    mypy(newest, examples)


def is_for_tack_as_it_is(block):
    is_apart = block.note.startswith(("skip", "with the changes"))
    return block.language == "python" and not is_apart and not block.imports & PEERS


def test_the_programs_of_the_manual_pass_mypy(newest):
    folder = newest.folder / "manual"
    folder.mkdir()
    for page in PAGES:
        program = [block.text for block in blocks_of(page) if is_for_tack_as_it_is(block)]
        (folder / f"page_{page.stem.replace('-', '_')}.py").write_text("\n".join(program))
    mypy(newest, folder)
