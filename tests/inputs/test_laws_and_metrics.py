"""The synthetic laws, the metrics against closed forms, and the choice among flows."""

from types import SimpleNamespace

import numpy as np
import ot
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from uqlib.inputs import compare_models, fit_copula, kl_divergence, msi, smoothest_flow, wasserstein
from uqlib.inputs.synthetic import bimodal_law, copula_law, weather_law
from uqlib.sobol import sobol_points


def gaussian(mean, std):
    law = stats.norm(mean, std)
    return SimpleNamespace(
        dim=2,
        sample=lambda n, seed: law.rvs((n, 2), random_state=np.random.default_rng(seed)),
        log_prob=lambda x: law.logpdf(x).sum(axis=1),
    )


@pytest.mark.parametrize("law", [copula_law(), bimodal_law(), weather_law(3)])
def test_a_laws_density_samples_and_sobol_points_agree(law):
    cube = sobol_points(2**15, 3, 0)
    weight = np.exp(law.log_prob(cube))
    assert weight.mean() == pytest.approx(1, abs=0.01)
    second_moments = (cube.T * weight) @ cube / weight.sum()
    for points in law.sample(20_000, 0), law.sobol(1000, 0):
        np.testing.assert_allclose(points.T @ points / len(points), second_moments, atol=0.006)
    assert law.log_prob([[0.5, 0.5, 1.2]]) == -np.inf


def test_the_bimodal_law_is_the_papers_mixture_cut_to_the_cube():
    rng = np.random.default_rng(0)
    x = rng.choice([[0.25, 0.30, 0.35], [0.75, 0.70, 0.65]], 50_000) + rng.normal(0, 0.02**0.5, (50_000, 3))
    kept = x[((x > 0) & (x < 1)).all(axis=1)]
    np.testing.assert_allclose(np.cov(bimodal_law().sobol(4096, 0).T), np.cov(kept.T), atol=1e-3)


def test_sobol_points_beat_independent_ones_tenfold():
    law = weather_law(6)
    sobol, plain = (
        np.std([draw(1024, seed).mean() for seed in range(8)]) for draw in (law.sobol, law.sample)
    )
    assert sobol < plain / 10


def test_kl_between_gaussians():
    value, error = kl_divergence(gaussian(0, 1), gaussian(0.5, 2))
    assert value == pytest.approx(2 * (np.log(2) + (1 + 0.25) / 8 - 0.5), abs=3 * error)
    assert 0 < error < 0.01


def test_wasserstein_between_gaussians_and_its_floor():
    data = gaussian(0, 1).sample(20_000, 0)
    far, same = (wasserstein(gaussian(shift, 1), data, n=400) for shift in (3, 0))
    assert far.value == pytest.approx(3 * np.sqrt(2), rel=0.04)
    assert same.value == pytest.approx(same.floor, rel=0.25)
    sliced = wasserstein(gaussian(3, 1), data, n=4000, sliced=True)
    assert sliced.value == pytest.approx(3, rel=0.04) and sliced.floor < same.floor / 3


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_wasserstein_agrees_with_pot_in_any_unit(unit):
    rng = np.random.default_rng(0)
    points, data = rng.random((30, 3)), rng.random((60, 3))
    draws = np.random.default_rng(0)
    draws.permutation(points)
    cost = cdist(points, data[draws.choice(60, (2, 30), replace=False)[0]], "sqeuclidean")
    best = np.sqrt(ot.emd2([], [], cost))
    assert wasserstein(unit * points, unit * data).value / unit == pytest.approx(best)


def test_msi_of_a_linear_map_is_its_norm_and_meets_the_bound():
    matrix = np.random.default_rng(0).normal(size=(4, 4))
    linear = SimpleNamespace(dim=4, to_physical=lambda z: z @ matrix.T + 7)
    value, lower_bound = msi(linear)
    assert value == pytest.approx(np.linalg.norm(matrix) / 2, rel=1e-6)
    assert lower_bound == pytest.approx(value, rel=2e-3)
    assert msi(linear, standardise=True) == pytest.approx((1, 1), rel=2e-3)


def test_msi_of_the_map_onto_a_uniform_law():
    value, lower_bound = msi(SimpleNamespace(dim=2, to_physical=stats.norm.cdf))
    assert (value, lower_bound) == pytest.approx(((2 * np.pi * np.sqrt(3)) ** -0.5, 12**-0.5), rel=1e-3)


def test_the_smoother_of_two_equal_fits_is_chosen_and_a_poor_fit_is_not():
    def swirled(z):  # turning by an angle that depends on the radius keeps the law, and roughens the map
        turned = (z[:, 0] + 1j * z[:, 1]) * np.exp(1j * (z**2).sum(axis=1))
        return np.column_stack([turned.real, turned.imag])

    def model(to_physical, std):
        return SimpleNamespace(dim=2, to_physical=to_physical, log_prob=gaussian(0, std).log_prob)

    models = {"rough": model(swirled, 1), "poor": model(lambda z: 2 * z, 2)}
    held_out = gaussian(0, 1).sample(2000, 0)
    assert compare_models(models, held_out)["chosen"].idxmax() == "rough"
    table = compare_models(models | {"smooth": model(lambda z: 1.02 * z, 1.02)}, held_out)
    assert table["fits"].tolist() == [True, False, True] and table["chosen"].idxmax() == "smooth"


def test_a_model_that_rules_out_a_held_out_row_does_not_fit():
    x = copula_law().sample(500, 0)
    models = {"narrow": fit_copula(x, bounds=(0, 1)), "open": fit_copula(x)}
    assert compare_models(models, np.vstack([x, [1.1, 0.5, 0.5]]))["fits"].tolist() == [False, True]


def test_smoothest_flow_takes_a_flow_only_where_the_copula_fails():
    candidates = [{"kind": "copula"}, {"steps": 100}]
    table = pd.DataFrame(bimodal_law().sample(3000, 0), columns=["a", "b", "c"])
    chosen = smoothest_flow(table, candidates, bounds={"a": (0, 1)})
    assert (chosen.kind, chosen.names) == ("nsf", ["a", "b", "c"])
    assert chosen.comparison["fits"].tolist() == [False, True]
    assert smoothest_flow(copula_law().sample(3000, 0), candidates).comparison["fits"].iloc[0]


def test_smoothest_flow_has_seen_every_row():
    data = copula_law().sample(600, 0)
    chosen = smoothest_flow(data, [{"kind": "copula"}])
    np.testing.assert_array_equal(chosen.log_prob(data), fit_copula(data).log_prob(data))
