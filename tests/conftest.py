import functools
import gc

import pytest

from dsguard.images import decoding
from dsguard.images.decoding import decode_isolated

# These go through every fault of the catalogue, mostly on the same few pictures.
CATALOGUES = (
    "evidence/test_loaders.py",
    "rules/",
    "repair/",
    "conversion/",
    "baselines/",
    "cli/test_suggested_commands.py",
    "test_targets.py",
    "trainers/",
    "preparing/",
)


def pytest_collection_finish():
    """The collected tests live to the end, and each full search for garbage would go through them all."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True, scope="session")
def _own_cache_folder(tmp_path_factory):
    """No test touches the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSGUARD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@functools.lru_cache(maxsize=256)
def _decoded(contents):
    return decode_isolated(list(contents))


@pytest.fixture(autouse=True)
def _decode_the_same_images_once(request, monkeypatch):
    """Each scan forks, which is a third of a small check's time in a process as large as pytest's."""
    if request.node.nodeid.removeprefix("tests/").startswith(CATALOGUES):
        monkeypatch.setattr(decoding, "decode_isolated", lambda contents: list(_decoded(tuple(contents))))
