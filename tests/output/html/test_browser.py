"""The page as Chromium shows it. It is one file so that the browser starts once."""

import itertools
import json
import shutil
from functools import partial
from pathlib import Path

import pytest

import dsguard
from dsguard.checking.decisions import read_decisions
from dsguard.core.options import CheckOptions
from dsguard.output.html.rendering import report_page
from dsguard.parallel import Runner
from tests import builders as b
from tests.inspecting import inspect_dataset
from tests.output.html.suspecting import suspected
from tests.repair import deciding

VISITS = itertools.count()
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


@pytest.fixture(scope="module")
def tab(browser):
    """One for all the tests, since a tab is slow to open."""
    return browser.new_page()


@pytest.fixture
def visit(tab):
    """Opens a page, which must then neither complain nor ask for anything."""
    trouble = []
    listeners = {
        "request": lambda request: request.url.startswith(("file:", "data:", "blob:")) or trouble.append(request),
        "console": lambda message: trouble.append(message.text),
        "pageerror": lambda error: trouble.append(error),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(file, width=1280, height=720, color_scheme="light"):
        tab.set_viewport_size({"width": width, "height": height})
        tab.emulate_media(media="screen", color_scheme=color_scheme)
        tab.goto(f"{file.as_uri()}?{next(VISITS)}")  # the same address would be a reload, which keeps the filters
        return tab

    yield open_page
    tab.evaluate("localStorage.clear()")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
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


def texts(tab, selector):
    return [" ".join(text.split()) for text in tab.locator(selector).all_inner_texts()]


def choose(tab, **choices):
    for facet, value in choices.items():
        tab.select_option(f"[name={facet}]", value)


def test_the_verdict_comes_first_and_findings_need_no_script(browser, page):
    tab = browser.new_page(java_script_enabled=False)
    tab.goto(page.as_uri())
    assert tab.inner_text("body").startswith("Failed 12 errors, 1 warning")
    assert (tab.locator(SHOWN).count(), tab.is_visible("#filters")) == (13, False)
    assert "What torchvision would do" in tab.inner_text("#forecast")
    assert tab.locator(".charts h3").count() == 8
    assert "those of training alone, and leave out val" in tab.inner_text("#forecast")
    tab.close()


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
        choose(tab, **choices)
        assert (tab.locator(SHOWN).count(), tab.inner_text("#filters output")) == (count, f"{count} of 13 findings")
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
    tab = visit(page, 340, 700, "dark")
    assert tab.evaluate("document.documentElement.scrollWidth") == 340
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 20, 25)"
    left, right = (each.bounding_box() for each in tab.locator(".pair svg").all())
    assert (left["y"], left["x"] + left["width"] < right["x"]) == (right["y"], True)


def test_headings_count_what_the_filters_show_and_back_keeps_the_filters(visit, page, audit_page):
    tab = visit(page)
    assert "Splits: train 8, val 3" in texts(tab, ".tally")
    choose(tab, split="val", **{"class": "bicycle"})
    for leave in (lambda: None, lambda: (tab.goto(audit_page.as_uri()), tab.go_back()), tab.reload):
        leave()
        assert (tab.input_value("[name=split]"), tab.locator(SHOWN).count()) == ("val", 2)
        assert texts(tab, ".group h3:visible")[0].startswith("2 of 11 boxes")
        assert texts(tab, ".tally:visible") == ["bicycle 2", "Splits: val 2"]
        assert texts(tab, ".overview .matching") == ["2 of", "0 of", "0 of"]


def test_a_count_is_a_floor_where_some_findings_are_not_listed(visit, page, tmp_path):
    dsguard.check(page.with_name("data"), classes=["person"], max_findings=3, html=tmp_path / "page.html")
    tab = visit(tmp_path / "page.html")
    choose(tab, rule="unlisted-class")
    assert texts(tab, ".group h3:visible")[0].startswith("At least 3 of 11 boxes")


def test_text_finds_rules_and_words_in_any_order_and_clear_stays_with_the_findings(visit, page):
    tab = visit(page, height=500)
    for text, count in [("split-leak", 1), ("listed  VAL bicycle", 2), ("bicycle zebra", 0), ("images/val/", 4)]:
        tab.fill("[name=text]", text)
        assert tab.inner_text("#filters output") == f"{count} of 13 findings"
    choose(tab, rule="split-leak")
    tab.evaluate("scrollBy(0, document.getElementById('statistics').getBoundingClientRect().top - 200)")
    button = tab.locator("[type=reset]").bounding_box()
    tab.mouse.click(button["x"] + 5, button["y"] + 5)
    tab.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert (tab.locator(SHOWN).count(), 0 < tab.locator(".card").first.bounding_box()["y"] < 200) == (8, True)


