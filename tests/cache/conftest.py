import pytest

from tack import cache
from tack.runtime.disk import store


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """Turns the cache on, in a folder that does not exist yet."""
    monkeypatch.setattr(store, "bundled", {})
    directory = tmp_path / "cache"
    cache.configure(directory)
    yield directory
    cache.configure(mode="off")
