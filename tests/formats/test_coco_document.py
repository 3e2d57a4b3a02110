"""The sliced reader against the standard library's `json`, with slices small enough to cut everywhere."""

import json
import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dsguard
from dsguard.formats.coco import document
from dsguard.formats.common.text import UnreadableError
from dsguard.parallel import Runner
from dsguard.storage import LocalStorage
from tests import builders as b

TRAPS = st.sampled_from(['},{"id"', "}, {", '"]}', "\\", "é😀", '"annotations": ['])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5) | TRAPS
KEYS = st.sampled_from(["id", "bbox", "annotations", "é"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))
RECORDS = st.lists(st.fixed_dictionaries({"id": VALUES}, optional={"x": VALUES}) | VALUES, max_size=12)
TEXTS = st.builds(
    json.dumps,
    st.fixed_dictionaries({}, optional={"info": VALUES, "annotations": RECORDS, "images": RECORDS, "z": VALUES}),
    indent=st.sampled_from([None, 0, 2, "\t"]),
    separators=st.sampled_from([(",", ":"), (" ,\r\n", " : ")]),
    ensure_ascii=st.booleans(),
    sort_keys=st.booleans(),
)


def decode(content):
    try:
        return json.loads(content.decode())
    except ValueError:
        return None


def read_in_slices(folder, content, slice_bytes, probe_bytes):
    (folder / "a.json").write_bytes(content)
    with mock.patch.multiple(document, SLICE_BYTES=slice_bytes, _PROBE_BYTES=probe_bytes):
        file = document.JsonFile(LocalStorage(folder), "a.json")
        found = document.read_document(file, {"images": decode, "annotations": decode}, Runner(1))
    return found.values | {key: [r for _, part in parts for r in part] for key, parts in found.arrays.items()}


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(TEXTS, st.integers(1, 60), st.integers(1, 80))
def test_agrees_with_json(tmp_path_factory, text, slice_bytes, probe_bytes):
    assert read_in_slices(tmp_path_factory.getbasetemp(), text.encode(), slice_bytes, probe_bytes) == json.loads(text)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(TEXTS, st.integers(1, 60), st.data())
def test_refuses_what_json_refuses(tmp_path_factory, text, slice_bytes, data):
    content = text.encode()
    at = data.draw(st.integers(0, len(content)))
    content = content[:at] + data.draw(st.sampled_from([b"", b",", b"]", b"}", b'"', b"\xff"])) + content[at + 1 :]
    expected, folder = decode(content), tmp_path_factory.getbasetemp()
    if isinstance(expected, dict):
        assert read_in_slices(folder, content, slice_bytes, 64) == expected
    else:
        with pytest.raises(UnreadableError):
            read_in_slices(folder, content, slice_bytes, 64)


@pytest.mark.parametrize("slice_bytes", [1, 150, 1000])
def test_findings_and_records_do_not_depend_on_the_cuts(slice_bytes, tmp_path, monkeypatch):
    b.build("coco", tmp_path, b.annotation(bbox=[float("nan"), 1, 2, 3], note=[{"id": 1}, {"id": 2}]))
    b.edit_json(lambda d: d["annotations"][10].update(id="ten", segmentation=[[1, 2]]))(tmp_path)

    def outcome():
        return dsguard.check(tmp_path).to_json(), re.sub(
            r"\s|\\n", "", repr(dsguard.load(tmp_path).annotations.to_pylist())
        )

    whole = outcome()
    monkeypatch.setattr(document, "SLICE_BYTES", slice_bytes)
    assert outcome() == whole