@pytest.mark.parametrize(("width", "height"), [(390, 800), (1280, 320)])
def test_enlarging_gains_in_a_small_window(width, height, visit, page):
    tab = visit(page, width, height)
    tab.locator(".figures").first.click()
    small, large = (tab.locator(f"{place} .canvas").first.bounding_box() for place in (".card", "dialog"))
    assert large["width"] > 1.25 * small["width"]
    box = tab.locator("dialog .canvas .offender").first.bounding_box()
    assert 0 <= box["x"] + box["width"] / 2 <= width
    assert 0 <= box["y"] + box["height"] / 2 <= height
    assert texts(tab, "dialog .key li:visible") == ["the box in question", "other boxes"]


def test_printing_gives_every_card_that_the_filters_show(visit, page):
    tab = visit(page)
    choose(tab, severity="error")
    tab.emulate_media(media="print")
    assert (tab.locator(SHOWN).count(), tab.locator("#findings button:visible").count()) == (12, 0)
    assert texts(tab, "#filters") == ["12 of 13 findings severity: error"]


def test_statistics_sort_and_their_pictures_lead_somewhere(visit, page, tmp_path):
    dsguard.stats(page.with_name("data"), html=tmp_path / "page.html")
    tab = visit(tmp_path / "page.html", 390)
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    for heading, expected in [("val", "bicycle"), ("val", SPELLED_OUT), ("class", SPELLED_OUT), ("class", "person")]:
        tab.dispatch_event(f".classes th button:has-text('{heading}')", "click")
        assert tab.inner_text(".classes tbody th") == expected
    tab.dispatch_event(".sheet img", "click")
    assert "#/annotations/" in tab.text_content(".sheet .place")
    tab.dispatch_event("#samples .figures", "click")
    assert (len(texts(tab, "dialog .names bdi:visible")), tab.is_visible("dialog [data-step]")) == (2, False)


def write_audit(root, file, suspect=suspected, decisions=None):
    inspection = suspect(inspect_dataset(root, options=CheckOptions(decisions=decisions and read_decisions(decisions))))
    report = inspection.report()
    b.put(file, report_page(root.name, inspection, report, Runner(1)))
    return json.loads(report.to_json())["findings"]


@pytest.fixture(scope="module")
def audit_page(tmp_path_factory):
    root = b.build("coco", tmp_path_factory.mktemp("audit") / "data")
    write_audit(root, root.with_name("page.html"))
    return root.with_name("page.html")


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def marks(tab):
    """A letter for each card: a for apply, k for keep and u for unmarked."""
    return tab.evaluate("Array.from(document.querySelectorAll('.card'), (card) => card.dataset.marked[0]).join('')")


def saved(tab):
    with tab.expect_download() as download:
        tab.dispatch_event("[name=save]", "click")
    assert download.value.suggested_filename == "decisions.json"
    return Path(download.value.path())


def test_a_review_by_keyboard_survives_a_reload_and_is_saved(visit, audit_page, tmp_path):
    findings = write_audit(audit_page.with_name("data"), tmp_path / "page.html")
    tab = visit(tmp_path / "page.html")
    assert tab.locator(".repair").all_text_contents()[::2] == [
        f"If applied: {repair}" for repair in ("image removed with its labels", "class set to person", "box added")
    ]
    assert tab.locator(".score").all_text_contents()[1:4] == ["score 0.63", "score 0.57", "score 0.51"]
    assert tab.locator(".label").all_text_contents()[2:4] == ["bicycle→ person", "+ person"]
    press(tab, "a")  # only picks a card
    assert marks(tab) == "uuuuuu"
    press(tab, "k", "n", "a", "a", "u", "Control+k", "n", "Enter", "a", "p", "n", "k", "Escape")
    assert (marks(tab), tab.inner_text("#marks output")) == ("kuauak", "2 to apply · 2 to keep · 2 unmarked")
    tab.reload()
    chosen = zip((0, 2, 4, 5), ("keep", "apply", "apply", "keep"), strict=True)
    decisions = [findings[at] | {"decision": decision} for at, decision in chosen]
    assert json.loads(saved(tab).read_text()) == {"schema_version": 1, "decisions": decisions}
    assert tab.inner_text("#marks .command") == "dsguard fix data data-fixed --decisions decisions.json"
    report = dsguard.fix(audit_page.with_name("data"), tmp_path / "fixed", decisions=saved(tab))
    before, after = set(b.expected_boxes()), set(b.boxes_of(dsguard.load(tmp_path / "fixed")))
    assert (report.changes, before - after, after - before) == (
        {"suspect-class": 1, "suspect-missing-box": 1},
        {("train", "img_003", "bicycle", 93, 63, 130, 96)},
        {("train", "img_003", "person", 93, 63, 130, 96), ("train", "img_005", "person", 70, 20, 78, 30)},
    )

    choose(tab, mark="unmarked")
    tab.locator("[data-mark=keep]:visible").first.click()
    assert (marks(tab), tab.locator(SHOWN).count()) == ("kkauak", 1)
    tab.type("[name=text]", "ak")
    assert marks(tab) == "kkauak"


