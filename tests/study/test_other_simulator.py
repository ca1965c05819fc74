"""A design goes out and runs come back, from a stand-in simulator whose answers are known in closed form."""

import base64
import shutil

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import uqlib as uq
from uqlib.__main__ import main
from uqlib.study.assembly import Study
from uqlib.study.exchange import export_design, read_runs
from uqlib.study.findings import Findings

MARKUP = r"=<script>alert(1)</script> $\oops$ {{7*7}}"
STUDY = f"""
title = '{MARKUP}'
data = {{ file = "data.csv" }}
inputs = {{ north = {{ unit = "MW" }}, "@south <i>" = {{ unit = "MW", column = "south" }} }}
outputs.'<b>angle' = {{ type = "angle", machine = 2, reference = 1 }}
outputs.frequency = {{ type = "frequency" }}
channels.'<b>angle' = {{ column = "ANGL 2", minus = "ANGL 1" }}
channels.frequency = {{ column = "SPD 2", scale = 50, offset = 50 }}
limits = [{{ output = "frequency", below = 49.6 }}]
contingencies = [{{ name = "mild" }}, {{ name = '{MARKUP}' }}]
run = {{ budget = 24, duration = 2, step = 0.1 }}
"""
DATA = pd.DataFrame(np.random.default_rng(0).uniform(0, 100, (400, 2)).round(1), columns=["north", "south"])
SEVERITY = {"mild": 0.45, MARKUP: 0.8}
TIME = np.sort(np.r_[-0.01, np.linspace(0, 2, 41), 1.0])  # PSS/E starts early and repeats an event's time


def trace(north, south, severity, time=TIME):
    drift, speed = 300 * time, -severity * north / 100 * time / 2 / 50
    return pd.DataFrame(
        {"Time(s)": time, "ANGL 1": drift, "ANGL 2": drift + south * time / 2, "SPD 2": speed}
    )


@pytest.fixture(scope="module")
def exchanged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("another simulator")
    DATA.to_csv(folder / "data.csv", index=False)
    (folder / "study.toml").write_text(STUDY)
    assert main(["design", str(folder / "study.toml"), str(folder / "runs")]) == 0
    for n, (file, name, _, north, south) in enumerate(pd.read_csv(folder / "runs/design.csv").to_numpy()):
        table = trace(north, south, SEVERITY[name.removeprefix("'")])
        text = table.to_csv(index=False, sep=";", decimal=",") if n % 2 else table.to_csv(index=False)
        (folder / "runs" / f"{file}.csv").write_text(text)
    return folder


@pytest.fixture(scope="module")
def findings(exchanged):
    return uq.run_study(exchanged / "study.toml", runs=exchanged / "runs", progress=False)


@pytest.fixture
def runs(exchanged, tmp_path):
    return shutil.copytree(exchanged / "runs", tmp_path / "runs")


def test_returned_runs_give_the_known_statistics_and_ranking(findings):
    ranking = findings["ranking"]
    assert ranking["contingency"].tolist() == [MARKUP, "mild"]
    exact = [(SEVERITY[name] * DATA["north"] / 100 > 0.4).mean() for name in ranking["contingency"]]
    np.testing.assert_allclose(ranking["risk"], exact, atol=0.005)
    angle = findings["statistics"].query("contingency == 'mild' and output == '<b>angle'")
    np.testing.assert_allclose(angle["mean"], DATA["south"].mean() * angle["time"] / 2, rtol=1e-3, atol=1e-9)
    shares = findings["attribution"].query("input == 'north'").groupby("output")["share"].mean()
    assert shares["frequency"] > 0.9 and shares["<b>angle"] < 0.1


def test_the_page_is_self_contained_and_users_text_stays_text(findings):
    page = BeautifulSoup(findings.report.read_text("utf-8"), "html.parser")
    assert page.h1.text == page.title.text == page.select_one(".headline strong").text == MARKUP
    assert not page.select("script, link, iframe, b, i, .output_stderr")
    sources = [tag.get("src") or tag["href"] for tag in page.select("[src], [href]")]
    assert all(source.startswith("data:") or page.select(source) for source in sources)
    assert str(findings.folder.parent) not in str(page)

    csv = (findings.folder / "tables/ranking.csv").read_bytes()
    assert base64.b64decode(page.select_one("[download='ranking.csv']")["href"].split(",")[1]) == csv
    assert f"1,'{MARKUP},".encode() in csv
    assert (findings.folder / "tables/points.csv").read_text("utf-8-sig").startswith("north [MW],'@south")


def test_saved_findings_and_results_load_again(findings, tmp_path):
    pd.testing.assert_frame_equal(Findings.load(findings.folder)["statistics"], findings["statistics"])
    assert uq.load_result(findings.folder / "results/1-mild.npz").mean.equals(findings.results["mild"].mean)
    (tmp_path / "findings.json").write_text('{"version": 2}')
    with pytest.raises(ValueError, match="update uqlib"):
        Findings.load(tmp_path)


