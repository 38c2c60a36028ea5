"""Every Python block of the manual runs, and every text block is the output of the one before it.

A page's blocks run in order in one namespace, each as a file named example.py. A block that imports
one of `OWN_PROCESS` runs as a script of its own. In an output, `...` stands for any text.

A comment on the line above a block makes an exception:

    <!-- test: needs opencl -->       Runs when OpenCL is under test.
    <!-- test: skip, REASON -->       Is only parsed.
    <!-- test: with the changes above -->  Runs on a copy of Tack with the page's diff blocks.
"""

import ast
import itertools
import re
import shutil
import sys
import traceback
from types import ModuleType

import pytest
from support.engines import DEVICE
from support.manual import PAGES, ROOT, Block, blocks_of, name_of
from support.mpi import run_ranks
from support.processes import finish, start
from support.toolchains import require_module

import tack
from tack.runtime.devices import is_debugging

# MPI needs ranks, and each of the others brings an LLVM of its own.
OWN_PROCESS = {"mpi4py", "numba", "taichi", "warp"}
NEEDS = {
    "": lambda: True,
    "needs opencl": lambda: DEVICE.startswith("opencl"),
}
CHANGED = "with the changes above"
LANGUAGES = ("python", "text", "sh", "diff")
MOST_SKIPS = 4

on_the_cpu = pytest.mark.skipif(DEVICE != "cpu", reason="these scripts use the CPU")


def is_skipped(block):
    return block.note.startswith("skip, ")


def is_output(block):
    return block.language == "text" and not is_skipped(block)


def examples_of(blocks):
    """Each Python block to run, with the output that the page shows for it, or None."""
    return [
        (block, after.text if after and is_output(after) else None)
        for block, after in itertools.zip_longest(blocks, blocks[1:])
        if block.language == "python" and not is_skipped(block)
    ]


def check_output(block, shown, printed):
    if shown is not None:
        lines = "\n".join(line.rstrip() for line in printed.splitlines())
        pattern = ".*".join(map(re.escape, shown.rstrip("\n").split("...")))
        assert re.fullmatch(pattern, lines.rstrip("\n"), re.DOTALL), (
            f"the block at line {block.line} gives\n{printed}"
        )


def as_file(block, folder):
    path = folder / str(block.line) / "example.py"
    path.parent.mkdir()
    path.write_text(block.text, encoding="utf-8")
    return path


@pytest.fixture
def run_examples(tmp_path, monkeypatch, capfd, device):
    module, was_debugging = ModuleType("example"), is_debugging()
    monkeypatch.setitem(sys.modules, "example", module)
    monkeypatch.chdir(tmp_path)

    def run_examples(examples):
        for block, shown in examples:
            path, raised = as_file(block, tmp_path), ""
            try:
                exec(compile(block.text, path, "exec"), vars(module))
            except Exception as error:
                if not re.search(r"^[\w.]+Error: ", shown or "", re.MULTILINE):
                    raise
                raised = "".join(traceback.format_exception_only(error))
            printed = capfd.readouterr().out + raised
            check_output(block, shown, re.sub(r"\S*/example\.py", "example.py", printed))

    yield run_examples
    tack.set_debug(was_debugging)


def in_one_namespace(page):
    return [
        (block, shown)
        for block, shown in examples_of(blocks_of(page))
        if not block.imports & OWN_PROCESS and block.note != CHANGED
    ]


@pytest.mark.parametrize("page", list(filter(in_one_namespace, PAGES)), ids=name_of)
def test_a_pages_blocks_run_and_give_what_it_shows(page, run_examples):
    examples = in_one_namespace(page)
    if DEVICE != "cpu" and not any(block.note for block, _ in examples):
        pytest.skip("the CPU runs all of this page")
    run_examples([(block, shown) for block, shown in examples if NEEDS[block.note]()])


SCRIPTS = [
    pytest.param(block, shown, id=f"{page.name}:{block.line}")
    for page in PAGES
    for block, shown in examples_of(blocks_of(page))
    if block.imports & OWN_PROCESS
]


@on_the_cpu
@pytest.mark.parametrize("block, shown", SCRIPTS)
def test_a_script_runs_and_gives_what_the_page_shows(block, shown, tmp_path):
    path = as_file(block, tmp_path)
    if "mpi4py" in block.imports:
        return check_output(block, shown, run_ranks(2, path))
    for peer in block.imports & OWN_PROCESS:
        require_module(peer)
    caches = dict.fromkeys(("WARP_CACHE_PATH", "TI_OFFLINE_CACHE_FILE_PATH"), str(tmp_path))
    # Taichi would ask a server for its newest version.
    printed = finish(start(path, TI_SKIP_VERSION_CHECK="ON", **caches))
    check_output(block, shown, printed)


def apply_diff(text, root):
    """Each `--- path` starts one change. One with no old lines adds to the end of the file."""
    for name, body in re.findall(r"^--- (.*)\n((?:(?!--- ).*\n)+)", text, re.MULTILINE):
        lines = body.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        source = (root / name).read_text(encoding="utf-8")
        assert not old or source.count(f"\n{old}") == 1, f"{name} does not have, once:\n{old}"
        changed = source.replace(f"\n{old}", f"\n{new}") if old else f"{source}\n\n{new}"
        (root / name).write_text(changed, encoding="utf-8")


@on_the_cpu
@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(b.note == CHANGED for b in blocks_of(p))], ids=name_of
)
def test_a_recipe_works_on_a_copy_of_the_source(page, tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    shown = dict(examples_of(blocks_of(page)))
    for block in blocks_of(page):
        if block.language == "diff":
            apply_diff(block.text, tmp_path)
        elif block.note == CHANGED:
            path = as_file(block, tmp_path)
            check_output(block, shown[block], finish(start(path, PYTHONPATH=str(tmp_path / "src"))))


def test_few_blocks_are_skipped():
    skipped = [(p.name, b.line) for p in PAGES for b in blocks_of(p) if is_skipped(b)]
    assert len(skipped) <= MOST_SKIPS, skipped


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_block_escapes_these_tests(page):
    fences = re.findall(r"^[ >]*(?:```|~~~)", page.read_text(encoding="utf-8"), re.MULTILINE)
    blocks = blocks_of(page)
    assert len(fences) == 2 * len(blocks)
    for before, block in zip([None, *blocks], blocks, strict=False):
        assert block.language in LANGUAGES, f"line {block.line}: nothing checks that language"
        assert block.note in (*NEEDS, CHANGED) or is_skipped(block)
        if is_output(block):
            is_run = before and before.language == "python" and not is_skipped(before)
            assert is_run, f"line {block.line} is not the output of a Python block"
        if block.language == "python":
            ast.parse(block.text)


@pytest.mark.parametrize(
    "source, shown",
    [
        ("print(1 + 1)", "3\n"),
        ("print(1); print(2)", "1\n"),
        ("int('1')", "ValueError: ...\n"),
        ("int('x')", "TypeError: ...\n"),
        ("assert 1 == 2", None),
    ],
)
def test_a_wrong_example_fails(run_examples, source, shown):
    with pytest.raises(AssertionError):
        run_examples([(Block("python", source, 1, ""), shown)])
