"""What is public stays supported, so no name or parameter may come or go by accident.

`public_surface.txt` lists them all. A deliberate addition goes there and into docs/api.md.
"""

import ast
import difflib
import enum
import importlib
import inspect
import textwrap
from pathlib import Path
from types import ModuleType

import pytest
from support.engines import DEVICE

import tack
from tack.lang.func import Func
from tack.runtime.dispatch import backend_of

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="the same on every device")

PINNED = Path(__file__).with_name("public_surface.txt").read_text(encoding="utf-8")
SECTIONS = dict(section.split("]\n", 1) for section in f"\n{PINNED}".split("\n[")[1:])

# Users meet objects of these classes, and never call the classes.
MADE_BY_TACK = {"Backend", "DeviceBuffer", "ScalarType", "Space"}

PROTOCOLS = {"__array__", "__dlpack__", "__dlpack_device__", "__enter__", "__getitem__", "__len__"}


def visible(names):
    return sorted({name for name in names if not name.startswith("_") or name in PROTOCOLS})


def parameters(function, *, is_bound=False):
    signature = inspect.signature(function)
    kept = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(kept[1:] if is_bound else kept))


def assigned_attributes(cls):
    tree = ast.parse(textwrap.dedent(inspect.getsource(cls)))
    targets = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    return {
        node.attr
        for node in targets
        if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
    }


def members(cls):
    """What `dir` shows of an object, apart from what it inherits from Python."""
    names = set()
    for base in cls.__mro__:
        if base.__module__.startswith("tack."):
            names |= {*vars(base), *inspect.get_annotations(base), *assigned_attributes(base)}
    lines = []
    for name in visible(names & (getattr(cls, "_public_members", names) | PROTOCOLS)):
        member = inspect.getattr_static(cls, name, None)
        if isinstance(member, enum.Enum):
            name += f" = {member.value}"
        elif isinstance(member, (staticmethod, classmethod)):
            name += parameters(getattr(cls, name))
        elif inspect.isfunction(member) or isinstance(member, Func):
            name += parameters(member, is_bound=True)
        lines.append(f"    .{name}")
    return lines


def describe(module):
    parent = importlib.import_module(module.__name__.rpartition(".")[0] or "tack")
    outer = [each for each in (tack, parent) if each is not module]
    lines, classes = [], {}
    for name in visible(dir(module)):
        value = getattr(module, name)
        if homes := [each for each in outer if getattr(each, name, None) is value]:
            lines.append(f"{name} = {homes[0].__name__}.{name}")
        elif inspect.isclass(value):
            is_called = name not in MADE_BY_TACK and not issubclass(value, (Exception, enum.Enum))
            lines.append(f"class {name}{parameters(value) if is_called else ''}")
            own = members(value)
            first = classes.setdefault(tuple(own), name)
            lines += own if first == name or len(own) < 2 else [f"    the members of {first}"]
        elif inspect.isfunction(value) or isinstance(value, Func):
            lines.append(name + parameters(value))
        else:
            lines.append(f"module {name}" if isinstance(value, ModuleType) else name)
    return lines


@pytest.mark.parametrize("name", SECTIONS)
def test_a_module_shows_exactly_the_pinned_names_and_parameters(name):
    if name == "tack.interop.warp":
        pytest.importorskip("warp")
    actual = describe(importlib.import_module(name))
    changes = difflib.unified_diff(SECTIONS[name].strip().split("\n"), actual, lineterm="", n=1)
    assert not (diff := "\n".join(changes)), f"tests/public_surface.txt disagrees:\n{diff}"


def test_every_module_with_an_all_is_pinned():
    root = Path(tack.__file__).parent
    paths = [path for path in root.rglob("*.py") if "\n__all__ = " in path.read_text("utf-8")]
    parts = [path.relative_to(root.parent).with_suffix("").parts for path in paths]
    names = {".".join(each).removesuffix(".__init__") for each in parts}
    assert names == SECTIONS.keys()


@pytest.mark.parametrize(
    "make",
    [
        lambda: tack.f32,
        lambda: tack.vec3(),
        lambda: tack.zeros(1),
        lambda: tack.zeros(1, tack.vec2(), layout="soa"),
        lambda: tack.constant((1, 2)),
        lambda: tack.texture3d(tack.zeros((1, 1, 1))),
        lambda: tack.math.mix,
        lambda: tack.arrays.RandomUniform(3),
        lambda: tack.arrays.CartesianProduct([0.0, 1.0]),
        lambda: tack.dataset.Sphere((0, 0, 0), 1),
        lambda: tack.dataset.shapes.Wedge(),
        lambda: tack.dataset.uniform_grid((2, 2)),
        lambda: tack.dataset.StructuredTopology((2, 2)),
        lambda: tack.device("cpu"),
        lambda: backend_of("cpu"),
    ],
)
def test_an_object_shows_the_members_of_its_class(make):
    value = make()
    listed = [line.removeprefix("    .").partition("(")[0] for line in members(type(value))]
    assert visible(dir(value)) == listed


def test_a_users_subclass_shows_its_own_members():
    class Shell(tack.dataset.Sphere):
        thickness = 0.1

    assert {"value", "thickness"} <= set(dir(Shell((0, 0, 0), 1)))
