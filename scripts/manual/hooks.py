"""What MkDocs needs beyond docs/: the API reference, and the files that pages link to.

The pages are written to be read in the repository, and only these hooks adapt them to the site.
"""

import importlib.util
import os
import re
import sys
from pathlib import Path
from types import ModuleType

from mkdocs.structure.files import File
from pygments.formatters import HtmlFormatter
from reference import Reference, page_of

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
_LINK = re.compile(r"(?<=\]\()(?![a-z]+:)[^)#\s]+")

if importlib.util.find_spec("warp") is None:
    sys.modules["warp"] = ModuleType("warp")  # The reference only reads `tack.interop.warp`.

_reference = Reference()


def on_config(config):
    [entries] = [entry["Reference"] for entry in config.nav if "Reference" in entry]
    entries += [{each.title.strip("`"): page_of(each)} for each in _reference.sections]


def on_files(files, config):
    style = Path(__file__).with_name("site.css").read_text(encoding="utf-8")
    colours = HtmlFormatter().get_style_defs(".codehilite")
    files.append(File.generated(config, "site.css", content=style + colours))
    for section in _reference.sections:
        files.append(File.generated(config, page_of(section), content=_reference.page(section)))
    pending = [path for page in DOCS.glob("*.md") for path in _linked_from(page)]
    while pending:
        path = pending.pop()
        if path.is_file() and files.get_file_from_path(_place_of(path)) is None:
            files.append(File.generated(config, _place_of(path), content=_as_page(path)))
            pending += _linked_from(path) if path.suffix == ".md" else []
    return files


def on_page_markdown(markdown, page, **_):
    source = DOCS / page.file.src_uri
    if source.name == "api.md":
        markdown = _reference.with_links(markdown)
    if source.exists():
        markdown = _relinked(markdown, source)
    # GitHub needs a `|` in a table escaped even within code, where MkDocs would show the backslash.
    return re.sub(r"`[^`\n]*`", lambda code: code[0].replace(r"\|", "|"), markdown)


def _linked_from(page):
    targets = _LINK.findall(page.read_text(encoding="utf-8"))
    paths = [(page.parent / target).resolve() for target in targets]
    return [path for path in paths if not path.is_relative_to(DOCS)]


def _place_of(path):
    """Where a file of the repository is among the site's sources."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    name = path.relative_to(ROOT).as_posix()
    return f"repository/{name.removesuffix('.md')}.md"


def _relinked(text, source):
    def moved(link):
        target = _place_of((source.parent / link[0]).resolve())
        return os.path.relpath(target, os.path.dirname(_place_of(source)) or ".")

    return _LINK.sub(
        lambda link: moved(link) if (source.parent / link[0]).exists() else link[0], text
    )


def _as_page(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return _relinked(text, path)
    language = "python" if path.suffix == ".py" else "text"
    return f"# {path.relative_to(ROOT)}\n\n````{language}\n{text}````\n"
