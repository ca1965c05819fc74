from itertools import combinations, islice
from math import comb

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from uqlib.propagation.classifier import fit_classifier
from uqlib.propagation.design import design_order
from uqlib.propagation.greedy import DEGREE, UnivariateBasis, fit_sparse
from uqlib.propagation.kernels import Features, Kernel, Radial, gaussian, matern
from uqlib.propagation.shapley import ShapleyRegression
from uqlib.propagation.surrogate import fit_surrogate
from uqlib.propagation.transforms import subsample, tail_transform


def normal(rows, inputs, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, inputs))


def test_likelihood_gradient_matches_finite_differences():
    points, values = normal(25, 3), normal(25, 2, seed=1)
    kernel = Kernel(
        Radial(gaussian, np.full(3, 0.7), warp=np.arcsinh),
        Radial(matern, normal(3, 2, seed=2)),
        Features(lambda x: np.hstack([x, x**2]), np.array([0, 0, 0, 1, 2, 2]), 0.1),
    )
    kernel.start[-1] = np.log(0.01)
    numeric = approx_fprime(kernel.start, lambda theta: kernel.loss(theta, points, values)[0], 1e-6)
    np.testing.assert_allclose(kernel.loss(kernel.start, points, values)[1], numeric, atol=2e-4, rtol=1e-4)


def test_factors_are_orthonormal_over_the_rows():
    rows = np.random.default_rng(0).beta(2, 5, (3000, 1))
    table = UnivariateBasis.over(rows, knots=4)(rows, [(), *(((0, k),) for k in range(1, DEGREE + 1))])
    np.testing.assert_allclose(table.T @ table / len(rows), np.eye(DEGREE + 1), atol=1e-6)


def test_sparse_polynomial_of_20_inputs_is_recovered_from_fewer_runs_than_quadratic_terms():
    def model(x):
        return (x[:, 0] + x[:, 3] * x[:, 7] + 0.5 * x[:, 11] ** 3 + 0.3 * x[:, 0] ** 2 * x[:, 3])[:, None]

    rows = normal(1000, 20)
    fit = fit_sparse(UnivariateBasis.over(rows, knots=8), rows[:100], model(rows[:100]))
    np.testing.assert_allclose(fit.predict(rows), model(rows), atol=1e-9)


def test_held_out_error_does_not_mistake_noise_for_signal():
    rows, noise = normal(500, 10), normal(60, 1, seed=1)
    assert fit_surrogate(rows, rows[:60], noise).residuals.std() > 0.8 * noise.std()


@pytest.mark.parametrize(
    ("model", "winner", "error"),
    [
        (lambda x: np.abs(x @ [1, 0.6, -0.4] - 0.3), "one direction", 0.03),
        (
            lambda x: np.exp(0.5 * x[:, 0] - 0.3 * x[:, 1] * x[:, 2]),
            "sparse polynomial, of the logarithm",
            1e-9,
        ),
    ],
)
def test_the_candidate_that_suits_the_response_wins(model, winner, error):
    rows = normal(2000, 3)
    points = rows[list(islice(design_order(rows, 0), 60))]
    surrogate = fit_surrogate(rows, points, model(points)[:, None])
    assert max(surrogate.weights, key=surrogate.weights.get) == winner
    assert (surrogate(rows)[:, 0] - model(rows)).std() < error * model(rows).std()


def test_order_yields_each_distinct_row_once():
    rows = normal(700, 2).round(1)
    order = list(design_order(rows, seed=3))
    assert len(order) == len(np.unique(rows[order], axis=0)) == len(np.unique(rows, axis=0))


def test_only_long_tails_are_transformed():
    rows = np.column_stack([normal(4000, 1), np.exp(normal(4000, 1, seed=1))])
    transformed = tail_transform((rows - rows.mean(0)) / rows.std(0))((rows - rows.mean(0)) / rows.std(0))
    assert np.corrcoef(transformed[:, 0], rows[:, 0])[0, 1] > 0.99999
    assert np.corrcoef(transformed[:, 1], np.log(rows[:, 1]))[0, 1] > 0.99
    assert tail_transform(rows[:, :1]) is None


def test_thinning_does_not_alias_with_the_time_of_day():
    assert len(np.unique(subsample(np.arange(24_000) % 24, 1000))) == 24


def test_classifier_finds_a_curved_boundary_and_tells_it_from_chance():
    rows = normal(2000, 2)
    outside = (rows**2).sum(1) > 2
    assert ((fit_classifier(rows[:150], outside[:150])(rows) > 0.5) == outside).mean() > 0.97
    labels = np.random.default_rng(1).random(150) < 0.2
    chance = fit_classifier(rows[:150], labels)(rows)
    assert abs(chance.mean() - labels.mean()) < 0.03 and chance.std() < 0.12


def gaussian_linear_shapley(covariance, slopes):
    """By the definition, with Var(E[Y | X_S]) = c_S' inverse(C_SS) c_S."""
    inputs, c = len(slopes), covariance @ slopes

    def worth(subset):
        return c[subset] @ np.linalg.solve(covariance[np.ix_(subset, subset)], c[subset])

    effects = [
        sum(
            (worth([*subset, j]) - worth(list(subset))) / (inputs * comb(inputs - 1, size))
            for size in range(inputs)
            for subset in combinations(set(range(inputs)) - {j}, size)
        )
        for j in range(inputs)
    ]
    return np.array(effects) / (slopes @ c)


@pytest.mark.parametrize("inputs", [2, 4, 8])
def test_shapley_effects_match_the_gaussian_linear_closed_form(inputs):
    mixing, slopes = normal(inputs, inputs, seed=inputs), normal(1, inputs, seed=1)[0]
    rows = normal(10_000, inputs) @ mixing
    values = rows @ slopes[:, None]
    parts = ShapleyRegression(rows / rows.std(0), values)(values).ravel()
    np.testing.assert_allclose(
        parts / values.var(), gaussian_linear_shapley(mixing.T @ mixing, slopes), atol=0.012
    )


def test_shapley_effects_of_ishigami_split_the_interaction_evenly():
    x = np.random.default_rng(0).uniform(-np.pi, np.pi, (20_000, 3))
    values = (np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2)[:, None]
    parts = ShapleyRegression(x / x.std(0), values)(values).ravel()
    np.testing.assert_allclose(parts / values.var(), [0.4357, 0.4424, 0.1218], atol=0.012)


@pytest.mark.parametrize("seed", range(6))
def test_a_learnt_direction_does_not_hide_a_jump_from_the_held_out_error(seed):
    rows = normal(2000, 3, seed=seed)
    values = (rows[:, :1] + rows[:, 1:2] > 0.5).astype(float)
    run = list(islice(design_order(rows, seed), 60))
    surrogate = fit_surrogate(rows, rows[run], values[run])
    assert (surrogate(rows) - values).std() < 3 * surrogate.residuals.std()
