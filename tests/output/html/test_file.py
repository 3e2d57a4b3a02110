import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

import dsguard
from tests import builders as b
from tests.cli.support import app

INVERTED = b.kitti(box=(130, 63, 93, 96))


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return b.build("kitti", tmp_path / "data", INVERTED, b.add("index.html", "about the dataset"))


@pytest.mark.parametrize("command", [["check"], ["stats"], ["fix", "copy"], ["smoke", "--", "train"]], ids=min)
def test_an_unwritable_file_stops_the_command_before_the_work(command, data):
    name, *rest = command
    done = CliRunner().invoke(app, [name, "no-dataset", "--html", "absent/page.html", *rest])
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr == "error: cannot write the page absent/page.html: no such file or directory\n"


@pytest.mark.parametrize(
    ("file", "why"),
    [
        (f"data/{b.KITTI}", "one of the dataset's files"),
        ("data/index.html", "one of the dataset's files"),
        ("link.html", "one of the dataset's files"),
        ("data/train/label_2/new.txt", "must end in .html"),
        ("elsewhere.json", "not a page"),
        ("data", "a folder"),
    ],
)
def test_no_other_file_is_replaced(file, why, data, tmp_path):
    b.put(tmp_path / "elsewhere.json", "{}")
    Path("link.html").symlink_to(data / b.KITTI)
    before = b.snapshot(tmp_path)
    with pytest.raises(dsguard.UsageError, match=why):
        dsguard.check(data, html=file)
    assert b.snapshot(tmp_path) == before


def test_an_earlier_page_is_replaced_even_inside_the_dataset(data):
    dsguard.stats(data, html=data / "page.html")
    report = dsguard.check(data, html=data / "page.html")
    assert report.summary.by_rule == {"inverted-box": 1}
    assert "<title>Failed: 1 error" in (data / "page.html").read_text("utf-8")


def test_a_write_that_fails_leaves_what_was_there(data, tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    b.put(tmp_path / "page.html", "earlier")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(dsguard.UsageError, match="no space left"):
        dsguard.stats(data, html="page.html", labels_only=True)
    assert (sorted(os.listdir()), Path("page.html").read_text()) == (["data", "page.html"], "earlier")


def test_a_run_that_fails_writes_no_page(data):
    with pytest.raises(dsguard.UsageError, match="does not exist"):
        dsguard.check("absent", html="page.html")
    assert os.listdir() == ["data"]


@pytest.mark.parametrize(
    ("destination", "file", "subject"), [("copy", "copy/page.html", "repaired copy"), (None, "page.html", "a dry run")]
)
def test_the_page_of_fix_is_on_the_copy(destination, file, subject, data):
    dsguard.fix(data, destination, dry_run=destination is None, classes="car,person", html=file)
    page = Path(file).read_text("utf-8")
    assert all(text in page for text in (subject, "corners swapped: 1", "bicycle is not listed", "data:image/"))
    assert 'data-rule="inverted-box"' not in page
    of_a_real_copy = ("repaired copy", "dsguard check copy --decisions", 'data-key="')
    assert {text in page for text in of_a_real_copy} == {destination is not None}


def test_a_page_of_the_dataset_is_kept_when_the_dataset_is_named_by_a_url(data):
    b.put(data / "about.html", "the owner's")
    with pytest.raises(dsguard.UsageError, match="one of the dataset's files"):
        dsguard.check(f"file://{data.resolve()}", html=data / "about.html")
    assert (data / "about.html").read_text() == "the owner's"
