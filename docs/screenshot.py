"""Make docs/report.png from sample_data/. It needs playwright, and Chromium on the PATH."""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import dsguard

DOCS = Path(__file__).parent
WIDTH = 1200
RULES_SHOWN = 2


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        page = Path(folder, "report.html")
        dsguard.check(DOCS.parent / "sample_data/broken/voc", html=page, config=False)
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        tab = browser.new_page(viewport={"width": WIDTH, "height": 2 * WIDTH})
        tab.goto(page.as_uri())
        last = tab.locator(".group").nth(RULES_SHOWN - 1).bounding_box()
        shot = tab.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"]})
    Image.open(io.BytesIO(shot)).save(DOCS / "report.png", optimize=True)


if __name__ == "__main__":
    main()
