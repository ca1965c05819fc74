"""The report of awkward studies: what its first screen says, and how a real browser shows and prints it."""

import base64
import io
import os
import re
import shutil
import unicodedata
import warnings
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

import uqlib as uq
from uqlib.propagation.population import Population
from uqlib.study import display, figures, selection
from uqlib.study.example import ASSETS
from uqlib.study.headline import headline, percent
from uqlib.study.page import write_report
from uqlib.study.tabulate import _ranking

LONG = "Loss of the hydro plant while the northern double circuit is out for maintenance, in a dry winter"
UNBROKEN = "NORTHFIELD_400_SOUTHGATE_400_CIRCUIT_2_STUCK_BREAKER_BACKUP_ZONE_3"
MARKUP = r"=cmd|<script>alert(1)</script> $\oops$"
SOLAR, DEMAND = "太陽光発電 जलविद्युत", "الطلب $x$"
ANGLE = "Угол ⚡😀 华东电网第二号发电机组相对于第一号发电机组的转子功角差值"
STUDY = f"""
title = "{UNBROKEN}"
grid.case = "ieee14/ieee14_solar.xlsx"
grid.changes = [{{ model = "TGOV1", parameter = "VMIN", device = "TGOV1_1", value = 0.7 }}]
data.file = "data.csv"
inputs."{SOLAR}" = {{ column = "solar", unit = "MW", generator = 5 }}
inputs."{DEMAND}" = {{ column = "error", unit = "MW", load = "PQ_2", kind = "error" }}
outputs."{ANGLE}" = {{ type = "angle", machine = "GENROU_2", reference = "GENROU_1" }}
limits = [{{ output = "{ANGLE}", below = -48 }}]
run = {{ duration = 1.5, step = 0.05, workers = 1, store = false }}

[[contingencies]]
name = "{LONG}"
events = [{{ type = "generator trip", machine = "GENROU_3", time = 0.1 }}]

[[contingencies]]
name = '{MARKUP}'
events = [{{ type = "bus fault", bus = 1, start = 0.1, clear = 0.9, reactance = 0.02 }}]

[[contingencies]]
name = "{UNBROKEN}"
events = [{{ type = "line trip", line = "Line_2", time = 0.1 }}]
"""
COPIES = 100  # of each contingency
PHONE = {"width": 390, "height": 844}
PRINTED_WIDTH = {"A4": 680, "Letter": 702}  # pixels between margins of 15 mm
DECIDING = ["contingency", "risk", "95% interval", "criterion", "probability", "time", "cause", "rule"]


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    data = pd.read_csv(ASSETS / "example.csv", skiprows=1, nrows=120)
    data.assign(error=data["Demand [MW]"] - data["Demand forecast [MW]"]).to_csv(
        folder / "data.csv", index=False
    )
    (folder / "study.toml").write_text(STUDY, "utf-8")
    found = uq.run_study(folder / "study.toml", report=False, progress=False)
    risks = found["ranking"].set_index("contingency")["risk"]
    assert risks[MARKUP] == 1 and 0 < risks[UNBROKEN] < 1 and 0 < risks[LONG] < 1
    assert len(found["cannot_start"]) and len(found["failed_runs"])
    return replace(found, results={})


def changed(findings, **tables):
    return replace(findings, tables=findings.tables | tables)


@pytest.fixture(scope="module")
def report(findings):
    """Of 300 contingencies. Simulating them would take a minute, so each of the three is repeated."""
    tables = {}
    for name in ("ranking", "insecure", "limits", "rules", "failures", "statistics"):
        table = findings[name].loc[findings[name].index.repeat(COPIES)]
        numbers = np.tile(["", *(f" {n}" for n in range(1, COPIES))], len(findings[name]))
        tables[name] = table.assign(contingency=table["contingency"] + numbers).reset_index(drop=True)
    tables["ranking"]["settled"] = False
    many = changed(findings, **tables)
    many.save()
    with warnings.catch_warnings(), matplotlib.rc_context({"text.usetex": True}):
        warnings.simplefilter("error", UserWarning)
        write_report(many)
        assert matplotlib.rcParams["text.usetex"]  # the caller's settings are neither used nor lost
    return many.report


@pytest.fixture(scope="module")
def html(report):
    return BeautifulSoup(report.read_text("utf-8"), "html.parser")


def text_of(markup):
    return BeautifulSoup(markup, "html.parser").get_text()


def shown_by(function, findings):
    with display.collecting() as pieces:
        function(findings)
    return "".join(pieces)


def labels_in(image):
    svg = ElementTree.fromstring(base64.b64decode(image["src"].partition(",")[2]))
    return "".join(label.text for label in svg.findall(".//{*}text"))


def squeezed(text):
    return "".join(unicodedata.normalize("NFKC", text).split())


