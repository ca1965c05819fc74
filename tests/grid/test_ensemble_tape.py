"""The recorded arithmetic, its derivatives and its linear solver, against NumPy."""

import numpy as np
import pytest

from uqlib.grid.ensemble import symbols as s
from uqlib.grid.ensemble.assembler import FIRST_PINNED, assemble
from uqlib.grid.ensemble.derivatives import Differentiator
from uqlib.grid.ensemble.elimination import Factors, prune
from uqlib.grid.ensemble.interpreter import CACHED_ROWS, execute
from uqlib.grid.ensemble.lanes import LANES, allocate
from uqlib.grid.ensemble.layout import OUTPUTS, SHARE, SIZE, Routine
from uqlib.grid.ensemble.solving import phasor_method

EVERY = np.ones(LANES, bool)


def leaves(count):
    graph = s.Graph()
    return [graph.leaf() for _ in range(count)]


def after(assignments, pinned, values, lanes=EVERY):
    tape = assemble(pinned[0].graph, [assignments], pinned)
    memory = allocate(tape.rows)
    rows = memory[FIRST_PINNED:][: len(pinned)]
    rows[: len(values)] = values
    execute(tape, 0, memory, lanes)
    return rows


def evaluate(expressions, inputs, values):
    outputs = [inputs[0].graph.leaf() for _ in expressions]
    return after(list(zip(outputs, expressions, strict=True)), inputs + outputs, values)[len(inputs) :]


def operations(lib, where, less):
    return [
        lambda a, b: a + b,
        lambda a, b: 0.3 - 2 * a + b / 7,
        lambda a, b: a * b,
        lambda a, b: a / (1 + b**2),
        lambda a, b: lib.sin(3 * a) - lib.cos(b),
        lambda a, b: lib.sqrt(1 + a * a) * (2 + b * b) ** -1.5,
        lambda a, b: lib.exp(-a * a) + lib.log(1 + b * b),
        lambda a, b: lib.arctan2(a, 2 + lib.sin(b)),
        lambda a, b: where(less(a, b + 0.1), 2 * a, -b),
        lambda a, b: lib.real((a + 2j) / (1j * b + 3) * lib.exp(1j * a)),
        lambda a, b: lib.imag(lib.sqrt(lib.conj(a * 1j + 1 + b * b))) + lib.absolute(a + 1j * b + 5),
    ]


