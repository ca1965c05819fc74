import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

import uqlib as uq
from uqlib.chaos import Basis, fit_expansion, latent_design, nirmse
from uqlib.inputs import fit_paper_flow
from uqlib.study import FailedRunsWarning, Limit, analyse, design

TIME = np.linspace(0, 5, 21)
DATA = np.random.default_rng(0).multivariate_normal([0.5, 0.5], [[0.02, 0.01], [0.01, 0.02]], 4000)
quiet = pytest.mark.filterwarnings("ignore::uqlib.study.FailedRunsWarning")


def swing(x):
    return 1 + x[:, :1] * np.exp(-0.3 * TIME) * np.sin((2 + x[:, 1:]) * TIME)


def total(x):
    return x.sum(axis=1)


def fragile(x):
    return np.where(x[:, 0] + x[:, 1] ** 2 > 1.1, np.nan, total(x))


class Grid:
    """A model that answers like a GridModel, and remembers what it was asked."""

    input_names = ["north", "south"]

    def __init__(self):
        self.asked = []

    def simulate(self, samples, limit=np.inf):
        self.asked += samples.tolist()
        status = np.select(
            [samples[:, 0] > limit, samples[:, 1] < 1 - limit], ["diverged", "no power flow"], "ok"
        )
        angle = np.where(status[:, None] == "ok", swing(samples), np.nan)
        outputs = {"angle": (("sample", "time"), angle), "dip": (("sample", "time"), -angle * samples[:, 1:])}
        return xr.Dataset(outputs | {"status": ("sample", status)}, {"time": TIME})


def error(result, values):
    return nirmse(result.mean, result.std, values.mean(0), values.std(0)).total


@pytest.fixture(scope="module")
def result():
    return uq.propagate(swing, DATA, budget=50)


def test_statistics_match_running_every_row(result):
    values = swing(DATA)
    assert len(result.runs) == 50 and error(result, values) < min(1e-4, result.error)
    np.testing.assert_allclose(
        result.quantile([0.01, 0.7]), np.quantile(values, [0.01, 0.7], axis=0), atol=1e-4
    )
    np.testing.assert_allclose(result.predict(DATA[:9]), values[:9], atol=1e-3)
    assert result.mean[0] == 1 and result.std[0] == 0 and not result.conditional


def test_shapley_is_masked_where_nothing_varies(result):
    shares, (low, high) = result.shapley(over_time=True), result.shapley_interval()
    assert np.isnan(shares[:, 0]).all()
    np.testing.assert_allclose(shares[:, 1:].sum(0), 1)
    assert (low < result.shapley()).all() and (result.shapley() < high).all() and (high - low).max() < 0.1


def test_shapley_interval_covers_the_closed_form_of_two_correlated_inputs():
    covered = []
    for seed in range(10):
        data = np.random.default_rng(seed).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 600)
        low, high = uq.propagate(lambda x: x[:, 0], data, budget=12).shapley_interval()
        covered.append(low[1] < 0.6**2 / 2 < high[1] < low[1] + 0.1)
    assert sum(covered) >= 8


def test_scalar_models_give_scalars_whatever_the_units_or_constant_columns():
    data = np.column_stack([1e9 * DATA[:, 0], np.full(len(DATA), 0.1), 1e-9 * DATA[:, 1], DATA[:, 0]])
    found = uq.propagate(lambda x: 1e-9 * x[:, 0] + (1e9 * x[:, 2]) ** 2, data, budget=20)
    assert error(found, DATA[:, 0] + DATA[:, 1] ** 2) < 1e-9
    assert np.shape(found.mean) == np.shape(found.quantile(0.5)) == np.shape(found.std_interval()[0]) == ()
    assert found.shapley()[1] == 0 and found.shapley()[0] == pytest.approx(found.shapley()[3], abs=1e-3)


