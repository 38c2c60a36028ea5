"""What the pages name exists: commands, flags, variables, files, Python names, links and tests."""

import functools
import glob
import importlib
import re
import shlex
import tomllib

import pytest
from support.engines import DEVICE
from support.manual import PAGES, ROOT, SITE, blocks_of, code_spans_of, name_of, prose_of
from support.processes import finish, start

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="the same on every device")

MAKEFILE = (ROOT / "Makefile").read_text(encoding="utf-8")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
FOLDERS = ("benchmarks", "docs", "examples", "scripts", "src", "tests", ".ci", ".github")
PROGRAMS = (
    "compute-sanitizer",
    "make",
    "python",
    "pip",
    "mpiexec",
    "git",
    "cd",
    "source",
    ".",
    "export",
)

# What `make TARGET ARGS=...` gives its arguments to. The other targets give them to pytest.
RECEIVERS = {
    "demo": ["examples/cavity.py"],
    "bench": ["-m", "benchmarks"],
    "fuzz": ["-m", "fuzz"],
    "test-corpus": ["-m", "corpus"],
}


@functools.cache
def text_of(*folders):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    return "".join(path.read_text(encoding="utf-8") for path in paths)


@functools.cache
def help_of(*program):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        patch.setenv("PYTHONPATH", "tests", prepend=":")
        return set(re.findall(r"[\w-]+", finish(start(*program, "--help"))))


def commands_of(page):
    scripts = [block.text for block in blocks_of(page) if block.language == "sh"]
    lines = [line for text in scripts for line in text.replace("\\\n", " ").splitlines()]
    inline = re.compile(r"(\w+=\S+ )*(make|python|pip|mpiexec) ")
    lines += [span for span in code_spans_of(page) if inline.match(span)]
    return [part for line in lines for part in line.split("&&") if shlex.split(part, comments=True)]


def check_command(line):
    words = shlex.split(line, comments=True)
    while re.match(r"[A-Z_]+=", words[0]):
        words.pop(0)
    if words[0] == "mpiexec":
        assert words[1] == "-n"
        words = words[3:]
    program, *arguments = words
    program = re.sub(r"^.*bin/|(?<=python)3$", "", program)
    assert program in PROGRAMS or (ROOT / program).is_file(), f"there is no {program}"
    if check := {"make": check_make, "python": check_python, "pip": check_pip}.get(program):
        check(arguments)


def check_make(arguments):
    variables = dict(word.split("=", 1) for word in arguments if "=" in word)
    assert all(f"$({name})" in MAKEFILE for name in variables)
    for target in (word for word in arguments if "=" not in word):
        assert re.search(rf"^{re.escape(target)}:", MAKEFILE, re.MULTILINE), f"no target {target}"
        receiver = RECEIVERS.get(target, ["-m", "pytest"])
        check_python([*receiver, *shlex.split(variables.get("ARGS", ""))])


def check_python(arguments):
    if arguments[:2] == ["-m", "mpi4py"] and arguments[2:]:
        arguments = arguments[2:]
    if arguments[:2] == ["-m", "pip"]:
        return check_pip(arguments[2:])
    if arguments[0] == "-m":
        program, rest = arguments[:2], arguments[2:]
        assert importlib.util.find_spec(program[1]), f"there is no module {program[1]}"
    elif "/" in arguments[0]:
        program, rest = arguments[:1], arguments[1:]
        assert exists(program[0]), f"there is no {program[0]}"
    else:
        return  # The reader's own script.
    if program[-1] in ("tack", "tack.cache") and rest and rest[0].isalpha():
        program = [*program, rest[0]]
        assert help_of(*program)
    for flag in re.findall(r"(?:^| |\[)(--[\w-]+)", " ".join(rest)):
        assert flag in help_of(*program), f"there is no flag {flag}"
    assert all(exists(word) for word in rest if is_path(word))


def check_pip(arguments):
    for word in arguments:
        assert not re.fullmatch(r"tack[\w-]*(\[.*\])?", word), "Tack is not on PyPI"
        if extras := re.match(r"(?:tack-kernels|[\w./]*(?:\.|tack))\[(.*?)\]", word):
            assert set(extras[1].split(",")) <= set(PROJECT["project"]["optional-dependencies"])


def is_path(word):
    return (
        re.fullmatch(r"[\w./*-]+(::\w+)?", word) and word.split("/")[0] in FOLDERS and "/" in word
    )


def exists(path):
    return bool(glob.glob(path.split("::")[0], root_dir=ROOT))


@pytest.mark.xdist_group("help")
@pytest.mark.parametrize("page", list(filter(commands_of, PAGES)), ids=name_of)
def test_commands_name_real_targets_files_and_flags(page):
    for line in commands_of(page):
        print(line)  # For a failure's report.
        check_command(line)


@pytest.mark.xdist_group("help")
@pytest.mark.parametrize(
    "line",
    [
        "make tests",
        "make test FLAGS=-x",
        "make test ARGS=tests/absent",
        "python -m tack list",
        "python -m tack.cache prune --all",
        "mpiexec -n 2 python examples/absent.py",
        "pip install 'tack-kernels[cuda]'",
        "pip install '.[vulkan]'",
        "pyhton examples/cavity.py",
    ],
)
def test_a_wrong_command_fails(line):
    with pytest.raises(AssertionError):
        check_command(line)


def resolves(dotted):
    parts = dotted.split(".")
    for count in range(len(parts), 0, -1):
        try:
            value = importlib.import_module(".".join(parts[:count]))
            functools.reduce(getattr, parts[count:], value)
        except (ModuleNotFoundError, AttributeError):
            continue
        return True
    return False


def is_in_the_package(span):
    """A source file or folder may be named from any folder on its path."""
    return any(any((ROOT / top).glob(f"**/{span}")) for top in FOLDERS) or (ROOT / span).exists()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_names_files_variables_and_tests_exist(page):
    spans = code_spans_of(page)
    dotted = {name for span in spans for name in re.findall(r"(?<![\w/.])tack(?:\.\w+)+", span)}
    missing = [name for name in dotted - {"tack.interop.warp"} if not resolves(name)]
    missing += [span for span in spans if is_path(span) and not exists(span)]
    sources = [s for s in spans if re.fullmatch(r"\w[\w/]*(/|/\w+\.py)|test_\w+\.py", s)]
    missing += [
        s for s in sources if not s.startswith(("out/", "dist/")) and not is_in_the_package(s)
    ]
    everything = text_of("src", "tests", "benchmarks", "examples") + MAKEFILE
    variables = re.findall(r"\bTACK_[A-Z_]+", page.read_text(encoding="utf-8"))
    missing += [name for name in variables if f'"{name}"' not in everything]
    tests = [span for span in spans if re.fullmatch(r"test_\w+", span)]
    missing += [name for name in tests if f"def {name}(" not in everything]
    assert missing == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_work_in_the_repository(page):
    prose = re.sub(r"`[^`]+`", "code", prose_of(page))
    for target, anchor in re.findall(r"\]\((?![a-z]+:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors_of(path), f"{target}#{anchor}"


def test_the_site_has_every_page_once():
    listed = re.findall(r"[\w/-]+\.md$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    listed.remove("repository/CHANGELOG.md")  # The hooks copy it there.
    assert sorted(ROOT / "docs" / name for name in listed) == SITE
