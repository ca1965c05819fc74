import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import rc_context

from uqlib.report import Paper, Report, median_and_range, size
from uqlib.report.checks import Check
from uqlib.report.claims import above, at_most, below, holds, not_checkable, overall, same_direction, within
from uqlib.report.markdown import markdown_table
from uqlib.report.papers import Published

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data" / "papers", tmp_path / "data" / "papers")
    (tmp_path / "data" / "expected").mkdir()
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks" / "01_demo.py").write_text(
        '# %% [markdown]\n# # Demo\n# ## The errors\n# %% tags=["map"]\n'
    )
    monkeypatch.chdir(tmp_path / "notebooks")
    for variable in ("UQLIB_QUICK", "UQLIB_RECORD", "UQLIB_VALIDATE"):
        monkeypatch.delenv(variable, raising=False)
    with rc_context():
        yield


@pytest.mark.parametrize("place", ["Table I", "Table II"])
def test_published_errors_add_up_as_equation_19_says(place):
    table = Paper("flow-pce").table(place)
    assert np.allclose(np.hypot(table["mean error"], table["std error"]), table["NIRMSE"], rtol=5e-3, atol=0)


@pytest.mark.parametrize(("inputs", "degree"), [(6, 4), (12, 3), (18, 3)])
def test_published_sizes_match_their_closed_forms(inputs, degree):
    row = Paper("flow-pce").table("Table IV").loc[f"Copula, {inputs}"]
    assert (row["terms"], row["parameters"]) == (math.comb(inputs + degree, degree), math.comb(inputs, 2))


def test_a_published_number_keeps_its_place():
    paper = Paper("flow-pce")
    ratio = paper["Table III", "NSF", "NIRMSE"] / paper["Table II", "Flow", "NIRMSE"]
    assert (ratio.place, float(ratio)) == ("Table III, Table II", 0.021 / 0.0107)
    with pytest.raises(ValueError, match="Did you mean 'Flow'"):
        paper["Table II", "flow", "NIRMSE"]
    with pytest.raises(ValueError, match="several numbers"):
        paper["Table II", "Flow"]
    with pytest.raises(ValueError, match="names no number"):
        float(paper["Figure 4"])


@pytest.mark.parametrize(
    ("rule", "ours", "verdict"),
    [
        (within(factor=2), [1, 19, 500], "reproduced"),
        (within(factor=2), 4.9, "not reproduced"),
        (within(factor=2), 21, "not reproduced"),
        (within(percent=5), 9.6, "reproduced"),
        (within(percent=5), 10.6, "not reproduced"),
        (at_most(2), 0.01, "reproduced"),
        (at_most(2), 21, "not reproduced"),
        (same_direction(2), 6, "reproduced"),
        (same_direction(2), 1.5, "same trend"),
        (same_direction(20), 0.9, "not reproduced"),
        (above(3, trend=1), [0, 4, 5], "reproduced"),
        (above(3, trend=1), [0, 2, 50], "same trend"),
        (below(3), [0, 4, 5], "not reproduced"),
        (below(3, trend=5), 4, "same trend"),
        (holds("", lambda ours: ours.min() > 0), [1, 2], "reproduced"),
        (holds("", False, trend=True), "words", "same trend"),
        (not_checkable(""), "words", "not checkable"),
    ],
)
def test_verdicts(rule, ours, verdict):
    assert rule.judge(Published("paper", "Table I", 10), ours) == verdict


def test_median_and_range():
    assert median_and_range([3, 1, 20_000]) == "3 (1 to 20,000, n = 3)"
    assert median_and_range(0.012345) == "0.0123"
    with pytest.raises(ValueError, match="finite"):
        median_and_range([1, np.nan])


def test_table_cells_stay_in_their_column():
    assert markdown_table(["a"], [["|x| <b>"]]).splitlines()[-1] == r"| \|x\| \<b> |"


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("rtol", "atol", "factor", "low", "high"), [(0.1, 0, 1, 9, 11), (0, 3, 1, 7, 13), (0, 0, 2, 5, 20)]
)
def test_a_check_passes_just_inside_its_tolerance_and_fails_just_outside(sign, rtol, atol, factor, low, high):
    def passes(value):
        return Check(np.array([1, sign * value]), rtol, atol, factor).failure([1, sign * 10]) is None

    assert [passes(x) for x in (low - 0.01, low + 0.01, high - 0.01, high + 0.01)] == [
        False,
        True,
        True,
        False,
    ]


def finish(**results):
    report = Report("01_demo")
    for name, value in results.items():
        report.check(name, value, rtol=0.1)
    report.finish()


def test_checks_compare_with_what_was_recorded_at_the_same_size(monkeypatch):
    monkeypatch.setenv("UQLIB_RECORD", "1")
    finish(error=1.0)
    monkeypatch.setenv("UQLIB_RECORD", "0")
    finish(error=1.05)
    for results, message in [
        ({"error": 1.2}, "is 1.2, outside 0.9 to 1.1"),
        ({"error": [1, 1]}, "has shape"),
        ({"error": np.nan}, "must be finite"),
        ({}, "stored but was not checked"),
        ({"error": 1, "new": 1}, "'new' has no stored value"),
    ]:
        with pytest.raises(AssertionError, match=message):
            finish(**results)
    monkeypatch.setenv("UQLIB_QUICK", "1")
    with pytest.raises(AssertionError, match="no stored value"):
        finish(error=1.0)