def test_failed_runs_are_kept_with_their_cause(exchanged, runs):
    design = pd.read_csv(runs / "design.csv", dtype={"status": str})
    design.loc[[0, 3], "status"] = ["Diverged", "OK"]
    design.drop(index=2).to_csv(runs / "design.csv", index=False, sep=";", decimal=",")
    slipping = trace(0, 400, 0)
    slipping["ANGL 2"] = (slipping["ANGL 2"] + 180) % 360 - 180
    slipping.to_csv(runs / "1-mild_0002.csv", index=False)
    returned = read_runs(Study(exchanged / "study.toml", simulated=False), runs)["mild"]
    assert returned.status.tolist() == ["diverged", "lost synchronism"] + ["ok"] * 21
    np.testing.assert_allclose(returned.values["<b>angle"][2:, -1], returned.samples[2:, 1])


def test_a_brief_dip_is_seen_and_a_wide_swing_that_returns_is_stable(exchanged, runs):
    run = trace(0, 0, 0)
    run.loc[np.isclose(TIME, 0.55), "SPD 2"] = -0.02
    run["ANGL 2"] += 200 * np.sin(TIME * np.pi / 2)
    run.to_csv(runs / "1-mild_0001.csv", index=False)
    returned = read_runs(Study(exchanged / "study.toml", simulated=False), runs)["mild"]
    assert returned.status[0] == "ok" and returned.values["frequency"][0].min() == pytest.approx(50)
    assert returned.lowest["frequency"][0].min() == pytest.approx(49)


def test_angles_that_wrap_are_read_as_the_same_run(exchanged, runs):
    wrapped = trace(10, 40, 1)
    wrapped[["ANGL 1", "ANGL 2"]] = (wrapped[["ANGL 1", "ANGL 2"]] + 180) % 360 - 180
    wrapped.to_csv(runs / "1-mild_0001.csv", index=False)
    returned = read_runs(Study(exchanged / "study.toml", simulated=False), runs)["mild"]
    np.testing.assert_allclose(returned.values["<b>angle"][0], 20 * returned.time, atol=1e-9)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (None, "must hold one file 1-mild_0005.csv"),
        (trace(1, 1, 1)[:30], "runs only from -0.01 to 1.35"),
        (trace(1, 1, 1)[::-1], "go backwards"),
        (trace(1, 1, 1).drop(columns="SPD 2"), "no column 'SPD 2'"),
        (trace(1, 1, 1).rename(columns={"Time(s)": "Time (ms)"}), "time in ms, not s"),
    ],
)
def test_a_missing_or_partial_run_is_never_passed_over(exchanged, runs, table, message):
    (runs / "1-mild_0005.csv").unlink()
    if table is not None:
        table.to_csv(runs / "1-mild_0005.csv", index=False)
    with pytest.raises(ValueError, match=message):
        read_runs(Study(exchanged / "study.toml", simulated=False), runs)


def test_a_design_is_never_overwritten(exchanged):
    with pytest.raises(FileExistsError):
        export_design(exchanged / "study.toml", exchanged / "runs")


def test_a_psse_design_names_devices_by_bus_and_id_and_may_have_external_outputs(tmp_path):
    pd.DataFrame({"wind": np.linspace(20, 40, 30)}).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.toml").write_text("""
        grid = { case = "kundur/kundur.raw", dynamics = "kundur/kundur_gencls.dyr" }
        data = { file = "data.csv" }
        inputs.wind = { unit = "MW", generator = 2, kind = "error" }
        outputs.flow = { type = "external", unit = "MW" }
        contingencies = [{ name = "none", events = [] }]
        run.budget = 5
    """)
    design = uq.read_table(export_design(tmp_path / "study.toml", tmp_path / "runs"))
    np.testing.assert_allclose(design["generator 2 1 p0 [MW]"], 700 + design["wind error [MW]"])


def test_a_renamed_contingency_leaves_no_stale_result(findings, exchanged, tmp_path):
    folder = shutil.copytree(exchanged, tmp_path / "study")
    (folder / "study.toml").write_text(STUDY.replace('"mild"', '"gentle"'))
    design = folder / "runs/design.csv"
    design.write_text(design.read_text("utf-8").replace("mild", "gentle"), "utf-8")
    for path in folder.glob("runs/*mild*"):
        path.rename(path.with_name(path.name.replace("mild", "gentle")))
    results = folder / "study-results/results"
    shutil.copy(results / "1-mild.npz", results / "kept by hand.npz")
    uq.run_study(folder / "study.toml", runs=folder / "runs", progress=False, report=False)
    assert sorted(path.stem[:8] for path in results.iterdir()) == ["1-gentle", "2-script", "kept by "]
