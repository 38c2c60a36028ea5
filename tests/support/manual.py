"""The pages of the manual, the README and the changelog, taken apart."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
SITE = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *SITE]

_BLOCK = re.compile(
    r"^(?: *<!-- test: (?P<note>[^\n]*) -->\n+)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    language: str
    text: str
    line: int
    note: str  # From a `<!-- test: NOTE -->` on the line above.

    @property
    def imports(self):
        return set(re.findall(r"^(?:import|from) (\w+)", self.text, re.MULTILINE))


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(
            found["language"],
            textwrap.dedent(found["text"]),
            text.count("\n", 0, found.start("text")),
            found["note"] or "",
        )
        for found in _BLOCK.finditer(text)
    ]


def prose_of(page):
    return _BLOCK.sub("", page.read_text(encoding="utf-8"))


def code_spans_of(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose_of(page))]


def name_of(page):
    return page.name
