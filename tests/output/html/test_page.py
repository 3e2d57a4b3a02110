"""The whole page: as text, and as Chromium shows it."""

import shutil
from dataclasses import replace

import pytest

import dsguard
from dsguard.core.options import ReadOptions
from dsguard.core.smoke_results import SmokeResult
from dsguard.output.html import listing
from dsguard.output.html.rendering import report_page
from dsguard.parallel import Runner
from dsguard.rules.smoke import smoke_failure
from tests import builders as b
from tests.inspecting import inspect_dataset

HOSTILE = "</script><img src=x onerror=\"document.title='ran'\">'{{ 1 }}\u202e\x1b"
SPELLED_OUT = HOSTILE[:-2] + "\\u202e\\x1b"
SHOWN = ".card:visible"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    """Opens a page, which must then neither complain nor ask for anything."""
    tabs, trouble = [], []

    def open_tab(file, **settings):
        tab = browser.new_page(**settings)
        tabs.append(tab)
        tab.on("request", lambda request: request.url.startswith((file.as_uri(), "data:")) or trouble.append(request))
        tab.on("console", lambda message: trouble.append(message.text))
        tab.on("pageerror", lambda error: trouble.append(error))
        tab.goto(file.as_uri())
        return tab

    yield open_tab
    for tab in tabs:
        tab.close()
    assert trouble == []


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Eleven unlisted boxes, five of them of a hostile class; a leak; and a warning."""
    root = b.build(
        "coco",
        tmp_path_factory.mktemp("page") / "data",
        b.edit_json(lambda document: document["categories"][1].update(name=HOSTILE), ("train", "val")),
        b.annotation(bbox=[150, 63, 37, 33]),
        b.copy(b.JPEG, "images/val/img_007.jpg"),
    )
    dsguard.check(root, classes=["person"], target="torchvision", html=root.with_name("page.html"))
    return root.with_name("page.html")


def test_the_verdict_comes_first_and_findings_need_no_script(visit, page):
    tab = visit(page, java_script_enabled=False)
    assert tab.inner_text("body").startswith("Failed 12 errors, 1 warning")
    assert (tab.locator(SHOWN).count(), tab.is_visible("#filters")) == (13, False)
    assert "What torchvision would do" in tab.inner_text("#forecast")
    assert tab.locator(".charts h3").count() == 8


def test_filters_and_text_from_the_dataset(visit, page):
    tab = visit(page)
    assert tab.locator(SHOWN).count() == 6 + 1 + 1
    tab.click(".more:visible")
    assert tab.locator(SHOWN).count() == 13
    for choices, count in [
        ({"severity": "warning"}, 1),
        ({"rule": "split-leak"}, 1),
        ({"split": "val"}, 4),
        ({"class": SPELLED_OUT}, 5),
        ({"class": "bicycle", "split": "val"}, 2),
        ({"class": "bicycle", "rule": "split-leak"}, 0),
    ]:
        for facet, value in choices.items():
            tab.select_option(f"[name={facet}]", value)
        assert (tab.locator(SHOWN).count(), tab.inner_text("output")) == (count, f"{count} of 13 findings")
        tab.dispatch_event("[type=reset]", "click")
    tab.fill("[name=text]", "IMG_006")
    assert tab.locator(SHOWN).count() == 2
    assert SPELLED_OUT in tab.inner_text(".classes")
    assert (tab.locator("img").count(), tab.locator("script").count(), tab.title()[:6]) == (0, 1, "Failed")


def test_a_picture_is_enlarged_from_the_keyboard(visit, page):
    tab = visit(page)
    tab.focus("[type=reset]")
    tab.keyboard.press("Tab")
    small = tab.locator(":focus svg").first.bounding_box()
    tab.keyboard.press("Enter")
    assert tab.locator("dialog svg").first.bounding_box()["width"] > 1.2 * small["width"]
    tab.keyboard.press("Escape")
    assert (tab.is_visible("dialog"), tab.locator(".figures:focus").count()) == (False, 1)


def test_on_a_phone_in_the_dark(visit, page):
    tab = visit(page, viewport={"width": 340, "height": 700}, color_scheme="dark")
    assert tab.evaluate("document.documentElement.scrollWidth") == 340
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 20, 25)"
    left, right = (each.bounding_box() for each in tab.locator(".pair svg").all())
    assert (left["y"], left["x"] + left["width"] < right["x"]) == (right["y"], True)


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
    many = replace(section, count=million, findings=section.findings * million, subjects=section.subjects * million)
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
    assert "The first 1,500 are shown" in text
    assert "turned off: unused-class" in text
