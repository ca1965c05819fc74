"""Point masses, heavy tails, redundant columns, few rows, odd units and time series."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from uqlib.inputs import fit_copula, fit_flow, kl_divergence, load_input_model
from uqlib.inputs.marginal import Marginal, log_normal
from uqlib.inputs.rows import correlation_time, held_out_blocks
from uqlib.inputs.synthetic import bimodal_law, copula_law

PAIR = stats.multivariate_normal(cov=[[1, 0.8], [0.8, 1]])
CLIPPED = np.clip(PAIR.rvs(8000, random_state=0), -0.5, 1.5)
OPEN = np.array([-np.inf, np.inf])


def persistent(rows, dim, memory, seed=0):
    noise = np.random.default_rng(seed).standard_normal((rows + 500, dim))
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[500:]


@pytest.mark.parametrize(
    ("law", "bounds"),
    [
        (stats.norm(1e6, 1e-3), OPEN),
        (stats.t(2), OPEN),
        (stats.cauchy(), OPEN),
        (stats.lognorm(1.5), (0, np.inf)),
        (stats.weibull_max(2), (-np.inf, 0)),
        (stats.beta(0.3, 0.4), (0, 1)),
        (stats.uniform(0.2, 0.6), (0, 1)),
    ],
)
@pytest.mark.parametrize(("rows", "most"), [(300, 0.1), (20_000, 0.006)])
def test_marginals_converge_to_known_laws(law, bounds, rows, most):
    marginal = Marginal.fit(law.rvs(rows, random_state=0), np.array(bounds, dtype=float))
    x = law.ppf((np.arange(5000) + 0.5) / 5000)
    score, _, log_slope = marginal.to_scores(x)
    assert 0 < np.mean(law.logpdf(x) - log_normal(score) - log_slope) < most
    np.testing.assert_allclose(marginal.from_scores(score), x, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_masses_rounding_and_scale_round_trips(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(rng.choice([1, 3, 30]), (rng.choice([20, 60, 500]), 3)) @ rng.normal(size=(3, 3))
    x = np.clip(x.round(rng.choice([0, 1, 8])), rng.choice([-np.inf, -1, 0]), rng.choice([np.inf, 2]))
    x[rng.random(len(x)) < rng.choice([0, 0.3, 0.97]), 1] = 0.5
    x *= 10.0 ** rng.integers(-9, 9, 3)
    bounds = [None, np.column_stack([x.min(axis=0), x.max(axis=0)])][seed % 2]
    copula = fit_copula(x, bounds=bounds)
    assert (np.abs(copula.to_physical(copula.to_latent(x)) - x) <= 1e-7 * np.abs(x).max(axis=0)).all()
    samples = copula.sample(300)
    assert np.isfinite(copula.log_prob(np.vstack([x, samples]))).all()
    assert ((samples >= copula.bounds[:, 0]) & (samples <= copula.bounds[:, 1])).all()


@pytest.mark.parametrize("kind", ["copula", "nsf"])
def test_point_masses_are_spread_and_restored(kind, tmp_path):
    fit_flow(CLIPPED, kind=kind, steps=60).save(tmp_path / "model")
    model = load_input_model(tmp_path / "model")
    samples, latent = model.sample(20_000), model.to_latent(CLIPPED)
    assert model.bounds.tolist() == [[-0.5, 1.5]] * 2
    for value in -0.5, 1.5:
        np.testing.assert_allclose((samples == value).mean(0), (value == CLIPPED).mean(0), atol=0.015)
    assert model.correlation[0, 1] == pytest.approx(0.8, abs=0.015)
    assert stats.kstest(latent.ravel(), "norm").statistic < 0.015
    np.testing.assert_allclose(model.to_physical(latent), CLIPPED, atol=1e-9)


def test_the_density_on_a_point_mass_is_a_probability_times_a_density():
    both, one, none = np.exp(fit_copula(CLIPPED).log_prob([[-0.5, -0.5], [-0.5, 0.2], [0.3, 0.2]]))
    assert both == pytest.approx(PAIR.cdf([-0.5, -0.5]), rel=0.04)
    assert one == pytest.approx(stats.norm.pdf(0.2) * stats.norm.cdf(-0.5, 0.8 * 0.2, 0.6), rel=0.12)
    assert none == pytest.approx(PAIR.pdf([0.3, 0.2]), rel=0.12)


def test_a_flows_masses_and_density_add_up_to_one():
    x = np.clip(bimodal_law().sample(3000, 0)[:, :2], 0.25, None)
    flow = fit_flow(x, bounds=(0.25, 1), steps=100)
    nodes = np.append(0.25, 0.25 + 0.75 * (np.arange(100) + 0.5) / 100)
    weights = np.append(1, np.full(100, 0.75 / 100))
    density = np.exp(flow.log_prob(np.stack(np.meshgrid(nodes, nodes), 2).reshape(-1, 2))).reshape(101, 101)
    assert weights @ density @ weights == pytest.approx(1, abs=0.01)
    assert density[0, 0] == pytest.approx((flow.sample(20_000) == 0.25).all(axis=1).mean(), rel=0.1)


def test_rounding_makes_no_point_masses_but_hides_none():
    rng = np.random.default_rng(0)
    forecast = rng.uniform(0, 800, 9000).round(1)
    error = (forecast + rng.laplace(0, 3, 9000).round(1)).round(1) - forecast  # carries floating-point dust
    stuck = np.where(rng.random(9000) < 0.2, forecast + 0.3 - forecast, error)
    masses = fit_copula(np.column_stack([forecast.round(-1), error, stuck])).point_masses
    assert masses[:2] == [{}, {}]
    assert list(masses[2].items()) == [pytest.approx((0.3, 0.21), abs=0.015)]


def test_one_wild_value_does_not_hide_the_dependence():
    x = PAIR.rvs(500, random_state=0)
    x[7, 0] = 9999.0
    copula = fit_copula(x)
    assert copula.correlation[0, 1] == pytest.approx(0.8, abs=0.05)
    assert stats.ks_2samp(copula.sample(5000)[:, 0], x[:, 0]).statistic < 0.04


def test_discrete_inputs_keep_their_values():
    units_on = np.random.default_rng(0).binomial(3, 0.3, 2000)
    copula = fit_copula(units_on)
    shares = np.bincount(units_on) / 2000
    np.testing.assert_allclose(np.exp(copula.log_prob([[0], [1], [2], [3], [1.5]])), [*shares, 0])
    assert set(copula.sample(1000).ravel()) == {0, 1, 2, 3}


@pytest.mark.parametrize("kind", ["copula", "nsf", "nice"])
def test_constant_and_collinear_columns(kind):
    a, b, _ = bimodal_law().sample(2000, 0).T
    near = b + 1e-5 * np.random.default_rng(0).standard_normal(2000)
    data = np.column_stack([a, np.full(2000, 0.1), 3 * a + 1, b, near])
    model = fit_flow(data, kind=kind, steps=50)
    x = model.sample(2000)
    assert (x[:, 1] == 0.1).all()
    assert np.std(x[:, 2] - 3 * x[:, 0]) < 1e-3 and np.std(x[:, 4] - x[:, 3]) < 1e-3
    np.testing.assert_allclose(x.std(axis=0), data.std(axis=0), rtol=0.08, atol=1e-12)
    np.testing.assert_allclose(model.to_physical(model.to_latent(data)), data, atol=1e-8)
    assert np.isfinite(model.log_prob(data)).all()


def test_units_do_not_matter():
    x, scale, shift = copula_law().sample(1000, 0), np.array([1e9, 1e-9, 1.0]), np.array([0, 0, 5e4])
    plain, scaled = (
        fit_flow(x, steps=20, gaussianise=False),
        fit_flow(x * scale + shift, steps=20, gaussianise=False),
    )
    np.testing.assert_allclose((scaled.sample(100) - shift) / scale, plain.sample(100), atol=1e-4)
    np.testing.assert_allclose(
        fit_copula(x * scale + shift).log_prob(x * scale + shift), fit_copula(x).log_prob(x), atol=1e-6
    )


@pytest.mark.parametrize("law", [copula_law(), bimodal_law()])
def test_on_few_rows_the_flow_is_no_worse_than_the_copula(law):
    data = law.sample(300, 0)
    flow, copula = (
        kl_divergence(law, fit(data, bounds=(0, 1)), 4000).value for fit in (fit_flow, fit_copula)
    )
    assert flow < copula + 0.03


def test_held_out_blocks_follow_the_autocorrelation():
    series = persistent(40_000, 2, 0.9)
    assert correlation_time(series) == pytest.approx((1 + 0.9) / (1 - 0.9), rel=0.2)
    blocks = held_out_blocks(series)
    assert blocks.shape[1] > 70 and (np.diff(blocks) == 1).all()
    assert len(np.unique(blocks)) == blocks.size == pytest.approx(6000, rel=0.02)
    assert correlation_time(np.column_stack([np.arange(40_000), series])) == correlation_time(series)
    independent = bimodal_law().sample(5000, 0)
    for order in slice(None), independent[:, 0].argsort():
        assert correlation_time(independent[order]) == pytest.approx(1)


def test_a_time_series_is_not_memorised():
    record, fresh = persistent(1500, 4, 0.98), np.random.default_rng(1).standard_normal((3000, 4))
    default, shuffled = (
        fit_flow(record, block=block, steps=200).log_prob(fresh).mean() for block in (None, 1)
    )
    assert default > fit_copula(record).log_prob(fresh).mean() - 0.1
    assert default > shuffled + 0.3


@pytest.mark.skipif("UQLIB_REFERENCE_DATA" not in os.environ, reason="UQLIB_REFERENCE_DATA is not set")
def test_measured_australian_wind():
    path = Path(os.environ["UQLIB_REFERENCE_DATA"], "aemo-wind", "aemo_wind_2017-06.csv")
    farms = pd.read_csv(path, index_col=0)
    with pytest.raises(ValueError, match="in 1 of 1440 rows"):
        fit_flow(farms)
    farms = farms.dropna()
    unseen = np.arange(len(farms)) // 48 % 10 >= 8
    seen = farms[~unseen]
    flow, copula = fit_flow(seen), fit_copula(seen)
    assert np.isfinite(flow.log_prob(farms[unseen])).all()
    assert flow.log_prob(farms[unseen]).mean() >= copula.log_prob(farms[unseen]).mean() - 0.5
    samples = flow.sample(8000)
    np.testing.assert_allclose((samples <= 0).mean(axis=0), (seen <= 0).mean(), atol=0.05)
    np.testing.assert_allclose((samples.mean(axis=0) - seen.mean()) / seen.std(), 0, atol=0.08)
    assert samples.sum(axis=1).std() == pytest.approx(seen.sum(axis=1).std(), rel=0.12)
    np.testing.assert_allclose(flow.to_physical(flow.to_latent(seen)), seen, atol=1e-6)


def test_single_precision_values_on_a_bound_are_within_it():
    data = pd.DataFrame(np.clip(CLIPPED[:500], 0.7, 1.1).astype(np.float32))
    model = fit_copula(data, bounds={0: (0.7, 1.1)})
    assert model.bounds[0] == pytest.approx([0.7, 1.1]) and np.isfinite(model.log_prob(data)).all()


def test_sizes_may_be_numpy_integers():
    model = fit_flow(CLIPPED[:100], bins=np.int64(4), hidden=np.int64(8), steps=1)
    assert model.parameter_count == fit_flow(CLIPPED[:100], bins=4, hidden=8, steps=1).parameter_count
