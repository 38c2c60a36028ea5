"""docs/api.md, the package and the generated reference agree on what is public."""

import collections.abc
import dis
import importlib
import inspect
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import pytest
from public_names import quoted, sections
from reference import Reference
from signatures import (
    definitions,
    docstring,
    is_function,
    is_property,
    member_docstring,
    signature,
)
from support.engines import DEVICE
from support.manual import PAGES, code_spans_of

import tack

if DEVICE != "cpu":
    pytest.skip("the same on every device", allow_module_level=True)

SECTIONS = sections()
NAMES = [name for section in SECTIONS for name in section.names]
ROWS = [row for section in SECTIONS for row in section.members]
MEMBERS = [(owner, name) for row in ROWS for owner in row.classes for name in row.names]

# Public, but a star import must not hide Python's own.
NOT_IN_ALL = {"tack": ("abs", "all", "any", "bool", "map", "max", "min", "pow", "round")}


@pytest.mark.parametrize("module", sorted({name.module for name in NAMES}))
def test_the_page_lists_exactly_what_a_module_exports(module):
    listed = [name.name for name in NAMES if name.module == module]
    imported = importlib.import_module(module)
    exported = {*getattr(imported, "__all__", listed), *NOT_IN_ALL.get(module, ())}
    assert sorted(listed) == sorted(
        n for n in exported if not inspect.ismodule(getattr(imported, n))
    )


def test_a_second_path_adds_no_name():
    modules = [name for name in quoted(SECTIONS[-1].text) if name.startswith("tack.")]
    objects = {id(name.object) for name in NAMES}
    assert modules
    for module in map(importlib.import_module, modules):
        assert [name for name in module.__all__ if id(getattr(module, name)) not in objects] == []


def test_every_function_and_class_has_a_docstring():
    described = [n for n in NAMES if inspect.isclass(n.object) or is_function(n.object)]
    assert len(described) > 250
    assert [name.path for name in described if not docstring(name.object)] == []


def attributes_of(cls):
    """Those that it or a base defines or annotates, or that one of their methods assigns."""
    found = set()
    for base in cls.__mro__:
        found |= {*vars(base), *inspect.get_annotations(base)}
        for method in filter(inspect.isfunction, vars(base).values()):
            found |= {op.argval for op in dis.get_instructions(method) if op.opname == "STORE_ATTR"}
    return found


def test_every_member_exists_and_each_method_and_property_has_a_docstring():
    attributes = {owner: attributes_of(owner.object) for owner in {owner for owner, _ in MEMBERS}}
    assert [(o.path, name) for o, name in MEMBERS if name not in attributes[o]] == []
    described = [
        (owner, name)
        for owner, name in MEMBERS
        if any(is_property(each) or is_function(each) for each in definitions(owner.object, name))
    ]
    assert len(described) > 250
    assert [
        f"{o.name}.{name}" for o, name in described if not member_docstring(o.object, name)
    ] == []


def expected_members(cls):
    """Those that it declares, or else its methods and properties for Python code.

    Device methods are left out, as one that other device code calls cannot have an underscore.
    """
    if hasattr(cls, "_public_members"):
        return cls._public_members
    return {
        name
        for base in cls.__mro__
        if base.__module__.startswith("tack.")
        for name, member in vars(base).items()
        if is_property(member) or inspect.isfunction(getattr(member, "__func__", member))
        if not name.startswith("_")
    }


def test_every_public_member_is_listed_and_no_hidden_one():
    wrong = []
    for name in NAMES:
        if inspect.isclass(cls := name.object):
            listed = {m for owner, m in MEMBERS if issubclass(cls, owner.object) and m[0] != "_"}
            hidden = listed - getattr(cls, "_public_members", listed)
            wrong += [f"{name.name}.{each}" for each in expected_members(cls) - listed | hidden]
    assert wrong == []


@pytest.fixture(scope="module")
def reference():
    made = Reference()
    return "".join(map(made.page, made.sections))


def test_the_reference_has_an_entry_for_each_name_and_for_no_other(reference):
    anchors = re.findall(r"\{#([\w.-]+)\}", reference)
    assert len(anchors) == len(set(anchors))
    paths = {name.path for name in NAMES}
    assert paths <= set(anchors)
    members = [a.rpartition(".")[2] for a in anchors if a not in paths and not a.endswith("-more")]
    assert sorted(members) == sorted(name.strip("_") for row in ROWS for name in row.names)
    for name in NAMES:
        if is_function(name.object):
            assert docstring(name.object) in reference


def test_no_signature_names_a_private_class_or_an_address(reference):
    package = "".join(p.read_text() for p in Path(tack.__file__).parent.rglob("*.py"))
    private = set(re.findall(r"^class (\w+)", package, re.MULTILINE)) - {n.name for n in NAMES}
    code = "".join(re.findall(r"```python\n(.*?)```", reference, re.DOTALL))
    assert private & set(re.findall(r"\w+", code)) <= set(collections.abc.__all__)
    assert " at 0x" not in code


def test_a_signature_keeps_only_the_annotations_that_tell_a_user_something():
    class Hidden:
        pass

    def sample(a: Hidden, b: tack.Array | None = None, *, c: "int" = 2, d: Any = 0) -> list[Hidden]:
        pass

    assert signature("f", sample, {"Array"}) == "f(a, b: Array | None = None, *, c: int = 2, d=0)"


def keywords_by_name():
    """What each public function, class or method of a name accepts. None stands for anything."""
    callables = [(name.name, name.object) for name in NAMES]
    callables += [(name, each) for o, name in MEMBERS for each in definitions(o.object, name)]
    callables += vars(tack.random.Generator).items()  # Its methods are for kernels alone.
    found = defaultdict(set)
    for name, value in callables:
        if is_function(value) or (inspect.isclass(value) and not issubclass(value, Exception)):
            parameters = inspect.signature(inspect.unwrap(value)).parameters.values()
            found[name] |= {None if p.kind is p.VAR_KEYWORD else p.name for p in parameters}
    return found


def test_the_keywords_in_the_pages_calls_exist():
    accepted, used = keywords_by_name(), []
    for page in PAGES:
        for span in code_spans_of(page):
            for name, arguments in re.findall(r"^(?!wp\.|ti\.)(?:\w+\.)*(\w+)\((.*)\)$", span):
                keywords = re.findall(r"(?:^|, )(\w+)=", re.sub(r"\(.*?\)", "", arguments))
                used += [(page.name, name, key) for key in keywords if name in accepted]
    assert len(used) > 100
    assert [each for each in used if not accepted[each[1]] & {each[2], None}] == []
