"""The whole page, as text."""

from dataclasses import replace

import pytest

import dsguard
from dsguard.core.options import ReadOptions
from dsguard.core.smoke_results import SmokeResult
from dsguard.output.html import listing
from dsguard.output.html.rendering import report_page
from dsguard.parallel import Runner
from dsguard.rules.smoke import smoke_failure
from dsguard.rules.suspicions import labels_miss_objects
from tests import builders as b
from tests.inspecting import inspect_dataset
from tests.output.html.suspecting import suspected


def inspected(root, **read):
    return inspect_dataset(root, ReadOptions(**read))


def test_the_smoke_result_has_its_culprit_and_source_line(tmp_path):
    inspection, blamed = inspected(b.build("kitti", tmp_path)), "net.py:8 in forward: return a < b"
    smoke = SmokeResult(
        status="failed",
        device="cpu",
        ranks=2,
        sync_bn="none",
        steps=1,
        boxes=4,
        cause="label-out-of-range",
        module="roi_heads",
        source="net.py:8",
        trace=["a.py:1", blamed],
    )
    report = inspection.report(smoke, [smoke_failure.in_file("class bicycle has label 3", b.KITTI, 2)])
    panel = report_page("data", inspection, report, Runner(1)).partition('id="smoke"')[2].partition("</section>")[0]
    assert "<mark>net.py:8 in forward: return a &lt; b</mark>" in panel
    assert all(text in panel for text in ("roi_heads", f"{b.KITTI}:2", "2 ranks on cpu", "<use ", ">bicycle</bdi>"))
    assert "data-finding" not in report_page("data", inspection, report, Runner(1)).partition("<script>")[0]


@pytest.mark.parametrize(
    ("changes", "options", "title"),
    [
        ([], {}, "Passed: 0 errors, 0 warnings"),
        ([b.kitti(box=(150, 63, 170, 96))], {}, "Passed: 0 errors, 1 warning"),
        ([b.kitti(box=(150, 63, 170, 96))], {"strict": True}, "Failed: 0 errors, 1 warning"),
    ],
)
def test_verdict(changes, options, title, tmp_path):
    dsguard.check(b.build("kitti", tmp_path / "data", *changes), html=tmp_path / "page.html", **options)
    text = (tmp_path / "page.html").read_text("utf-8")
    assert f"<title>{title} · data" in text
    assert "Not on this page" not in text
    assert str(tmp_path) not in text


def test_a_million_findings_fit_and_the_page_says_what_it_left_out(tmp_path):
    inspection = inspected(b.build("voc", tmp_path, b.voc(box=(5, 5, 5, 5))), labels_only=True)
    report, million = inspection.report(), 1_000_000
    [section] = report.sections
    repeated = {name: getattr(section, name) * million for name in ("findings", "subjects", "repairs")}
    many = replace(section, count=million, **repeated)
    text = report_page("data", inspection, replace(report, sections=[many]), Runner(1))
    assert len(text.encode()) < 10_000_000
    assert (text.count('<li class="card'), text.count('<li class="card drawn')) == (3000, 500)
    assert "lists 3,000 of the 1,000,000 findings" in text
    assert "2,500 listed findings have no picture" in text
    assert "these rules were skipped" in text


def test_long_and_many_names_leave_room_for_the_pictures(tmp_path):
    document, quotes = b.coco_file(range(800)), '"' * 1000  # each takes five bytes once it is escaped
    document["categories"] = [{"id": at + 1, "name": f"{at}{quotes}"} for at in range(1600)]
    for at, annotation in enumerate(document["annotations"]):
        annotation.update(category_id=at + 1, bbox=[1, 1, 0, 0])
    for image in document["images"]:
        image["file_name"] += quotes
    path = b.put(tmp_path / "train.json", document)
    dsguard.check(path, labels_only=True, ignore="unused-class", html=tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text("utf-8")
    assert len(text.encode()) < 10_000_000
    assert len(text.partition('id="statistics"')[2].encode()) < 10_000_000 - listing.TEXT_BYTES - listing.PICTURE_BYTES
    assert "The 1,500 commonest are shown" in text
    assert "turned off: unused-class" in text


def test_an_audit_says_that_it_is_one_and_scores_only_its_own_findings(tmp_path):
    inspection = inspected(b.build("coco", tmp_path, b.copy(b.JPEG, "images/val/img_007.jpg")))
    audit = suspected(inspection)
    text = report_page("data", audit, audit.report(), Runner(1))
    assert ("<title>Audit failed" in text, text.count('<li class="card'), text.count('class="score"')) == (True, 7, 6)
    quiet = inspected(b.build("coco", tmp_path)).with_found([])
    assert "<title>Audit passed" in report_page("data", quiet, quiet.report(), Runner(1))


@pytest.mark.parametrize(("image", "pictures"), [(None, 0), (b.JPEG, 1)])
def test_a_finding_about_a_whole_split_is_drawn_on_the_image_that_it_names(image, pictures, tmp_path):
    found = labels_miss_objects.in_file("train is upside down", b.JSON, image=image, key="train")
    audit = inspected(b.build("coco", tmp_path)).with_found([found])
    text = report_page("data", audit, audit.report(), Runner(1))
    assert (text.count('<li class="card'), text.count("<use "), "If applied" in text) == (1, pictures, False)


def test_one_vast_finding_does_not_push_out_the_others(tmp_path):
    vast = b.edit_json(lambda document: document["images"][0].update(file_name="x" * listing.TEXT_BYTES))
    dsguard.check(
        b.build("coco", tmp_path / "data", vast, b.annotation(bbox=[1, 1, 0, 0])), html=tmp_path / "page.html"
    )
    text = (tmp_path / "page.html").read_text("utf-8")
    assert (len(text) < listing.TEXT_BYTES, "has no width or height" in text) == (True, True)


def test_what_cannot_be_edited_can_only_be_kept(tmp_path):
    b.put(tmp_path / "my data/_annotations.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,9,9,c,1,1,1,1")
    dsguard.check(tmp_path / "my data", labels_only=True, html=tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text("utf-8")
    assert "If applied" not in text
    assert "dsguard check &#39;my data&#39; --decisions decisions.json" in text
