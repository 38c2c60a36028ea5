"""The import check and mypy read import statements, so a module named by a string needs one too."""

import ast
import sys
from pathlib import Path

import pytest

import tack
from tack.runtime.system.locks import LateModule

ROOT = Path(tack.__file__).parent
SOURCES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}
IMPORTERS = {"LateModule", "import_late", "import_once", "import_module", "__import__"}

# The names that data chooses: a back end's by its device, and a library's by a pickle.
CHOSEN_BY_DATA = {
    "tack.runtime.devices": ["f'tack.backends.{kind}'"],
    "tack.pickles": ["f'tack.{library}.stored'"],
}


def imported(tree):
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return names


def hidden_imports(source):
    """The strings that may name a module of Tack's which no statement of this file imports."""
    if not any(importer in source for importer in IMPORTERS):
        return []
    tree = ast.parse(source)
    visible, hidden = imported(tree) | {"tack"}, []
    for node in ast.walk(tree):
        match node:
            case ast.Constant(str(name)) if name in SOURCES and name not in visible:
                hidden.append(name)
            case ast.JoinedStr([ast.Constant(start), *_]) if start.startswith("tack."):
                if " " not in ast.unparse(node):  # Otherwise it is a message.
                    hidden.append(ast.unparse(node))
    return hidden


def test_no_module_is_named_only_in_a_string():
    found = {name: hidden_imports(path.read_text("utf-8")) for name, path in SOURCES.items()}
    # The package loads its libraries from a list, and imports each of them for type checkers.
    assert found.pop("tack") == ["f'tack.{name}'"]
    libraries = {f"tack.{name}" for name in tack._LIBRARIES}
    assert libraries <= imported(ast.parse(SOURCES["tack"].read_text("utf-8")))
    assert {name: strings for name, strings in found.items() if strings} == CHOSEN_BY_DATA


@pytest.mark.parametrize(
    ("source", "is_hidden"),
    [
        ("jit = LateModule('tack.runtime.jit')", True),
        ("import_late(f'tack.runtime.{name}')", True),
        ("from tack.runtime import aio as jit\njit = LateModule('tack.runtime.jit')", True),
        ("from tack.runtime import jit\njit = LateModule('tack.runtime.jit')", False),
        ("import_late('asyncio')", False),
    ],
)
def test_a_hidden_import_is_noticed(source, is_hidden):
    assert bool(hidden_imports(source)) == is_hidden


def test_a_late_module_is_imported_at_its_first_use(tmp_path, monkeypatch):
    (tmp_path / "tardy.py").write_text("ANSWER = 42\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = LateModule("tardy")
    assert not hasattr(module, "__wrapped__") and "tardy" not in sys.modules
    assert module.ANSWER == 42
    assert sys.modules.pop("tardy").ANSWER == 42
