"""The reports in real Chromium: a made-up one, and every one that is shipped."""

import csv
import shutil
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from synthetic_runs import learning, write_run

from lspibench.report import write_index, write_report

pytestmark = pytest.mark.browser

REPORTS = Path(__file__).parents[2] / "reports"
SHIPPED = sorted(path.relative_to(REPORTS).as_posix() for path in REPORTS.glob("**/*.html"))
PHONE = {"width": 380, "height": 800}
# Of the red in a picture's pixels: that of its corner, and how many are far from that.
PIXELS = """image => {
    const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
    pen.drawImage(image, 0, 0);
    const {data} = pen.getImageData(0, 0, image.naturalWidth, image.naturalHeight);
    const red = data.filter((value, index) => index % 4 == 0);
    return {paper: red[0], ink: red.filter(value => Math.abs(value - red[0]) > 55).length};
}"""
# For each table and figure: whether some of it is out of sight, and whether the page says so.
CUES = """[...document.querySelectorAll(".scroll")].map(box => [
    box.scrollWidth > box.clientWidth, getComputedStyle(box, "::before").display != "none"])"""
# The height on the screen, in pixels, of a figure's type of 9 points.
TYPE = "image => 12 * image.clientWidth / image.naturalWidth"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "Install Chromium, so that `chromium` is on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport=PHONE, offline=True)
    yield context.new_page()
    context.close()


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "a run"
    names = ["<script>console.error(1)</script>", "<img src=x> 'λ' #50%", "long" * 20]
    claims = [{"text": name, "metric": "steps", "about": 1} for name in names]
    write_run(run, learning(names, seeds=6), title=" ".join(names), claims=claims, missing=1)
    write_index(run.parent, [run])
    return write_report(run, latex=True)[-1]


@pytest.fixture(params=["made up", *SHIPPED])
def report(request, made_up):
    return REPORTS / request.param if request.param in SHIPPED else made_up


def test_a_report_works_offline_on_a_phone(page, report):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.message))
    page.goto(report.as_uri())
    first_result = page.locator(".statement .values, tbody td").first  # A claim's, or a rank's.
    assert first_result.bounding_box()["y"] < PHONE["height"] - 100
    page.evaluate("document.querySelectorAll('details').forEach(table => table.open = true)")

    images = page.locator("img")
    if report.name == "index.html":  # Its small figures are the reports' own files.
        figures = sorted(path.as_uri() for path in REPORTS.glob("*/figures/figure-1.svg"))
        assert images.evaluate_all("all => all.every(image => image.naturalWidth > 0)")
    else:
        figures = []
        assert images.count() == len(list(report.parent.glob("figures/*.svg")))
        assert all(image.evaluate(PIXELS)["ink"] > 500 for image in images.all())
        assert all(image.evaluate(TYPE) >= 10 for image in images.all())
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.wait_for_function(f"() => {CUES}.every(([cut, cue]) => cut == cue)", timeout=5000)
    assert {url for url in requests if not url.startswith("data:")} == {report.as_uri(), *figures}
    assert errors == []

    for link in page.evaluate(
        "[...document.querySelectorAll('a:not([download])')].map(a => a.href)"
    ):
        scheme, _, path, _, anchor = urlsplit(link)
        if scheme == "file":
            target = Path(url2pathname(path)).read_text()
            assert not anchor or f'id="{anchor}"' in target


def test_a_wide_table_says_that_it_scrolls(page, made_up):
    page.goto(made_up.as_uri())
    page.wait_for_function(f"() => {CUES}.some(([cut, cue]) => cut && cue)", timeout=5000)


def test_a_table_that_scrolls_keeps_its_first_column(page):
    page.goto((REPORTS / "benchmark/report.html").as_uri())
    box = page.locator(".scroll:has(table.numbers)").nth(1)
    first, second = (box.locator("tbody td").nth(index) for index in (0, 1))
    before = first.bounding_box()["x"], second.bounding_box()["x"]
    box.evaluate("box => box.scrollLeft = 100")
    after = first.bounding_box()["x"], second.bounding_box()["x"]
    assert after == pytest.approx((before[0], before[1] - 100), abs=1)


def test_the_contents_and_the_index_are_in_reach_from_the_end(page, made_up):
    page.goto(made_up.as_uri())
    page.locator("footer").scroll_into_view_if_needed()
    assert page.get_by_role("link", name="Contents").bounding_box()["y"] > 0
    page.get_by_role("link", name="Contents").click()
    assert page.locator("#contents").bounding_box()["y"] == pytest.approx(0, abs=1)
    page.get_by_role("link", name="All reports").click()
    page.locator("h3 a").click()
    assert page.url == made_up.as_uri()


def test_a_copied_table_keeps_its_cells(page, made_up):
    page.goto(made_up.as_uri())
    table = page.locator("table.numbers").first
    copied = table.evaluate("t => (getSelection().selectAllChildren(t), `${getSelection()}`)")
    header, *rows = (line.split("\t") for line in copied.strip().splitlines())
    assert header == ["Series", "Training episodes", "Balancing steps", "Error"]
    with (made_up.parent / "csv/table-1.csv").open() as file:
        for row, numbers in zip(rows, csv.DictReader(file), strict=True):
            value, low, high = (float(word.strip("[],")) for word in row[3].split()[:3])
            wanted = [float(numbers[f"Error{part}"]) for part in ("", " (low)", " (high)")]
            assert (row[0], len(row)) == (numbers["Series"], 4)
            assert [value, low, high] == pytest.approx(wanted, abs=0.01)


@pytest.mark.parametrize(
    "file",
    ["csv/table-1.csv", "latex/table-summary.tex", "csv/figure-1.csv", "figures/figure-1.svg"],
)
def test_the_page_alone_gives_each_file(page, made_up, tmp_path, file):
    page.goto(Path(shutil.copy(made_up, tmp_path)).as_uri())
    with page.expect_download() as download:
        page.locator(f'a[download="made-up-{Path(file).name}"]').click()
    assert download.value.path().read_bytes() == (made_up.parent / file).read_bytes()


@pytest.mark.parametrize(("scheme", "dark"), [("light", False), ("dark", True)])
def test_the_page_and_its_figures_follow_dark_mode(page, made_up, scheme, dark):
    page.emulate_media(color_scheme=scheme)
    page.goto(made_up.as_uri())
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    figure = page.locator("img").first.evaluate(PIXELS)
    assert (int(paper) < 128) == dark
    assert figure["paper"] == pytest.approx(int(paper), abs=3)
    assert figure["ink"] > 500
