import pytest


@pytest.fixture(autouse=True, scope="session")
def _own_cache_folder(tmp_path_factory):
    """No test touches the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSGUARD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
