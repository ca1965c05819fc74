"""What a limit sees of a run, what is left open by runs that are unsolved, and units."""

import numpy as np
import pytest
import xarray as xr

import uqlib as uq
from uqlib.study import FailedRunsWarning, Limit, Runs, analyse

TIME = np.linspace(0, 1, 11)
DATA = np.random.default_rng(0).random((1500, 2))
NAN = np.nan


def one_run(values, lowest=None):
    extremes = {"v": np.array([lowest], float)} if lowest else {}
    values = {"v": np.array([values], float)}
    time = TIME[: values["v"].shape[1]]
    return Runs(np.zeros((1, 1)), np.array(["ok"]), values, time, ["x"], "dataset", lowest=extremes)


def nadir(runs, **keywords):
    return -Limit(0, direction="below", **keywords).worst(runs)[0].item()


def test_a_limit_sees_between_output_times_but_not_before_its_window():
    runs = one_run([1, 1, 0.9, 0.95, 1], lowest=[1, 1, 0.4, 0.85, 0.95])
    assert (nadir(runs), nadir(runs, window=(0.2, None)), nadir(runs, window=(0.3, None))) == (
        0.4,
        0.85,
        0.95,
    )


def test_a_dead_device_crosses_no_limit():
    runs = one_run([1, 0.9, 0, 0], lowest=[1, 0.9, NAN, NAN])
    assert nadir(runs) == 0.9 and nadir(runs, window=(0.2, None)) == np.inf


@pytest.mark.parametrize("steps", range(1, 6))
def test_a_crossing_must_last(steps):
    values = np.random.default_rng(steps).random(11)
    held = min(values[k : k + steps + 1].max() for k in range(11 - steps))
    assert nadir(one_run(values), longer_than=0.1 * steps) == held


def test_a_limit_as_a_share_of_the_first_value():
    assert nadir(one_run([2, 1.5, 1.8]), relative=True) == 0.75
    with pytest.raises(ValueError, match="starts at 0"):
        nadir(one_run([0, 1.5, 1.8]), relative=True)


class Grid:
    """Its voltage dips between two output times; a high `north` fails, and a high `south` is unsolved."""

    input_names = ["north", "south"]

    def __init__(self, fails=2.0, unsolved=2.0, gain=1.0, unit="rad"):
        self.fails, self.unsolved, self.gain, self.unit = fails, unsolved, gain, unit

    def simulate(self, x):
        status = np.select(
            [x[:, 1] > self.unsolved, x[:, 0] > self.fails], ["unsolved", "lost synchronism"], "ok"
        )
        voltage = 1 - 0.05 * x[:, :1] * TIME
        values = np.array([voltage, self.gain * (x[:, :1] + TIME * x[:, 1:])])
        lowest = values.copy()
        lowest[0, :, 5] -= 0.5 * x[:, 0]
        units = {"voltage": "pu", "angle": self.unit}
        outputs = {
            name: (("sample", "time"), v, {"units": units[name]})
            for name, v in zip(units, values, strict=True)
        }
        extremes = {"lowest": lowest, "highest": values}
        coordinates = {name: (("output_name", "sample", "time"), v) for name, v in extremes.items()}
        coordinates |= {"time": TIME, "output_name": list(units)}
        return xr.Dataset(outputs | {"status": ("sample", status)}, coordinates)


def test_a_risk_counts_dips_between_output_times_and_still_does_when_stored(tmp_path):
    result = uq.propagate(Grid(), DATA, budget=20)
    result.save(tmp_path / "result")
    for each in (result, uq.load_result(tmp_path / "result")):
        risk = each.exceedance(0.7, output="voltage", direction="below", runs=0)
        assert risk == pytest.approx((0.525 * DATA[:, 0] > 0.3).mean())


