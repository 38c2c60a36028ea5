"""Builds and installs Tack as a user would. `make test-package` runs the checks in this folder."""

import sys

import pytest
from package.installing import CHECKOUT, NEWEST_PYTHON, OLDEST, OLDEST_PYTHON, Environment, run


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A clone of what a commit of the whole checkout would hold, so uncommitted work counts."""
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", cwd=folder)
    git = "git", "--work-tree", CHECKOUT, "-c", "user.name=test", "-c", "user.email=test@test"
    run(*git, "add", "--all", cwd=folder)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot", cwd=folder)
    run("git", "reset", "--hard", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """With no format named, `build` makes the wheel from the sdist."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def wheel(dist):
    [path] = dist.glob("*.whl")
    return path


@pytest.fixture(scope="session")
def sdist(dist):
    [path] = dist.glob("*.tar.gz")
    return path


@pytest.fixture(scope="session")
def newest(tmp_path_factory, wheel):
    """The wheel, on the newest Python, with the newest releases of what it needs."""
    environment = Environment(tmp_path_factory.mktemp("newest"), NEWEST_PYTHON)
    environment.install(wheel)
    return environment


@pytest.fixture(scope="session")
def oldest(tmp_path_factory, repository):
    """From a git URL, on the oldest Python, with the oldest releases that it admits."""
    environment = Environment(tmp_path_factory.mktemp("oldest"), OLDEST_PYTHON)
    environment.install(f"git+{repository.as_uri()}", *(f"{n}=={v}" for n, v in OLDEST.items()))
    return environment
