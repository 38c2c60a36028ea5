"""`tack.cache`: settings, pruning, clearing, bundles and the command line."""

import json
import os
import sys
from pathlib import Path

import pytest
from support.processes import finish, start

from tack import cache
from tack.runtime.disk import files, store

pytestmark = pytest.mark.usefixtures("cache_directory")


def add_entry(name, nbytes=960, age=0):
    """With its checksum and length, an entry of 960 bytes takes 1,000."""
    key = store.Key.of("ir", name, name)
    assert store.write(key, [bytes(nbytes)])
    path = key.path_in(files.folder_in(cache.settings()[0]))
    os.utime(path, (1000 - age, 1000 - age))
    return key, path


@pytest.mark.parametrize(
    ("text", "mode"),
    [("", "write"), ("READ", "read"), ("bundle", "bundle")]
    + [(text, "off") for text in ("off", "0", "False", "no", "none")],
)
def test_the_mode_comes_from_the_environment(monkeypatch, text, mode):
    monkeypatch.setenv("TACK_CACHE", text)
    assert cache.settings()[1:] == (mode, None)


@pytest.mark.parametrize(
    ("text", "size"),
    [("", 2**30), ("123", 123), ("500M", 500 * 2**20), ("1.5G", 3 * 2**29), ("unlimited", None)],
)
def test_the_size_comes_from_the_environment(monkeypatch, text, size):
    monkeypatch.setenv("TACK_CACHE_SIZE", text)
    assert cache.size_limit() == size


@pytest.mark.parametrize("text", ["0", "-1", "lots", "1X", "nan"])
def test_bad_sizes(monkeypatch, text):
    with pytest.raises(ValueError, match="TACK_CACHE_SIZE"):
        cache.configure(max_size=text)
    monkeypatch.setenv("TACK_CACHE_SIZE", text)
    with pytest.raises(ValueError, match=text):
        cache.size_limit()


def test_a_bad_mode_changes_nothing(monkeypatch, cache_directory):
    with pytest.raises(ValueError, match="sometimes"):
        cache.configure("elsewhere", "sometimes")
    assert cache.settings() == (cache_directory, "write", None)
    monkeypatch.setenv("TACK_CACHE", "sometimes")
    with pytest.raises(ValueError, match="TACK_CACHE"):
        cache.settings()


def test_configure_replaces_every_override(monkeypatch):
    monkeypatch.setenv("TACK_CACHE_DIR", "/from/the/environment")
    cache.configure("/here", "read", 5)
    assert (*cache.settings(), cache.size_limit()) == (Path("/here"), "read", None, 5)
    cache.configure(max_size=6)
    assert cache.settings() == (Path("/from/the/environment"), "write", None)
    assert cache.MODES == ("write", "read", "bundle", "off")


@pytest.mark.parametrize(
    ("platform", "variables", "path"),
    [
        ("linux", {}, "/home/me/.cache/tack"),
        ("linux", {"XDG_CACHE_HOME": "/fast"}, "/fast/tack"),
        ("darwin", {}, "/home/me/Library/Caches/tack"),
        ("win32", {"LOCALAPPDATA": "/local"}, "/local/tack/Cache"),
    ],
)
def test_the_default_directory(monkeypatch, platform, variables, path):
    monkeypatch.setattr(os, "environ", {"HOME": "/home/me", **variables})
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        directory = cache.default_directory()
    assert directory == Path(path)


@pytest.mark.parametrize(
    "names",
    [
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("SLURM_PROCID", "SLURM_NTASKS"),
    ],
)
def test_several_mpi_tasks_default_to_the_bundle(monkeypatch, names):
    for rank, size, expected in [(3, 4, ("bundle", 3)), (0, 1, ("write", None))]:
        monkeypatch.setenv(names[0], str(rank))
        monkeypatch.setenv(names[1], str(size))
        assert cache.settings()[1:] == expected


def test_a_slurm_batch_script_is_one_process(monkeypatch):
    for name, value in {"JOB_ID": "7", "PROCID": "0", "NTASKS": "8"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert cache.settings()[1:] == ("write", None)
    monkeypatch.setenv("SLURM_STEP_ID", "0")
    assert cache.settings()[1:] == ("bundle", 0)


def test_prune_drops_the_least_recently_used_and_spares_the_bundle():
    entries = [add_entry(str(age), age=age) for age in range(10)]
    assert cache.prune(max_size=10_000) == cache.prune(max_size="unlimited") == (0, 10_000)
    assert store.read(entries[9][0]) == [bytes(960)]
    assert cache.prune(max_size=8_000) == (3, 7_000)
    assert [path.exists() for _, path in entries] == [True] * 6 + [False] * 3 + [True]
    bundle, _ = cache.pack()
    assert cache.prune(max_size=1) == (7, bundle.stat().st_size)


def test_describe_and_clear_tell_versions_apart_and_leave_foreign_files(
    monkeypatch, cache_directory
):
    with monkeypatch.context() as patch:
        patch.setattr(files, "version_key", lambda: "0" * 24)
        add_entry("old")
    _, path = add_entry("new")
    foreign = [cache_directory / "notes.tack", path.with_name("notes.tack")]
    for each in foreign:
        each.write_text("mine")
    assert cache.describe() == {
        "directory": str(cache_directory),
        "mode": "write",
        "mpi rank": None,
        "tack version key": path.parents[1].name.removeprefix("tack-"),
        "entries": 1,
        "bytes": 1000,
        "bytes, every version": 2000,
        "size limit": 2**30,
        "bundle": None,
    }
    assert [cache.clear(), cache.clear(), cache.clear(all_versions=True)] == [1, 0, 1]
    assert sorted(each for each in cache_directory.rglob("*") if each.is_file()) == sorted(foreign)


def test_an_unusable_bundle_warns(tmp_path, monkeypatch):
    add_entry("one")
    bundle, _ = cache.pack()
    (tmp_path / "cut").write_bytes(bundle.read_bytes()[:-1])
    for path, cause in [(tmp_path / "absent", "No such file"), (tmp_path / "cut", "damaged")]:
        with pytest.warns(RuntimeWarning, match=cause):
            assert cache.load_bundle(path) == 0
    monkeypatch.setattr(files, "version_key", lambda: "0" * 24)
    with pytest.warns(RuntimeWarning, match="another version"):
        assert cache.load_bundle(bundle) == 0


def test_only_rank_zero_reads_the_bundle():
    class Communicator:
        sent = None

        def __init__(self, rank):
            self.Get_rank = lambda: rank

        def bcast(self, value, root):
            if self.Get_rank() == root:
                Communicator.sent = value
            return Communicator.sent

    add_entry("one")
    bundle, _ = cache.pack()
    assert cache.load_bundle(comm=Communicator(0)) == 1
    bundle.unlink()
    assert cache.load_bundle(comm=Communicator(1)) == 1


def test_the_command_line(cache_directory):
    def command(*arguments, status=0):
        return finish(start("-m", "tack.cache", "--dir", cache_directory, *arguments), status)

    for age in range(3):
        add_entry(str(age), age=age)
    assert json.loads(command("info")) == cache.describe()
    assert "removed 1 entries; 2000 bytes" in command("prune", "--max-size", "2500")
    assert "packed 2 entries" in command("pack")
    assert "not 'huge'" in command("prune", "--max-size", "huge", status=1)
    assert "removed 3 files" in command("clear", "--all")