def test_names_in_any_script_stay_text_in_tables_and_figures(report, html):
    assert not html.select("script") and MARKUP in html.get_text()
    labels = squeezed("".join(map(labels_in, html.select("img"))))
    for label in (f"{SOLAR} [MW]", f"{DEMAND} forecast error [MW]", f"{ANGLE} [deg]"):
        assert squeezed(label) in labels
    assert f"{DEMAND} forecast error" in html.select_one(".shares").get_text()
    for file in (report, report.with_suffix(".ipynb")):
        text = re.sub(r"base64,[\w+/=]+", "", file.read_text("utf-8"))
        assert not re.search(f"Warning|site-packages|{re.escape(report.parents[1].name)}/", text)


def test_each_section_is_listed_each_table_has_its_file_and_each_image_its_text(html):
    assert [html.select_one(link["href"]) for link in html.select("nav a")] == html.select("h2")
    for table in html.select(".table"):
        assert table.find_next_sibling("p").select("a[download]") and len(table.select("tbody tr")) <= 15
    assert len(html.select("img")) > 8 and all(len(image["alt"]) > 20 for image in html.select("img"))


def test_the_reports_notebook_runs_by_itself(report, monkeypatch):
    notebook = nbformat.read(report.with_suffix(".ipynb"), as_version=4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    first = next(number for number, cell in enumerate(cells) if cell.outputs)
    monkeypatch.chdir(report.parent)
    with display.collecting() as pieces:
        exec("\n".join(cell.source for cell in cells[: first + 1]), {})
    assert pieces == [cells[first].outputs[0].data["text/html"]]


def test_contingencies_that_are_always_insecure_do_not_hide_the_others(findings):
    second = findings["ranking"].iloc[1]
    answer = text_of(headline(findings))
    assert answer.startswith(
        f"{MARKUP} is insecure at every operating point. Of the others, {second['contingency']}"
    )
    assert percent(second["risk"]) in answer and f"{ANGLE} below -48 deg" in answer
    assert f"{len(findings['cannot_start'])} of the rows cannot start" in answer
    hours = selection.worst_hours(findings)
    assert MARKUP not in set(hours["contingency"]) and hours["row"].is_unique
    assert hours["contingencies"].iloc[0] == 2 and hours["contingencies"].is_monotonic_decreasing
    assert hours.query("contingencies == 2")["value"].is_monotonic_increasing  # the deepest nadir first


def test_rows_that_cannot_start_are_shown_once_for_each_account(findings):
    faults = selection.start_faults(findings)
    assert faults["account"].is_unique and faults["account"].str.startswith("TGOV1").all()
    assert faults["rows like it"].sum() == len(findings["cannot_start"]) > 10 * len(faults)


@pytest.mark.parametrize(
    ("risk", "answer"),
    [
        (0.0, "No operating point was found insecure under any contingency"),
        (1.0, "3 contingencies are insecure at every operating point"),
        (np.nan, "No operating point can start"),
    ],
)
def test_a_study_with_nothing_to_rank_says_so(findings, risk, answer):
    insecure = findings["insecure"] if risk == 1 else findings["insecure"][:0]
    uniform = changed(findings, ranking=findings["ranking"].assign(risk=risk), insecure=insecure)
    assert text_of(headline(uniform)).startswith(answer) and "Settled" not in headline(uniform)
    assert "ranking.csv" in shown_by(display.show_ranking, uniform)
    assert ("<img" in shown_by(figures.plot_calendar, uniform)) == (risk == 1)


def test_the_first_screen_says_how_far_the_ranking_is_settled(findings):
    ranking = findings["ranking"].assign(risk=[0.5, 0.3, 0.1])
    for settled, words in [
        ([False, True, True], "Not settled"),
        ([True, False, False], "Settled for the first place only"),
        ([True, True, True], "Settled for every contingency"),
    ]:
        assert words in text_of(headline(changed(findings, ranking=ranking.assign(settled=settled))))


def test_a_share_is_never_rounded_to_all_or_none():
    assert [*map(percent, (0, 2e-5, 0.9999, 1))] == ["0%", "0.002%", ">99.9%", "100%"]


@pytest.mark.parametrize(
    ("risks", "unsolved", "settled"),
    [
        ([0.6, 0.3, 0.1], 0, [True, True, True]),
        ([0.6, 0.3, 0.3], 0, [True, False, False]),  # the last is no surer than the one it ties with
        ([0.6, 0.3, 0.1], 0.7, [False, False, False]),  # the last may yet be the first
    ],
)
def test_a_place_is_settled_only_by_a_lead_over_all_below_it(risks, unsolved, settled):
    draws, outcomes = np.random.default_rng(0).permutation(1000) / 1000, {}
    for name, risk, open_share in zip("abc", risks, [0, 0, unsolved], strict=True):
        row = {"risk": risk, "risk low": risk - 0.2, "risk high": risk + 0.2 + open_share}
        table = pd.DataFrame([row | {"unsolved": open_share, "undecided": 0}])
        outcomes[name] = SimpleNamespace(tables={"ranking": table}, event=draws < risk, surrogate_error=0)
    contingencies = [SimpleNamespace(name=name, rate=None) for name in outcomes]
    study = SimpleNamespace(contingencies=contingencies, population=Population(draws[:, None], 1000, True, 0))
    assert _ranking(study, outcomes)["settled"].tolist() == settled


@pytest.fixture(scope="module")
def browser():
    names = ["chromium", "chromium-browser", "google-chrome"]
    path = os.environ.get("UQLIB_BROWSER") or next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip(
            "the report's layout needs Chromium or Chrome: put it on PATH, or name it in UQLIB_BROWSER"
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def page(browser, report):
    page = browser.new_page(offline=True)
    page.goto(report.as_uri())
    return page


# What is hidden, or has text that passes the window's edge or its own box's.
OUT_OF_VIEW = """elements => elements.filter(element => {
    const box = element.getBoundingClientRect();
    const isClipped = element.scrollWidth > element.clientWidth + 1
        || element.scrollHeight > element.clientHeight + 4;
    return !element.checkVisibility() || isClipped || box.left < 0 || box.right > innerWidth + 1;
}).map(element => element.textContent || element.alt)"""
CELLS_UNDER = """(heads, names) => heads.filter(head => names.includes(head.textContent)).flatMap(head =>
    [...head.closest("table").tBodies[0].rows].map(row => row.cells[head.cellIndex])
).filter(cell => cell.textContent)"""
# The height on the screen of a figure's text, which is 12 pixels at the figure's own size.
SMALLEST_TEXT = "images => Math.min(...images.map(image => 12 * image.width / image.naturalWidth))"


def check_phone(page):
    page.emulate_media(media="screen")
    page.set_viewport_size(PHONE)
    page.wait_for_function(
        "() => [...document.querySelectorAll('picture img')].every(i => i.naturalWidth < 400)"
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], "scrolls sideways"
    cells = f"(heads, names) => ({OUT_OF_VIEW})(({CELLS_UNDER})(heads, names))"
    assert (
        page.locator("th").evaluate_all(f"(heads, names) => ({CELLS_UNDER})(heads, names).length", DECIDING)
        > 150
    )
    assert not page.locator("th").evaluate_all(cells, DECIDING), "a deciding column is out of view"
    assert page.locator("img").evaluate_all(SMALLEST_TEXT) >= 10, "a figure is illegible"
    box = page.locator(".headline").bounding_box()
    assert box["y"] + box["height"] <= PHONE["height"], "the answer passes the first screen"


def check_print(page, paper):
    # A browser shrinks a page that is too wide for the paper, which its PDF would not show.
    page.emulate_media(media="print")
    page.set_viewport_size({"width": PRINTED_WIDTH[paper], "height": 1000})
    assert not page.locator("td, th, pre, img, dd, h1").evaluate_all(OUT_OF_VIEW), "clipped on paper"


def check_pdf(page, html, paper):
    printed = squeezed(
        "".join(each.extract_text() for each in PdfReader(io.BytesIO(page.pdf(format=paper))).pages)
    )
    cells = [squeezed(cell.get_text()) for cell in html.select("td, h2")]
    lines = [squeezed(line) for line in STUDY.splitlines()]
    # Other scripts come back from a PDF only if the machine has their fonts, and then in the order drawn.
    wanted = pd.Series([text for text in cells + lines if text and text.isascii()]).value_counts()
    assert not [text for text, count in wanted.items() if printed.count(text) < count], "missing from the PDF"


def test_a_phone_shows_the_answer_and_the_deciding_columns(page):
    check_phone(page)


@pytest.mark.parametrize("paper", PRINTED_WIDTH)
def test_it_prints_whole(page, html, paper):
    check_print(page, paper)
    check_pdf(page, html, paper)


def test_no_label_leaves_its_figure(browser, html):
    page = browser.new_page(offline=True)
    drawings = [base64.b64decode(image["src"].partition(",")[2]).decode() for image in html.select("img")]
    page.set_content("".join(drawing[drawing.index("<svg") :] for drawing in drawings))
    outside = """labels => labels.filter(label => {
        const box = label.getBoundingClientRect(), frame = label.closest("svg").getBoundingClientRect();
        return box.left < frame.left || box.right > frame.right
            || box.top < frame.top || box.bottom > frame.bottom;
    }).map(label => label.textContent)"""
    assert page.locator("text").count() > 100 and not page.locator("text").evaluate_all(outside)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("h1 { overflow-wrap: normal }", "scrolls sideways"),
        (".table tr { width: max-content }", "a deciding column is out of view"),
        (".panels { grid-template-columns: 1fr 1fr 1fr }", "a figure is illegible"),
        (".headline { margin-top: 30rem }", "the answer passes the first screen"),
        ("@media print { td.long { white-space: nowrap } }", "clipped on paper"),
        ("@media print { pre { display: none } }", "clipped on paper"),
        ("@media print { body { height: 100vh; overflow: hidden; contain: paint } }", "missing from the PDF"),
    ],
)
def test_a_broken_stylesheet_fails_these_checks(page, html, fault, message, request):
    style = page.add_style_tag(content=fault)
    request.addfinalizer(lambda: style.evaluate("style => style.remove()"))
    with pytest.raises(AssertionError, match=message):
        if "print" in fault:
            check_print(page, "A4")
            check_pdf(page, html, "A4")
        else:
            check_phone(page)
