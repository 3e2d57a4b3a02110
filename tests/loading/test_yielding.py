"""A format that is added never changes how a folder is read, and a refusal says what is there."""

import pytest
from msgspec.structs import replace

import dsguard
from dsguard.core.boxes import XYXY
from dsguard.core.options import ReadOptions
from dsguard.formats import FORMATS, WRITERS, may_be_in
from dsguard.formats.base import Evidence, Format, FormatMatch, Tree
from dsguard.parallel import Runner
from dsguard.storage import LocalStorage
from tests import builders as b


@pytest.fixture
def newcomer(monkeypatch):
    """A format that claims every `.tsv` file, and is never to be read beside another."""

    def detect(tree):
        files = [path for paths in tree.candidates(".tsv").values() for path in paths]
        return FormatMatch(Evidence.CONTENT if files else Evidence.NONE, dict.fromkeys(files))

    def read(tree, found):
        raise dsguard.UsageError("the newcomer was read")

    monkeypatch.setitem(FORMATS, "new", Format("new", XYXY, detect=detect, read=read))


@pytest.mark.parametrize(
    ("content", "rules"), [("unlike any labels\n", []), ("name\txmin\nother.jpg\t1\t2\t3\t4\n", ["unread-labels"])]
)
def test_a_new_format_is_named_and_adds_no_finding(content, rules, tmp_path, request):
    b.build("coco", tmp_path, b.add("annotations/more.tsv", content))
    before = dsguard.check(tmp_path, labels_only=True)
    request.getfixturevalue("newcomer")
    after = dsguard.check(tmp_path, labels_only=True)
    assert [f.fingerprint for f in after.findings] == [f.fingerprint for f in before.findings]
    assert (after.dataset.format, [f.rule for f in after.findings]) == ("coco", rules)
    assert after.dataset.passed_over["annotations/more.tsv"] == "new labels, which --format new reads"


@pytest.mark.usefixtures("newcomer")
def test_it_is_read_when_asked_for_or_beside_mere_names(tmp_path):
    b.build("coco", tmp_path / "both", b.add("more.tsv", "a"))
    with pytest.raises(dsguard.UsageError, match="the newcomer was read"):
        dsguard.check(tmp_path / "both", format="new")
    b.put(tmp_path / "empty/label_2/a.txt", "")
    b.put(tmp_path / "empty/more.tsv", "a")
    with pytest.raises(dsguard.UsageError, match="the newcomer was read"):
        dsguard.check(tmp_path / "empty")


def test_a_twin_of_an_old_format_is_no_tie(tmp_path, monkeypatch):
    monkeypatch.setitem(FORMATS, "twin", replace(FORMATS["voc"], name="twin", yields=True, richness=9))
    report = dsguard.check(b.build("voc", tmp_path), labels_only=True)
    assert (report.dataset.format, report.findings, report.dataset.passed_over) == ("voc", [], {})


def test_a_refusal_names_what_is_there_and_the_formats(tmp_path):
    for name in ("a.jpg", "b.PNG", "c.jpg", "a.mat", "b.mat", "LICENSE", "more.7z", "boxes.tfrecord"):
        b.put(tmp_path / name, "x")
    with pytest.raises(dsguard.UsageError) as refused:
        dsguard.check(tmp_path)
    leads, contents, formats = str(refused.value).split(". ")
    assert "boxes.tfrecord holds labels in a form that dsguard does not read" in leads
    assert "more.7z holds an archive" in leads
    assert contents == "It holds 3 images, 2 .mat files, 1 other file, 1 .tfrecord file, 1 .7z file"
    assert set(formats.rpartition(" are ")[2].split(", ")) == set(FORMATS)


@pytest.mark.parametrize("written", WRITERS)
def test_a_format_that_is_not_imported_would_have_found_nothing(written, tmp_path):
    dsguard.convert(b.build("coco", tmp_path / "in"), tmp_path / "out", to=written)
    storage = LocalStorage(str(tmp_path / "out"))
    tree = Tree(storage, storage.walk(), ReadOptions("auto"), Runner(1))
    passed_by = [name for name in FORMATS if not may_be_in(tree, name)]
    assert passed_by
    for found in (FORMATS[name].detect(tree) for name in passed_by):
        assert (found.evidence, found.files, found.passed_over) == (0, {}, {})


def test_the_tables_list_each_format_under_its_own_name():
    assert [each.name for each in FORMATS.values()] == list(FORMATS)
    assert dict(WRITERS) == {name: each.writer for name, each in FORMATS.items() if each.writer}