def random_program(seed, inputs, table):
    random, values = np.random.default_rng(seed), list(inputs)
    for _ in range(25):
        a, b = random.integers(len(values), size=2)
        values.append(table[random.integers(len(table))](values[a], values[b]))
    return values[-8:]


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_and_their_derivatives_match_numpy(seed):
    x, points = leaves(3), np.random.default_rng(seed).uniform(-1, 1, (3, LANES))
    recorded = random_program(seed, x, operations(s, s.where, s.less))

    def plain(at):
        return np.array(random_program(seed, at, operations(np, np.where, np.less)))

    np.testing.assert_allclose(evaluate(recorded, x, points), plain(points), rtol=1e-11, atol=1e-12)
    gradient = Differentiator(x[0].graph, x)
    for k, nudge in enumerate(1e-6 * np.eye(3)[:, :, None]):
        exact = evaluate([gradient(value).get(k, 0.0) for value in recorded], x, points)
        np.testing.assert_allclose(exact, (plain(points + nudge) - plain(points - nudge)) / 2e-6, 1e-5, 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_substitution_is_composition(seed):
    (a, b, c), points = leaves(3), np.random.default_rng(seed).uniform(-1, 1, (1, LANES))
    put = s.Substitution(a.graph, [(b, s.sin(a) - 2 * c), (c, 0.4)])
    recorded = map(put, random_program(seed, [a, b, c], operations(s, s.where, s.less)))
    inputs = [points[0], np.sin(points[0]) - 0.8, np.full(LANES, 0.4)]
    expected = random_program(seed, inputs, operations(np, np.where, np.less))
    np.testing.assert_allclose(evaluate(list(recorded), [a], points), expected, rtol=1e-11, atol=1e-12)


def test_a_tape_large_enough_to_be_prefetched_matches_numpy():
    count = CACHED_ROWS // 2 + 1
    x, points = leaves(count), np.random.default_rng(0).uniform(-1, 1, (count, LANES))
    products = evaluate([x[k] * x[k - 1] + 2 for k in range(count)], x, points)
    np.testing.assert_allclose(products, points * np.roll(points, 1, axis=0) + 2, rtol=1e-14)


def test_sine_and_cosine_keep_their_digits_far_out_and_at_their_zeros():
    (x,) = leaves(1)
    points = np.resize([0, np.pi / 2, -np.pi / 2, np.pi, 1e-9, 3.0, -700.3, 12345.678], (1, LANES))
    expected = [np.sin(points[0]), np.cos(points[0])]
    np.testing.assert_allclose(evaluate([s.sin(x), s.cos(x)], [x], points), expected, rtol=1e-11)


def test_assignments_read_old_values_and_spare_the_other_lanes():
    a, b = leaves(2)
    lanes = np.arange(LANES) % 2 == 0
    rows = after([(a, b), (b, a + b)], [a, b], [[1.0], [10.0]], lanes)
    np.testing.assert_array_equal(rows, np.where(lanes, [[10], [11]], [[1], [10]]))


def test_a_nan_reaches_a_peak_but_not_the_unused_side_of_a_choice():
    a, b = leaves(2)
    chosen, largest = evaluate([s.where(s.less(0, a), a, b), s.peak([a, b, a])], [a, b], [[2.0], [np.nan]])
    assert (chosen == 2).all() and np.isnan(largest).all()


def solve(matrix, right, x, points):
    trials = {k: dict(zip(row, evaluate(row.values(), x, points), strict=True)) for k, row in matrix.items()}
    with np.errstate(all="ignore"):
        solution = Factors(matrix, trials, keep=lambda value: value).solve(right)
    return dict(zip(solution, evaluate(solution.values(), x, points), strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_elimination_matches_a_dense_solver_without_a_usable_diagonal(seed):
    random, size = np.random.default_rng(seed), 30
    x, points = leaves(1), random.uniform(0.5, 1.5, (1, LANES))
    fixed, moving = random.normal(size=(2, size, size)) * (random.random((2, size, size)) < 0.05)
    fixed += 4 * np.eye(size)[random.permutation(size)]
    right = random.normal(size=size)
    matrix = {
        i: {j: fixed[i, j] + moving[i, j] * x[0] for j in range(size) if fixed[i, j] or moving[i, j]}
        for i in range(size)
    }
    solution = solve(matrix, dict(enumerate(right)), x, points)
    expected = np.transpose([np.linalg.solve(fixed + moving * point, right) for point in points[0]])
    np.testing.assert_allclose([solution[k] for k in range(size)], expected, rtol=1e-7, atol=1e-9)


def test_no_pivot_vanishes_when_a_flag_swaps_the_entries_of_a_row():
    (flag,), points = leaves(1), np.arange(LANES)[None] % 2
    solution = solve({0: {0: flag, 1: 1 - flag}, 1: {0: 1.0, 1: 2.0}}, {0: 1.0, 1: 8.0}, [flag], points)
    np.testing.assert_allclose([solution[0], solution[1]], np.where(points, [[1], [3.5]], [[6], [1]]))


def test_pruning_drops_a_chain_of_meters_but_nothing_that_feeds_back():
    matrix = {0: {0: 1.0, 1: 1.0}, 1: {0: 1.0, 1: 2.0}, 2: {1: 1.0, 2: 1.0}, 3: {2: 1.0, 3: 1.0}}
    assert list(prune(matrix, wanted=[0])) == [0, 1]
    assert list(prune(matrix, wanted=[0, 2])) == [0, 1, 2]


def newton(residual, targets):
    """The phasor method on residual(x, target) = 0, from x = -1."""
    pinned = leaves(OUTPUTS - FIRST_PINNED + 3)
    share, size, (x, target, marked) = pinned[SHARE - FIRST_PINNED], pinned[SIZE - FIRST_PINNED], pinned[-3:]
    change = residual(x, target) / Differentiator(x.graph, [x])(residual(x, target))[0]
    routines = {
        Routine.MARK: [(marked, x)],
        Routine.CORRECT: [(size, change**2), (x, x - change)],
        Routine.RETAKE: [(x, marked + share * (x - marked))],
    }
    tape = assemble(x.graph, [routines.get(routine, []) for routine in Routine], pinned)
    memory = allocate(tape.rows)
    memory[OUTPUTS], memory[OUTPUTS + 1] = -1.0, targets
    solved, stuck = phasor_method(tape, memory, EVERY, 12)
    return memory[OUTPUTS], solved, stuck


@pytest.mark.parametrize("gain", [3.0, 40.0, 400.0])
def test_newtons_method_finds_the_solution_between_two_limits_that_it_leaps_over(gain):
    def regulator(x, target):
        demand = gain * (target - x)
        return x - s.where(s.less(1, demand), 1.0, s.where(s.less(demand, -1), -1.0, demand))

    targets = np.linspace(-0.99, 0.99, LANES)
    found, solved, _ = newton(regulator, targets)
    assert solved.all()
    np.testing.assert_allclose(found, gain * targets / (1 + gain), atol=1e-9)


def test_newtons_method_stops_at_the_jump_of_a_flag_that_has_no_solution():
    targets = np.linspace(-0.99, 0.99, LANES)
    found, solved, stuck = newton(lambda x, target: x + 1 - 2 * s.less(x, target), targets)
    assert stuck.all() and not solved.any()
    np.testing.assert_allclose(found, targets, atol=5e-3)