def test_a_refined_result_keeps_its_runs_and_its_model():
    result, limits = uq.propagate(Grid(), DATA, budget=20), [Limit(1.5, "angle")]
    refined = result.refine(limits, runs=10)
    again = refined.refine([Limit(1.8, "angle")], runs=10)
    assert len(result.runs) == 20 < len(refined.runs) < len(again.runs)
    assert {*map(tuple, result.runs.samples)} < {*map(tuple, refined.runs.samples)}
    assert refined.any_exceedance(limits, runs=0) == result.any_exceedance(limits, runs=10)


@pytest.mark.parametrize("budget", [100, len(DATA)])
def test_unsolved_runs_are_not_failures_but_widen_the_interval(budget):
    with pytest.warns(FailedRunsWarning, match="solver gave up"):
        result = uq.propagate(Grid(fails=0.9, unsolved=0.7), DATA, budget=budget)
    unsolved = DATA[:, 1] > 0.7
    fails = (DATA[:, 0] > 0.9) & ~unsolved
    assert result.unsolved == pytest.approx(unsolved.mean(), abs=0.03) and "unsolved" in str(result)
    assert result.failure_causes == pytest.approx({"lost synchronism": fails.mean()}, abs=0.02)
    risk = result.exceedance(5, output="angle", count_failed=True, runs=0)
    assert risk == pytest.approx(fails.mean(), abs=0.02) and risk.interval()[1] > (fails | unsolved).mean()
    low, high = result.exceedance(1.0, output="angle", runs=0).interval()
    assert low < (DATA.sum(1) > 1)[DATA[:, 0] < 0.9].mean() < high


def test_where_every_row_is_run_nothing_is_predicted():
    result, angle = analyse(DATA, DATA, Grid().simulate(DATA)), DATA[:, :1] + TIME * DATA[:, 1:]
    np.testing.assert_allclose(result.std["angle"], angle.std(0))
    risk = result.exceedance(1.5, output="angle")
    assert result.error == 0 and risk.interval(source="surrogate") == ((angle.max(1) > 1.5).mean(),) * 2
    assert result.shapley()["voltage"].values == pytest.approx([1, 0], abs=0.01)


def test_a_result_in_degrees_runs_a_model_in_radians_in_degrees(tmp_path):
    result = uq.propagate(Grid(gain=180 / np.pi, unit="deg"), DATA, budget=20)
    assert result.mean["angle"].attrs["units"] == "deg" and result.units == {"voltage": "pu", "angle": "deg"}
    result.save(tmp_path / "stated")
    # As in a file of version 1, which has no units:
    unstated = Grid(gain=180 / np.pi, unit="")
    uq.propagate(unstated, DATA, budget=20).save(tmp_path / "unstated")
    median = np.degrees(np.median(DATA.sum(1)))
    for each in (result, *(uq.load_result(tmp_path / name, Grid()) for name in ("stated", "unstated"))):
        risk = each.exceedance(median, output="angle", runs=20)
        assert risk == pytest.approx(0.5, abs=1e-3) and risk.runs > 0 and each.units["angle"] == "deg"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Grid(gain=1.1), "'angle' is .* away from stored run 0"),
        (Grid(fails=-1), "ends it as 'lost synchronism'"),
        (Grid(unit="Hz"), "in Hz, which cannot be turned into rad"),
        (lambda x: x, "the model gives"),
    ],
)
def test_another_model_than_the_results_is_refused(tmp_path, model, message):
    uq.propagate(Grid(), DATA, budget=10).save(tmp_path / "result")
    with pytest.raises(ValueError, match=message):
        uq.load_result(tmp_path / "result", model)


def test_the_interval_of_a_share_rises_with_the_count_of_crossings():
    level = np.sin(np.arange(2000) / 40)  # persistent, so that an unseen event might come in spells
    noise = np.random.default_rng(0).random(2000)
    data = np.column_stack([level, noise])
    result = analyse(data, data, noise)
    ordered = np.concatenate([[2], np.sort(noise)[::-1], [-1]])
    ends = np.array([result.exceedance(ordered[k]).interval() for k in (0, 2, 3, 1999, 2000, 2001)])
    assert (np.diff(ends, axis=0) >= -1e-12).all()
