"""The report in a real browser."""

from types import SimpleNamespace

import pytest

from boundfor.api.evaluating import evaluate
from boundfor.models.report import Cell, Folded, Table, html_report
from tests.models.fleets import later_trips, write_csv
from tests.stream.dashboard.browser import chromium, new_page

A4_PX = 718  # between margins of 1 cm
LAYOUTS = [("screen", 390), ("screen", 768), ("screen", 1280), ("print", A4_PX)]
# The words and figures in tables that leave their cell or the page, and the figures that are split over two lines.
CUT_OFF = r"""() => {
  const faults = [];
  const pageWidth = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > pageWidth) faults.push("the page scrolls sideways");
  for (const cell of document.querySelectorAll("td, th")) {
    const room = cell.closest("section").getBoundingClientRect();
    const right = Math.min(cell.getBoundingClientRect().right, room.right, pageWidth);
    const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      for (const word of texts.currentNode.data.matchAll(/\S+/g)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        const lines = [...range.getClientRects()];
        const isSplit = lines.length > 1 && /^[\d,.%()]+$/.test(word[0]);
        if (isSplit || lines.some((line) => line.right > right + 1)) faults.push(word[0]);
      }
    }
  }
  return faults;
}"""


def awkward_report():
    """Tables of 2 to 14 columns, with long names and large figures."""
    tables = []
    for count in range(1, 14):
        row = [Cell("W" * 90), *[Cell("1,409,240", "(1,398,111 to 1,420,999)")] * count]
        tables.append(Table("Wide", ["", *["Mean probability"] * count], [row]))
    tables.append(Table("Long", ["", ""], [[Cell("--trip-when"), Cell("status_" * 30)]]))
    return html_report([SimpleNamespace(title="Awkward", notes=[], sections=lambda: [Folded("All", tables)])])


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    evaluate(write_csv(folder / "trips.csv", later_trips(30)), report=folder / "report.html")
    return (folder / "report.html").read_text()


@pytest.fixture(scope="module")
def page():
    with chromium() as browser, new_page(browser) as page:
        yield page


def test_the_report_leads_with_a_summary_and_folds_the_rest(page, report):
    page.set_content(report)
    shown = page.inner_text("body")
    assert shown.index("guessing that") < shown.index("The trips that were cut") < shown.index("as a trip goes on")
    assert "Mean error, m" in report and "Mean error, m" not in shown


def test_no_table_is_cut_off_on_a_phone_a_tablet_a_laptop_or_paper(page, report):
    for html in (report, awkward_report()):
        page.set_content(html)
        page.add_style_tag(content='body { font-family: "DejaVu Sans", Verdana }')  # the widest of the usual fonts
        page.evaluate("document.querySelectorAll('details').forEach((fold) => { fold.open = true })")
        assert page.locator("table:visible").count() == html.count("<table") > 10
        for media, width in LAYOUTS:
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(CUT_OFF) == [], (media, width)
