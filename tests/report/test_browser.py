"""The reports in real Chromium: a made-up one, and every one that is shipped."""

import shutil
from pathlib import Path

import pytest
from synthetic_runs import learning, write_run

from lspibench.report import write_report

pytestmark = pytest.mark.browser

REPORTS = Path(__file__).parents[2] / "reports"
SHIPPED = sorted(path.relative_to(REPORTS).as_posix() for path in REPORTS.glob("**/*.html"))
# How many pixels of a picture are not white.
INK = """image => {
    const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
    pen.drawImage(image, 0, 0);
    const {data} = pen.getImageData(0, 0, image.naturalWidth, image.naturalHeight);
    return data.filter((value, index) => index % 4 == 0 && value < 200).length;
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "Install Chromium, so that `chromium` is on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(params=["made up", *SHIPPED])
def report(request, tmp_path):
    if request.param in SHIPPED:
        return REPORTS / request.param
    names = ["<script>console.error(1)</script>", "<img src=x>", "long" * 20]
    claims = [{"text": name, "metric": "steps", "about": 1} for name in names]
    write_run(tmp_path, learning(names, seeds=6), title=" ".join(names), claims=claims, missing=1)
    return write_report(tmp_path)[-1]


def test_a_report_is_drawn_offline_and_fits_a_phone(browser, report):
    page = browser.new_page(viewport={"width": 380, "height": 800}, offline=True)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.message))
    page.goto(report.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(table => table.open = true)")

    images = page.locator("img").all()
    assert len(images) == len(list(report.parent.glob("figures/*")))
    assert all(image.evaluate(INK) > 1000 for image in images)
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert errors == []
    page.close()