@pytest.mark.parametrize("levels", [1, 2, 4])
def test_data_with_few_distinct_rows_is_simulated_exactly(levels):
    data = np.random.default_rng(0).integers(levels, size=(300, 1)).astype(float)
    found, values = uq.propagate(lambda x: np.cos(9 * x[:, 0]), data, budget=50), np.cos(9 * data[:, 0])
    assert len(found.runs) == levels and found.error == 0
    assert (found.mean, found.std) == pytest.approx((values.mean(), values.std()))
    assert found.exceedance(0.9) == pytest.approx((values > 0.9).mean())


def test_noise_keeps_its_variance_and_runs_beyond_the_fit_still_count(monkeypatch):
    def noise(x):
        return 2 + np.sin(1e5 * x[:, 0])

    monkeypatch.setattr("uqlib.propagation.response.MAX_FITTED_RUNS", 60)
    few, many = (uq.propagate(noise, DATA, budget=budget) for budget in (60, 2500))
    assert error(few, noise(DATA)) < few.error < 0.7 and few.std == pytest.approx(0.707, rel=0.3)
    assert error(many, noise(DATA)) < many.error < 0.05


def test_tolerance_is_met_or_said_not_to_be():
    found = uq.propagate(swing, DATA, tolerance=5e-6)
    assert error(found, swing(DATA)) < found.error <= 5e-6 and 32 < len(found.runs) < 300
    with pytest.warns(UserWarning, match="not met in 40 runs"):
        uq.propagate(lambda x: np.sign(total(x) - 1), DATA, tolerance=1e-6, budget=40)


def test_data_interval_widens_with_autocorrelation_as_theory_says():
    shocks = np.random.default_rng(0).standard_normal((40_000, 1))
    data = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], shocks, axis=0)
    for independent, inflation in ((False, 19), (True, 1)):
        found = uq.propagate(total, data, budget=8, independent=independent)
        assert np.ptp(found.mean_interval(source="data")) == pytest.approx(
            3.92 * np.sqrt(inflation / 40_000), rel=0.2
        )
        assert np.ptp(found.mean_interval(source="surrogate")) < 1e-9


def test_a_quantile_beyond_the_data_is_unbounded_unless_an_input_model_reaches_it():
    data = np.random.default_rng(0).standard_normal((300, 2))
    assert uq.propagate(total, data, budget=10).quantile_interval(0.999)[1] == np.inf
    drawn = uq.propagate(total, data, budget=10, input_model="copula")
    low, high = drawn.exceedance(limit := 3.3 * np.sqrt(2)).interval()
    assert total(data).max() < limit and 0 < drawn.exceedance(limit) < 0.005 and low < 4.8e-4 < high


def test_one_in_a_thousand_is_found_with_a_twentieth_of_the_runs():
    def model(x):
        return np.column_stack([x @ np.linspace(1, 0.2, 6), np.maximum(x[:, 0] * x[:, 1], x[:, 2])])

    data = np.random.default_rng(1).standard_normal((30_000, 6))
    risk = uq.propagate(model, data, budget=80).exceedance(np.quantile(model(data).max(1), 0.999))
    assert risk == pytest.approx(1e-3, rel=0.2) and 0 < risk.runs <= 100


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        (lambda x: np.maximum(total(x) - 1.4, 0), 0),
        (lambda x: np.minimum(total(x), 1.2), 1.2),
        (lambda x: (x[:, :1] + 0.3 * x[:, 1:] - 0.9) * (1 - np.exp(-TIME)), 0),
    ],
)
def test_rows_that_rest_on_a_limit_do_not_cross_it(model, limit):
    share = (model(DATA).reshape(len(DATA), -1).max(1) > limit).mean()
    assert uq.propagate(model, DATA, budget=40).exceedance(limit, runs=60) == pytest.approx(share, rel=0.05)


def test_runs_that_all_agree_prove_nothing():
    with pytest.warns(UserWarning, match="same output"):
        result = uq.propagate(lambda x: np.zeros(len(x)), DATA, tolerance=0.01, budget=60)
    risk = result.exceedance(0, runs=0)
    assert len(result.runs) == 60 and risk == 0 and risk.interval(source="surrogate")[1] > 2 / 60


