"""The API reference as Markdown: a page for each section of docs/api.md that lists names.

It reads the imported package and not its source, because several public functions have the name of
a submodule, as `tack.algorithms.copy` does, and some methods are made when their class is.
"""

import dataclasses
import enum
import inspect
import re
import sys

from public_names import EVERY_CLASS, sections
from signatures import (
    definitions,
    docstring,
    is_function,
    is_property,
    member_docstring,
    signature,
)

from tack import ScalarType


def page_of(section):
    return f"reference/{section.title.strip('`').lower().replace(' ', '-')}.md"


class Reference:
    def __init__(self):
        self.sections = [section for section in sections() if section.names]
        self._homes = {}  # By object: where it is described, which is where it is first listed.
        for section in self.sections:
            for name in section.names:
                self._homes.setdefault(id(name.object), (section, name))
        self._types = {n.name for _, n in self._homes.values() if inspect.isclass(n.object)}

    def page(self, section):
        lines = [f"# {section.title}", _introduction(section)]
        for topic, names in section.topics.items():
            lines.append(f"## {topic}")
            for name in names:
                lines += self._entry(section, name)
        for row in section.members:
            if len(row.classes) > 1:
                owners = "every class" if row.label == EVERY_CLASS else row.label
                lines += [f"## Members of {owners} {{#{_anchor(row)}}}", *self._members(row, "###")]
        return "\n\n".join(filter(None, lines)) + "\n"

    def with_links(self, text):
        """The text of docs/api.md, where each listed name links to its entry."""
        for section in self.sections:
            page, linked = page_of(section), section.text
            for topic, names in section.topics.items():
                cells = [f"[`{name.name}`]({page}#{name.path})" for name in names]
                linked = _with_row(linked, topic, cells)
            for row in section.members:
                cells = [f"[`{name}`]({page}#{_member_anchor(row, name)})" for name in row.names]
                linked = _with_row(linked, row.label, cells)
            text = text.replace(section.text, linked)
        return text

    def _entry(self, section, name):
        value, lines = name.object, [f"### `{name.name}` {{#{name.path}}}"]
        if self._homes[id(value)][1] != name:
            return [*lines, f"The same as {self._link(value)}."]
        if not (inspect.isclass(value) or is_function(value)):
            if isinstance(value, ScalarType):
                return [*lines, f"The {self._link(ScalarType)} of NumPy's `{value.numpy_dtype}`."]
            return [*lines, _code(f"{name.path} = {value!r}")]
        lines += [_code(signature(name.path, value, self._types)), docstring(value)]
        if inspect.isclass(value):
            lines += self._about_class(value)
            for row in section.members:
                if row.classes == [name]:
                    lines += self._members(row, "####")
                elif name in row.classes:
                    lines.append(f"It has [these members](#{_anchor(row)}): {_listed(row.names)}.")
        return lines

    def _about_class(self, cls):
        lines = []
        for base in cls.__bases__:
            if id(base) in self._homes:
                lines.append(f"A subclass of {self._link(base)}.")
            elif issubclass(base, Exception):
                lines.append(f"A subclass of `{base.__name__}`.")
        if issubclass(cls, enum.Enum):
            lines.append(_code("\n".join(f"{each.name} = {each.value}" for each in cls)))
        elif issubclass(cls, tuple):
            lines.append("A named tuple.")
        elif dataclasses.is_dataclass(cls):
            lines.append("A dataclass.")
        return lines

    def _members(self, row, level):
        cls, attributes, lines = row.classes[0].object, [], []
        for name in row.names:
            member, anchor = next(iter(definitions(cls, name)), None), _member_anchor(row, name)
            if is_property(member) or is_function(member):
                lines.append(f"{level} `{name}` {{#{anchor}}}")
                if is_function(member):
                    lines.append(_code(signature(name, member, self._types, is_method=True)))
                lines += self._member_docstrings(row, name)
            else:
                attributes.append(f"`{name}`{{#{anchor}}}")
        return [f"Attributes: {', '.join(attributes)}." if attributes else "", *lines]

    def _member_docstrings(self, row, name):
        texts = {each.name: member_docstring(each.object, name) for each in row.classes}
        if len(set(texts.values()) - {""}) == 1:
            return [max(texts.values())]
        return [f"Of `{owner}`: {text}" for owner, text in texts.items() if text]

    def _link(self, value):
        section, name = self._homes[id(value)]
        return f"[`{name.path}`](../{page_of(section)}#{name.path})"


def _introduction(section):
    modules = {name.module for name in section.names}
    return docstring(sys.modules[modules.pop()]) if len(modules) == 1 else ""


def _anchor(row):
    return row.classes[0].path + (f"-and-{len(row.classes) - 1}-more" if row.classes[1:] else "")


def _member_anchor(row, name):
    return f"{_anchor(row)}.{name.strip('_')}"  # Markdown would take two underscores for bold.


def _with_row(text, label, cells):
    row = f"| {label} | {', '.join(cells)} |"
    return re.sub(rf"^\| {re.escape(label)} \|.*$", lambda _: row, text, flags=re.MULTILINE)


def _listed(names):
    return ", ".join(f"`{name}`" for name in names)


def _code(text):
    return f"```python\n{text}\n```"
