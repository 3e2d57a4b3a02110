"""Listings."""

import pytest

from dsguard.core.files import Listing


@pytest.mark.parametrize(
    "names", [[], ["a.txt", "b.txt"], ["A.TXT"], ["a.txt", "b", "c.tar.gz", "d.xml"], ["txt", "a"]]
)
@pytest.mark.parametrize("suffixes", [(".txt",), (".xml", ".txt"), (".tar.gz",), ("b.txt",), ("txt",), (".json",)])
def test_a_listing_finds_files_by_any_ending(names, suffixes):
    expected = [f"top/{name}" for name in names if name.lower().endswith(suffixes)]
    assert Listing({"top": names}).paths(*suffixes) == ({"top": expected} if expected else {})