@quiet
def test_a_tolerance_is_not_met_by_too_few_good_runs():
    first = design(DATA, 5).to_numpy()[0]
    with pytest.warns(UserWarning, match="not met in 40 runs"):
        uq.propagate(lambda x: np.where((x == first).all(1), 1.0, np.nan), DATA, tolerance=0.1, budget=40)


@quiet
def test_masked_outputs_are_failed_runs():
    result = uq.propagate(lambda x: np.ma.masked_greater(total(x), 1.2), DATA, budget=60)
    assert result.failure == pytest.approx((total(DATA) > 1.2).mean(), abs=0.02)


def test_algorithm_1_has_enough_runs_for_the_smallest_basis():
    result = uq.propagate(total, DATA[:, :1], method="copula-pce", degree=1)
    assert result.mean == pytest.approx(0.5, abs=0.02)


def test_predict_takes_unnamed_columns_by_position(result):
    assert np.array_equal(result.predict(pd.DataFrame(DATA[:3])), result.predict(DATA[:3]))


def test_limits_by_output_direction_and_window_and_their_union():
    grid = Grid()
    found, truth = uq.propagate(grid, DATA, budget=40), Grid().simulate(DATA)
    high, low = truth["angle"].max("time") > 1.6, truth["dip"].sel(time=slice(2, 4)).min("time") < -0.9
    limits = [Limit(1.6, "angle"), Limit(-0.9, "dip", "below", (2, 4))]
    assert found.exceedance(1.6, output="angle", runs=0) == pytest.approx(float(high.mean()), abs=1e-3)
    assert len(grid.asked) == 40
    assert found.exceedance(-0.9, output="dip", direction="below", window=(2, 4)) == pytest.approx(
        float(low.mean()), abs=5e-4
    )
    assert found.any_exceedance(limits) == pytest.approx(float((high | low).mean()), abs=5e-4)
    with pytest.raises(ValueError, match="'angle', 'dip'"):
        found.exceedance(1.0)


def test_failures_are_announced_and_all_else_is_conditional():
    with pytest.warns(FailedRunsWarning, match="conditional"):
        found = uq.propagate(Grid(), DATA, budget=100, limit=0.72)
    truth = Grid().simulate(DATA, limit=0.72)
    failed, crossed = truth["status"] != "ok", truth["angle"].max("time") > 1.5
    low, high = found.failure.interval(source="surrogate")
    assert low < failed.mean() < high < low + 0.04 and "fails" in str(found).splitlines()[1]
    assert found.failure_causes["diverged"] == pytest.approx(
        float((truth["status"] == "diverged").mean()), abs=0.015
    )
    assert found.mean.attrs["conditional"] and found.quantile(0.5)["angle"].attrs["conditional"]
    np.testing.assert_allclose(found.std["angle"], truth["angle"].std("sample"), rtol=0.03)
    among_survivors, of_all = (found.exceedance(1.5, output="angle", count_failed=c) for c in (False, True))
    assert among_survivors.conditional and not of_all.conditional
    assert among_survivors == pytest.approx(float(crossed.sum() / (~failed).sum()), abs=0.01)
    assert of_all == pytest.approx(float((crossed | failed).mean()), abs=0.01)


@quiet
@pytest.mark.parametrize("method", [None, "copula-pce"])
def test_when_every_run_fails_the_share_is_the_result(method):
    found = uq.propagate(lambda x: np.full(len(x), np.inf), DATA, budget=30, method=method)
    assert found.failure == 1 == found.exceedance(0, count_failed=True)
    assert found.failure.interval(source="surrogate")[0] == pytest.approx(0.025 ** (1 / 30))
    assert np.isnan([found.mean, found.quantile(0.5), found.exceedance(0), *found.shapley()]).all()


def test_no_failure_seen_is_not_no_failure(result):
    assert result.exceedance(1.7, runs=0, count_failed=True).interval()[1] > result.failure.interval()[1]
    assert result.failure == 0 and result.failure.interval()[1] == pytest.approx(
        1 - 0.025 ** (1 / 50), rel=0.01
    )