def test_fix_makes_the_marked_repair_alone_and_its_page_carries_the_review_on(visit, tmp_path):
    faulty = [b.kitti_row("car", (5, 5, 5, 5)), b.kitti_row("car", (50, 40, 20, 60)), b.kitti_row("bus", (1, 1, 9, 9))]
    root = b.build("kitti", tmp_path / "data", b.line(b.KITTI, 2, "".join(faulty)))
    dsguard.check(root, classes=b.NAMES, html=tmp_path / "page.html")
    tab = visit(tmp_path / "page.html")
    unlisted = tab.locator("[data-rule=unlisted-class]")
    assert unlisted.locator("[data-mark]").all_text_contents() == ["Keep"]
    for rule, mark in [("empty-box", "apply"), ("inverted-box", "keep")]:
        tab.dispatch_event(f"[data-rule={rule}] [data-mark={mark}]", "click")
    dsguard.fix(root, tmp_path / "fixed", decisions=saved(tab), classes=b.NAMES, html=tmp_path / "fixed.html")
    assert (tmp_path / "fixed" / b.KITTI).read_text() == (root / b.KITTI).read_text().replace(faulty[0], "")

    press(visit(tmp_path / "fixed.html"), *"na")
    assert (marks(tab), tab.inner_text(".advice")) == ("u", "This finding cannot be marked apply.")
    press(tab, "k")
    decisions = saved(tab)
    assert [each["line"] for each in json.loads(decisions.read_text())["decisions"]] == [2, 3]
    report = dsguard.check(tmp_path / "fixed", classes=b.NAMES, decisions=decisions)
    assert (report.findings, report.summary.known) == ([], 2)


def missing_boxes(*boxes):
    found = [deciding.suspect("suspect-missing-box", "car", box) for box in boxes]
    return lambda inspection: inspection.with_found([each(inspection.data) for each in found])


def test_given_decisions_follow_their_objects_and_stale_ones_are_left_out(visit, audit_page, tmp_path):
    root, boxes = audit_page.with_name("data"), [(0, 100, 20, 20), (60, 70, 20, 25), (130, 0, 20, 20)]
    given = [each | {"decision": "apply"} for each in write_audit(root, tmp_path / "page.html", missing_boxes(*boxes))]
    decisions = deciding.saved(tmp_path, *given, given[0] | {"fingerprint": "gone"})
    # This audit ranks them otherwise, and does not find the last.
    write_audit(root, tmp_path / "page.html", missing_boxes(boxes[1], boxes[0]), decisions)
    tab = visit(tmp_path / "page.html")
    assert (marks(tab), "leaves out 1 decision that no longer" in tab.inner_text("#review")) == ("aa", True)
    press(tab, *"nk")
    dsguard.fix(root, tmp_path / "fixed", decisions=saved(tab))
    added = set(b.boxes_of(dsguard.load(tmp_path / "fixed"))) - set(b.expected_boxes())
    assert {each[3:5] for each in added} == {(0, 100), (130, 0)}


def test_marks_belong_to_one_dataset_and_one_suggestion(visit, audit_page, tmp_path):
    press(visit(audit_page), *"nkkkkkk")
    write_audit(audit_page.with_name("data"), tmp_path / "again.html", partial(suspected, name="car"))
    write_audit(b.build("coco", tmp_path / "data"), tmp_path / "twin.html")
    assert [marks(visit(tmp_path / name)) for name in ("again.html", "twin.html")] == ["kuuukk", "uuuuuu"]


def test_marks_work_and_the_page_says_so_when_storage_is_refused(visit, audit_page):
    tab = visit(audit_page)
    tab.evaluate("() => { Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError'); }; }")
    press(tab, *"nk")
    assert "does not let the page store its marks" in tab.inner_text("#marks")
    assert len(json.loads(saved(tab).read_text())["decisions"]) == 1
