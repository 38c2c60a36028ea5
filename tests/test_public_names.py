"""docs/api.md and the package agree on what is public."""

import importlib
import re
from pathlib import Path

import tack

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
TOP_LEVEL, MODULES = PAGE.split("## `tack`")[1].split("## Modules")


def quoted(text):
    return re.findall(r"`([\w.]+)`", text)


def test_the_page_lists_exactly_the_top_level_names():
    shadowing_builtins = {"abs", "all", "any", "max", "min", "pow"}
    assert sorted(quoted(TOP_LEVEL)) == sorted({*tack.__all__, *shadowing_builtins})


def test_every_listed_name_exists_and_has_a_docstring():
    pairs = [("tack", name) for name in quoted(TOP_LEVEL)]
    for modules, names in re.findall(r"^\| (`.*`) \| (.*) \|$", MODULES, re.MULTILINE):
        for module in quoted(modules):
            listed = (
                importlib.import_module(module).__all__ if "__all__" in names else quoted(names)
            )
            pairs += [(module, name) for name in listed]
    assert len(pairs) > len(tack.__all__) + 50
    assert [p for p in pairs if not getattr(importlib.import_module(p[0]), p[1]).__doc__] == []