@quiet
@pytest.mark.parametrize(("model", "method"), [(total, None), (fragile, None), (total, "copula-pce")])
def test_a_larger_budget_begins_with_the_runs_of_a_smaller(model, method):
    small, large = (uq.propagate(model, DATA, budget=n, method=method, seed=4).runs.samples for n in (53, 90))
    np.testing.assert_array_equal(small, large[:53])
    assert len(np.unique(large, axis=0)) == 90


def test_runs_made_elsewhere_give_the_same_result(result):
    samples = design(DATA, 50)
    np.testing.assert_array_equal(analyse(DATA, samples, swing(samples.to_numpy())).std, result.std)
    rounded = samples.round(4).to_numpy()[::-1]
    assert error(analyse(DATA, rounded, swing(rounded)), swing(DATA)) < 1e-4


def test_columns_are_matched_to_inputs_by_name(result):
    table = pd.DataFrame({"time": "noon", "south": DATA[:, 1], "north": DATA[:, 0]})
    np.testing.assert_array_equal(uq.propagate(Grid(), table, budget=50).mean["angle"], result.mean)
    found = uq.propagate(Grid(), table.rename(columns={"south": "South [MW]", "north": " NORTH"}), budget=50)
    np.testing.assert_array_equal(found.mean["angle"], result.mean)
    np.testing.assert_array_equal(found.predict(table[:3])["angle"], result.predict(DATA[:3]))
    others = pd.DataFrame(DATA, columns=["east", "west"])
    for ask in (
        lambda: uq.propagate(Grid(), table[["time", "south"]]),
        lambda: uq.propagate(Grid(), others),
        lambda: uq.propagate(Grid(), DATA, input_model=uq.fit_copula(others)),
        lambda: found.predict(others),
        lambda: analyse(table[["north", "south"]], others[:20], total(DATA[:20])),
    ):
        with pytest.raises(ValueError, match="no column 'north'"):
            ask()


