import re
import tomllib
from pathlib import Path

import pytest

import dsguard
from tests import builders as b
from tests.test_schemas import validator


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A dataset with one error and one warning, checked from a folder inside the project."""
    b.build("coco", tmp_path / "data", b.annotation(id=0, bbox=[93, 63, 0, 33]))
    (tmp_path / "src").mkdir()
    monkeypatch.chdir(tmp_path / "src")
    return tmp_path


def rules(**options):
    return dsguard.check("../data", **options).summary.by_rule


@pytest.mark.usefixtures("project")
def test_select_and_ignore():
    assert rules(select="empty-box,bad-rle") == rules(ignore=["zero-annotation-id"]) == {"empty-box": 1}
    with pytest.raises(dsguard.UsageError, match="did you mean empty-box"):
        rules(ignore="empty_boxes")
    with pytest.raises(dsguard.UsageError, match="nothing would be checked"):
        rules(select="")


def test_a_hidden_rule_does_not_hide_that_a_file_was_not_read(project):
    b.truncate(b.VAL_JSON)(project / "data")
    assert rules(select="bad-rle") == {"unreadable-file": 1}
    assert "could not be read" in dsguard.check("../data", ignore="unreadable-file").dataset.remarks[0]


@pytest.mark.parametrize(("name", "header"), [("dsguard.toml", ""), ("pyproject.toml", "[tool.dsguard]\n")])
def test_config_is_found_above_and_flags_win(name, header, project):
    b.put(project / name, f'{header}ignore = ["empty-box"]\nstrict = true\nclasses = "names.txt"\n')
    b.put(project / "names.txt", "\n".join(b.NAMES))
    assert rules() == {"zero-annotation-id": 1}
    assert [dsguard.check("../data", strict=strict).ok for strict in (None, False)] == [False, True]
    assert rules(select="empty-box") == {"empty-box": 1}
    assert rules(config=False) == {"empty-box": 1, "zero-annotation-id": 1}
    assert name in dsguard.check("../data").dataset.remarks[-1]


def test_severities_and_thresholds(project):
    b.put(project / "dsguard.toml", '[rules.empty-box]\nseverity = "note"\n[rules.too-many-boxes]\nmax-boxes = 1\n')
    report = dsguard.check("../data")
    assert (report.ok, report.summary.by_rule["too-many-boxes"]) == (True, 8)


def test_a_config_cannot_make_a_conversion_write_a_bad_box(project):
    b.put(project / "dsguard.toml", 'ignore = ["empty-box"]\n[rules.empty-box]\nseverity = "note"\n')
    with pytest.raises(dsguard.DatasetError, match="empty-box"):
        dsguard.convert("../data", "out", to="voc")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("num_classes = 3", "did you mean num-classes"),
        ('model = "net.py:build"', "no setting 'model'"),
        ('ignore = ["emty-box"]', "did you mean empty-box"),
        ("[rules.emty-box]", "did you mean empty-box"),
        ("[rules.degenerate-roi]\nminside = 2", "did you mean min-side"),
        ('[rules.degenerate-roi]\nmin-side = "note"', "must be a number"),
        ('[rules.empty-box]\nseverity = "fatal"', "fatal"),
        ('strict = "yes"', "Expected `bool`"),
        ('target = "ultralitics"', "did you mean ultralytics"),
    ],
)
def test_mistakes_are_refused_here_and_by_the_schema(text, message, project):
    b.put(project / "dsguard.toml", text)
    with pytest.raises(dsguard.UsageError, match=message):
        rules()
    assert not validator("config").is_valid(tomllib.loads(text))


def test_broken_files(project):
    b.put(project / "pyproject.toml", "[project")
    assert rules()
    b.put(project / "dsguard.toml", "strict = ")
    with pytest.raises(dsguard.UsageError, match=r"dsguard\.toml: Invalid value"):
        rules()
    with pytest.raises(dsguard.UsageError, match="No such file"):
        rules(config="absent.toml")


def test_the_documented_example_is_valid(project):
    page = (Path(__file__).parent.parent / "docs/configuration.md").read_text(encoding="utf-8")
    example = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    validator("config").validate(tomllib.loads(example))
    b.put(project / "dsguard.toml", example)
    assert dsguard.check("../data").target.name == "mmdet"


def test_a_config_cannot_name_a_cluster(tmp_path):
    with pytest.raises(dsguard.UsageError, match="only --scheduler"):
        dsguard.check(tmp_path, config=b.put(tmp_path / "dsguard.toml", 'scheduler = "tcp://127.0.0.1:1"'))
