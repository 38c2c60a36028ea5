"""Virtual environments that see nothing of the checkout, and what pyproject.toml promises them."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from support.toolchains import FOLDER, require

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
OLDEST = dict(requirement.split(">=") for requirement in PROJECT["dependencies"])
OLDEST_PYTHON = PROJECT["requires-python"].removeprefix(">=")
NEWEST_PYTHON = re.findall(r"Python :: (3\.\d+)", str(PROJECT["classifiers"]))[-1]


def run(*command, cwd):
    """What it printed. It must succeed, with none of the variables that steer Python or Tack."""
    steering = ("PYTHON", "PYTEST", "MYPY", "TACK_", "CI", "GIT_DIR", "GIT_INDEX")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(steering)}
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment | {"TACK_CACHE_DIR": str(cwd / ".tack_cache")},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=1200,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def find_python(version):
    """A name on the path may be a version manager's stub, so each candidate is asked."""
    name = f"python{version}"
    for path in filter(
        None, map(shutil.which, [sys.executable, FOLDER / "python/bin" / name, name])
    ):
        answer = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
        if answer.startswith(f"Python {version}."):
            return path
    return require(None, f"the program {name}")


class Environment:
    def __init__(self, folder, version):
        self.folder, self.version = folder, version
        self.python = folder / "venv/bin/python"
        run(find_python(version), "-m", "venv", "--without-pip", "venv", cwd=folder)

    def install(self, *requirements):
        pip = sys.executable, "-m", "pip", "--python", self.python
        run(*pip, "install", "--no-compile", *requirements, cwd=self.folder)

    def run(self, *arguments):
        return run(self.python, *arguments, cwd=self.folder)

    def copy(self, path):
        """From the checkout, to the same place below this folder."""
        source, target = CHECKOUT / path, self.folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            skipped = shutil.ignore_patterns("__pycache__")
            return shutil.copytree(source, target, ignore=skipped, dirs_exist_ok=True)
        return shutil.copy(source, target)