@pytest.mark.parametrize(
    "model",
    [
        lambda x: (3.0001 - total(x)) ** -1.5,
        lambda x: 1 / (2.001 - x[:, 0] - x[:, 1]) - 5,
        lambda x: (3.0001 - x.sum(1, keepdims=True)) ** -1.5 * np.sin(np.arange(1, 12)),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_near_a_pole_the_extreme_rows_are_run_and_the_interval_holds(model, seed):
    data = np.random.default_rng(seed).random((3000, 3))
    found, values = uq.propagate(model, data, seed=seed), model(data)
    low, high = found.std_interval()
    assert np.all((low < values.std(0)) & (values.std(0) < high)) and error(found, values) < 0.05
    assert found.runs.values["output"].max() == values.max()


def test_algorithm_1_is_its_pieces_and_its_interval_admits_its_bias():
    skewed = np.exp(3 * DATA) / 10
    found, latents = uq.propagate(swing, skewed, method="copula-pce", seed=2), latent_design(30, 2, seed=2)
    values = swing(uq.fit_copula(skewed, seed=2).to_physical(latents))
    np.testing.assert_allclose(found.std, fit_expansion(Basis.hermite(2, 4), latents, values).std, rtol=1e-9)
    assert found.held_out_error == {"output": found.expansion["output"].held_out_error}
    corrected = uq.propagate(swing, skewed, method="copula-pce", seed=2, correct_variance=True)
    np.testing.assert_allclose(corrected.std, found.expansion["output"].corrected_std)
    low, high = found.std_interval()
    assert ((low <= swing(skewed).std(0)) & (swing(skewed).std(0) <= high)).all()


def test_flow_pce_fits_the_papers_flow():
    found = uq.propagate(total, DATA[:200], method="flow-pce")
    points = fit_paper_flow(DATA[:200]).to_physical(latent_design(30, 2))
    np.testing.assert_allclose(found.runs.samples, points)


@quiet
def test_algorithm_1_leaves_out_the_points_that_fail():
    found = uq.propagate(fragile, DATA, method="copula-pce", budget=100)
    assert found.mean == pytest.approx(np.nanmean(fragile(DATA)), abs=0.015) != pytest.approx(1, abs=0.03)


@quiet
@pytest.mark.parametrize("method", [None, "copula-pce"])
def test_a_saved_result_gives_the_same_answers(tmp_path, method):
    before = uq.propagate(Grid(), DATA[:500], budget=30, method=method, limit=0.7)
    before.save(tmp_path / "result")
    after = uq.load_result(tmp_path / "result", Grid(), limit=0.7)
    assert after.held_out_error == before.held_out_error
    assert str(after) == str(before) and [path.name for path in tmp_path.iterdir()] == ["result"]
    for ask in (
        lambda r: r.std,
        lambda r: r.mean_interval()[0],
        lambda r: r.quantile(0.9),
        lambda r: r.shapley(),
    ):
        xr.testing.assert_identical(ask(after), ask(before))
    assert after.exceedance(1.5, output="angle", runs=1) == before.exceedance(1.5, output="angle", runs=1)
    with pytest.raises(ValueError, match="no model"):
        uq.load_result(tmp_path / "result").exceedance(1.5, output="angle", runs=10)


def test_newer_and_damaged_files_are_refused(tmp_path, result):
    result.save(path := tmp_path / "result.npz")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="cannot be read"):
        uq.load_result(path)
    np.savez(path, header=json.dumps({"format": "uqlib result", "version": 4}))
    with pytest.raises(ValueError, match="newer"):
        uq.load_result(path)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "flow"}, "flow-pce"),
        ({"budget": 2}, "budget"),
        ({"budget": 10**9}, "100,000"),
        ({"tolerance": 5}, "tolerance"),
        ({"degree": 3}, "belong to"),
        ({"bounds": (0.4, 0.6)}, "outside"),
        ({"input_model": "vine"}, "flow, copula"),
        ({"method": "flow-pce", "tolerance": 0.1}, "takes a budget"),
        ({"method": "flow-pce", "regression": "lars"}, "lasso"),
        ({"method": "flow-pce", "regression": "ols", "budget": 15}, "15 terms"),
        ({"data": np.where(DATA > 0.9, np.nan, DATA)}, "missing"),
        ({"data": np.ma.masked_greater(DATA, 0.9)}, "missing"),
        ({"data": pd.DataFrame(DATA).astype("Float64").mask(DATA > 0.9)}, "missing"),
        ({"data": DATA + 1j}, "real numbers"),
        ({"data": DATA[:, :1]}, "north"),
        ({"data": DATA.T}, "one row per observation"),
        ({"data": np.broadcast_to(0.0, (10**9, 2))}, "limit"),
    ],
)
def test_bad_input_is_refused_before_any_run(keywords, message):
    grid = Grid()
    with pytest.raises(ValueError, match=message):
        uq.propagate(grid, **{"data": DATA} | keywords)
    assert not grid.asked


def test_bad_models_and_questions_are_refused(result):
    for ask, message in (
        (lambda: uq.propagate(lambda x: swing(x).T, DATA), "one row for each"),
        (lambda: uq.propagate(lambda x: 1j * total(x), DATA), "real numbers"),
        (lambda: result.quantile(99), "between 0 and 1"),
        (lambda: result.mean_interval(95), "between 0 and 1"),
        (lambda: result.std_interval(source="model"), "surrogate"),
        (lambda: result.exceedance(1, direction="up"), "above"),
        (lambda: result.exceedance(1, window=(50, 60)), "none of the times"),
    ):
        with pytest.raises(ValueError, match=message):
            ask()
    with pytest.raises(TypeError, match="budgte"):
        uq.propagate(total, DATA, budgte=70)


def test_the_default_loads_neither_torch_nor_andes():
    call = "uqlib.propagate(lambda x: x[:, 0], numpy.eye(30)[:, :2]).mean"
    code = f"import sys, numpy, uqlib; {call}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "uqlib.propagation" in loaded.split() and not {"torch", "andes", "numba"} & set(loaded.split())