def test_a_claim_must_link_to_a_real_heading():
    with pytest.raises(ValueError, match="Did you mean 'The errors'"):
        Report("01_demo").finding("A result", 1.0, section="The error")


def test_the_size_switch(monkeypatch):
    assert size(100, quick=5) == 100
    monkeypatch.setenv("UQLIB_QUICK", "1")
    assert size(100, quick=5) == 5
    monkeypatch.setenv("UQLIB_QUICK", "yes")
    with pytest.raises(ValueError, match="set it to 1 or 0"):
        size(100, quick=5)


def claim(report, ours, rule=None, **options):
    return report.claim(
        "Gain", Published("paper", "Table I"), ours, rule or above(1), section="The errors", **options
    )


@pytest.mark.parametrize("wins", range(11))
def test_it_takes_as_many_setups_to_refute_as_to_confirm(wins):
    expected = 3 * ["not reproduced"] + 5 * ["depends on the set-up"] + 3 * ["reproduced"]
    assert overall(wins * ["reproduced"] + (10 - wins) * ["not reproduced"]) == expected[wins]
    assert overall(wins * ["reproduced"] + (10 - wins) * ["same trend"]) == (
        "reproduced" if wins >= 8 else "same trend"
    )


def test_no_verdict_rests_on_one_seed():
    report = Report("01_demo")
    assert claim(report, 2.0) == claim(report, {"a": [2, 2, 2], "b": [2, 2]}) == "too few seeds"
    assert claim(report, "words", holds("", True)) == "too few seeds"
    assert claim(report, 2.0, exact=True) == claim(report, [0, 2, 2]) == "reproduced"
    assert claim(report, 2.0, not_checkable("")) == "not checkable"


def test_a_verdict_over_choices_says_where_the_claim_holds(monkeypatch):
    shown = []
    monkeypatch.setattr(
        "uqlib.report.notebook.display", lambda data, **_: shown.append(data["text/markdown"])
    )
    monkeypatch.setenv("UQLIB_RECORD", "1")
    index = pd.MultiIndex.from_product(
        [["raw", "relative"], [70, 140], range(3)], names=["angle", "runs", "seed"]
    )
    gains, report = pd.Series(np.repeat([0.5, 2, 3, 4], 3), index), Report("01_demo")
    assert claim(report, gains, over=["angle", "runs"]) == "depends on the set-up"
    report.finish()
    assert "✔ 3, ✘ 1. ✔ by angle: raw 1/2, relative 2/2. ✔ by runs: 70 1/2, 140 2/2." in shown[-1]
    claim(report, pd.Series(np.repeat([0.5, 0.5, 3, 4], 3), index), over=["angle", "runs"])
    report.finish()
    assert "✔ by angle: raw 0/2, relative 2/2." in shown[-1] and "by runs" not in shown[-1]
    claim(report, {"raw": [0, 0, 9], "relative": [2, 2, 0]}, over="angle")
    report.finish()
    assert "By angle: ✔ relative; ✘ raw." in shown[-1]
    with pytest.raises(ValueError, match="needs a function"):
        claim(report, gains, holds("", True), over="angle")
    with pytest.raises(ValueError, match="must be finite"):
        claim(report, gains.replace(4, np.nan), over="angle")


def test_a_changed_verdict_fails_validation_though_every_check_passes(monkeypatch, capsys):
    Path("claims").mkdir()
    Path("claims/01_demo.py").write_text("claim(report, gains)")

    def judge(gains):
        report = Report("01_demo")
        report.finish({"claim": claim, "report": report, "gains": gains})

    monkeypatch.setenv("UQLIB_RECORD", "1")
    judge([2, 2, 2])
    monkeypatch.setenv("UQLIB_RECORD", "0")
    judge([3, 0, 0])
    assert "Unlike the stored run" in capsys.readouterr().out
    monkeypatch.setenv("UQLIB_VALIDATE", "1")
    judge([3, 3, 0])
    with pytest.raises(AssertionError, match="was 'reproduced' and is 'not reproduced'"):
        judge([3, 0, 0])
    with pytest.raises(AssertionError, match="is 'absent'"):
        finish()


def test_only_a_close_vote_may_tip_within_a_notebooks_leeway(monkeypatch):
    shown = []
    monkeypatch.setattr(
        "uqlib.report.notebook.display", lambda data, **_: shown.append(data["text/markdown"])
    )

    def vote(passes, leeway):
        report = Report("01_demo", leeway)
        claim(report, {k: [2 * (k < passes)] * 3 for k in range(20)}, over="angle")
        report.finish()
        return shown[-1]

    monkeypatch.setenv("UQLIB_RECORD", "1")
    assert "close vote" not in vote(20, leeway=0.1)
    monkeypatch.setenv("UQLIB_RECORD", "0")
    monkeypatch.setenv("UQLIB_VALIDATE", "1")
    assert "A close vote: another processor may give “reproduced”." in vote(15, leeway=0.1)
    for passes, leeway in (15, 0.0), (13, 0.1):
        with pytest.raises(AssertionError, match="was 'reproduced' and is 'depends on the set-up'"):
            vote(passes, leeway)


def test_a_main_claim_needs_a_picture_that_exists():
    report = Report("01_demo")
    claim(report, [2, 2, 2], main="It wins.", picture="map")
    with pytest.raises(ValueError, match="both main= and picture="):
        claim(report, [2, 2, 2], main="It wins.")
    with pytest.raises(ValueError, match="Did you mean 'map'"):
        claim(report, [2, 2, 2], main="It wins.", picture="maps")
