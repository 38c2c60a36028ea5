"""Reading docs/api.md, the one list of what is public."""

import importlib
import inspect
import re
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
EVERY_CLASS = "Every class"


@dataclass(frozen=True)
class Name:
    module: str
    name: str

    @property
    def path(self):
        return f"{self.module}.{self.name}"

    @property
    def object(self):
        return getattr(importlib.import_module(self.module), self.name)


@dataclass(frozen=True)
class Members:
    """A row of a table of members. Each of the classes has all of them."""

    label: str
    classes: list[Name]
    names: list[str]


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    topics: dict[str, list[Name]]
    members: list[Members]

    @property
    def names(self):
        return [name for names in self.topics.values() for name in names]


def quoted(text):
    return re.findall(r"`([\w.]+)`", text)


def sections():
    parts = re.split(r"^## (.*)\n", PAGE.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return [_section(title, text) for title, text in zip(parts[1::2], parts[2::2], strict=True)]


def _section(title, text):
    topics = {}
    for label, names in _rows(text, "Names"):
        [module] = quoted(title) or quoted(label)
        topics[label] = [Name(module, name) for name in quoted(names)]
    classes = {n.name: n for names in topics.values() for n in names if inspect.isclass(n.object)}
    members = []
    for label, names in _rows(text, "Members"):
        owners = classes if label == EVERY_CLASS else quoted(label)
        members.append(Members(label, [classes[owner] for owner in owners], quoted(names)))
    return Section(title, text, topics, members)


def _rows(text, heading):
    """The two cells of each row of the table whose second column has that heading."""
    table = re.search(rf"^\| \w+ \| {heading} \|\n[-|]+\n((?:\|.*\n)+)", text, re.MULTILINE)
    return re.findall(r"^\| (.*) \| (.*) \|$", table[1], re.MULTILINE) if table else []
