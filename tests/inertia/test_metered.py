"""A rotor's own angle or speed, with its electrical power."""

from functools import cache

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import cholesky, solve_triangular

from uqlib import identify_swing
from uqlib.inertia.frames import Frames
from uqlib.inertia.kalman import Variances, lagged, smooth, whiten
from uqlib.swing import SwingWarning

pytestmark = pytest.mark.filterwarnings("error")
INERTIA, TIME = 0.03, np.arange(300) / 30


def electrical(time, angle):
    """A fault that falls between samples, then a weaker line to a grid whose own angle wanders."""
    peak = np.where(time < 1.01, 2.0, np.where(time < 1.11, 0.4, 1.7))
    return peak * np.sin(angle + 0.3 * np.sin(np.maximum(time - 1, 0) / 2) ** 2)


@cache
def fault(gain=0.0, lag=3.0):
    def slope(time, state):
        angle, speed, extra = state
        return (
            speed,
            (0.8 + extra - electrical(time, angle) - 0.01 * speed) / INERTIA,
            -(gain * speed + extra) / lag,
        )

    start = [np.arcsin(0.4), 0, 0]
    angle, speed, _ = solve_ivp(slope, (0, 10), start, t_eval=TIME, rtol=1e-8, atol=1e-10, max_step=0.05).y
    return angle, speed, electrical(TIME, angle)


def measured(seed=0, *governor):
    return np.random.default_rng(seed).normal(fault(*governor), [[0.003], [0.02], [0.004]])


def ring_down():
    """Time, angle and power of a free swing: a single tone, with no event to help."""
    time, start = np.arange(400) / 50, [np.arcsin(0.8 / 1.8) + 0.3, 0]

    def slope(_, state):
        return state[1], (0.8 - 1.8 * np.sin(state[0]) - 0.012 * state[1]) / INERTIA

    angle = solve_ivp(slope, (0, 8), start, t_eval=time, rtol=1e-9, atol=1e-11).y[0]
    return time, *np.random.default_rng(1).normal([angle, 1.8 * np.sin(angle)], 0.003)


def moving_average(signal, frames):
    return np.convolve(np.pad(signal, frames // 2, "edge"), np.ones(frames) / frames, "valid")


def test_the_kalman_filter_is_the_dense_cholesky_factor():
    generator = np.random.default_rng(0)
    steps = generator.uniform(0, 0.3, 11)
    noise = Variances(generator.uniform(0.01, 0.1, 12), *generator.uniform(0, 1, (3, 11)))
    time = np.append(0, np.cumsum(steps))
    signal = np.zeros((12, 12))
    for k, h in enumerate(steps):
        since = np.where(np.arange(12) > k, time - time[k + 1], np.nan)
        # White acceleration over an interval is two independent kicks.
        parts = [
            (noise.angle[k], 1 + 0 * since),
            (noise.speed[k], since + h / 2),
            (noise.speed[k] / 12, h + 0 * since),
        ]
        for variance, response in [*parts, (noise.acceleration[k], since**2 / 2)]:
            signal += variance * np.outer(np.nan_to_num(response), np.nan_to_num(response))
    covariance, columns = signal + np.diag(noise.frame), generator.normal(size=(12, 2))
    expected = solve_triangular(cholesky(covariance, lower=True), columns, lower=True)
    assert whiten(steps, noise, columns)[0] == pytest.approx(expected)
    removed, variance = smooth(steps, noise, columns)
    assert columns - removed == pytest.approx(signal @ np.linalg.solve(covariance, columns))
    assert variance == pytest.approx(
        np.diag(signal - signal @ np.linalg.solve(covariance, signal)), abs=1e-12
    )


def test_integrals_and_lags_against_closed_forms():
    errors = []
    for rate in (30, 60):
        time = np.arange(2 * rate + 1) / rate
        twice = Frames(time, [np.sin(7 * time)]).integrals(np.sin(7 * time))[1]
        errors.append(np.abs(twice - (time / 7 - np.sin(7 * time) / 49)).max())
    assert errors[0] < 1e-4 and errors[0] / errors[1] > 12  # of fourth order
    assert lagged(np.diff(time), time, 0.3) == pytest.approx(time + 0.3 * np.expm1(-time / 0.3))


def test_angle_or_speed_with_or_without_mechanical_power(finds):
    angle, speed, power = measured()
    for given in ({"angle": angle + 1000, "power": 0.8}, {"speed": speed}, {"angle": angle, "speed": speed}):
        fit = identify_swing(TIME, **given, electrical_power=power)
        assert finds(fit, INERTIA, within=0.015)
    assert fit.damping.value == pytest.approx(0.01, abs=3 * fit.damping.std)
    assert np.abs(fit.angle.value - fault()[0]).max() < 0.01
    assert fit.noise == pytest.approx([0.003, 0.02], rel=0.3)
    assert fit.initial.value == pytest.approx([np.arcsin(0.4), 0], abs=0.02)
    given = identify_swing(TIME, angle, electrical_power=power, damping=0.01)
    assert finds(given, INERTIA, within=0.015) and (given.damping.value, given.damping.std) == (0.01, 0)


@pytest.mark.parametrize("governor", [(0.0, 3.0), (0.1, 3.0), (0.04, 0.06), (-0.01, 0.4)], ids=str)
def test_intervals_hold_under_no_slow_fast_and_hydro_governors(governor):
    """The fast one, if ignored, takes 7% off the inertia."""
    fits = [
        identify_swing(TIME, a, electrical_power=p) for a, _, p in (measured(s, *governor) for s in range(15))
    ]
    errors = np.array([fit.inertia.value - INERTIA for fit in fits])
    assert abs(errors.mean()) < 0.02 * INERTIA
    assert np.sum(np.abs(errors) < [2 * fit.inertia.std for fit in fits]) >= 13
    assert all(fit.status == "ok" and fit.damping.value >= 0 for fit in fits)
    scores = [(fit.angle.value - fault(*governor)[0]) / fit.angle.std for fit in fits]
    assert np.std(scores) == pytest.approx(1, abs=0.25)


def test_drop_outs_repeats_spikes_and_several_machines(finds):
    angle, _, power = measured()
    angle[np.random.default_rng(0).random(300) < 0.1] = np.nan
    angle[90:105], power[150:180] = np.nan, np.nan
    angle[250] += 0.5
    power[220] = 0
    rows = np.sort(np.append(np.arange(300), [60, 61, 200]))
    fit = identify_swing(
        TIME[rows], np.c_[angle, angle][rows], electrical_power=np.c_[power, 100 * power][rows]
    )
    assert finds(fit, np.array([1, 100]) * INERTIA, within=0.03)
    assert fit.inertia.value[1] == pytest.approx(100 * fit.inertia.value[0], rel=1e-6)


def test_two_labelled_events_are_pooled(finds):
    angle, _, power = np.hstack([measured(0), measured(1)])
    fit = identify_swing(
        np.tile(TIME, 2), angle, electrical_power=power, trajectory=np.repeat(["a", "b"], 300)
    )
    assert finds(fit, INERTIA, within=0.015)


def test_a_step_in_load_gives_the_inertia_from_the_jump_alone(finds):
    noise = np.random.default_rng(0).standard_normal((2, 300))
    speed = -np.maximum(TIME - 2, 0) * 0.1 / INERTIA + 0.02 * noise[0]
    power = np.where(TIME < 2, 0.8, 0.9) + 0.001 * noise[1]
    assert finds(identify_swing(TIME, speed=speed, electrical_power=power, damping=0), INERTIA, 0.03)


@pytest.mark.parametrize("level", [0.0, 0.01])
@pytest.mark.parametrize("seed", range(3))
def test_a_quiet_record_gives_no_number(level, seed):
    angle, power = np.random.default_rng(seed).normal(0.8, level, (2, 300))
    with pytest.warns(SwingWarning, match="does not determine"):
        fit = identify_swing(TIME, angle, electrical_power=power)
    assert fit.status == "undetermined" and not fit.inertia.determined


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t, a, p: (t, a, -p), "wrong sign"),
        (lambda t, a, p: (t[2:], a[:-2], p[2:]), "angle or speed seems delayed"),
        (lambda t, a, p: (t, a, moving_average(p, 5)), "power is smoothed"),
        (lambda t, a, p: (t, a, moving_average(p, 11)), "power is smoothed"),
        (lambda t, a, p: (t, np.degrees(a) / 20, 0.8 + (p - 0.8) / 20), "degrees"),
    ],
)
@pytest.mark.parametrize("event", [True, False])
def test_a_flaw_is_named_or_does_no_harm(spoil, cause, event, recwarn):
    time, angle, power = spoil(*((TIME, *measured()[::2]) if event else ring_down()))
    fit = identify_swing(time, angle, electrical_power=power)
    low, high = fit.inertia.interval()
    assert low < INERTIA < high and not fit.damping.value < 0
    if fit.status == "ok":
        assert event and fit.inertia.value == pytest.approx(INERTIA, rel=0.03)
    else:
        assert fit.status == "misfit" and cause in str(recwarn[0].message)
        assert recwarn[0].filename == __file__


def test_channels_that_disagree_are_named():
    angle, speed, power = measured()
    with pytest.warns(SwingWarning, match="give inertias from"):
        assert identify_swing(TIME, angle, speed=speed / 377, electrical_power=power).status == "misfit"


def test_wrong_units_and_too_few_rows_are_refused():
    angle, speed, power = measured()
    for wrong, message in [
        ({"angle": np.degrees(angle)}, "in degrees"),
        ({"angle": None, "speed": np.degrees(speed)}, "in degrees"),
        ({"time": 1000 * TIME}, "milliseconds"),
        ({"time": 45000 + TIME / 86400}, "days"),
        ({"angle": np.where(TIME < 0.3, angle, np.nan)}, "too few times"),
    ]:
        with pytest.raises(ValueError, match=message):
            identify_swing(**{"time": TIME, "angle": angle, "electrical_power": power} | wrong)


def test_a_drift_of_many_turns_is_not_taken_for_degrees(finds):
    angle, _, power = measured()
    assert finds(identify_swing(TIME, angle + 3 * TIME, electrical_power=power), INERTIA, within=0.015)


@pytest.mark.parametrize("unit", [1 / (2 * np.pi), 1 / 377])
def test_a_speed_in_hertz_or_per_unit_is_never_ok(unit):
    _, speed, power = measured()
    with pytest.warns(SwingWarning, match="speed_unit"):
        fit = identify_swing(TIME, speed=unit * speed, electrical_power=power)
    assert fit.status == "misfit" and not fit.inertia.determined


def test_a_stated_unit_settles_the_doubt(finds):
    _, speed, power = measured()
    for values, unit in [(speed / (2 * np.pi), "Hz"), (50 + speed / (2 * np.pi), "Hz"), (speed, "rad/s")]:
        fit = identify_swing(
            TIME, speed=values, speed_unit=unit, electrical_power=power - 0.7
        )  # a light load
        assert finds(fit, INERTIA, within=0.015)
    with pytest.warns(SwingWarning, match="on their own rating"):
        fit.inertia_constant(60, rating=100)
    with pytest.raises(ValueError, match="speed_unit"):
        identify_swing(TIME, speed=speed, speed_unit="rpm", electrical_power=power)


def test_the_stators_loss_is_added_to_the_metered_power():
    angle, _, air_gap = measured()
    ra, voltage = 0.02, np.full(300, 0.9)
    metered = (np.sqrt(1 + 4 * ra / 0.81 * air_gap) - 1) / (2 * ra / 0.81)  # air_gap = P + ra (P / V)^2
    exact, plain, corrected = (
        identify_swing(TIME, angle, electrical_power=power, **more).inertia.value
        for power, more in [
            (air_gap, {}),
            (metered, {}),
            (metered, {"machine": {"ra": ra}, "voltage": voltage}),
        ]
    )
    assert plain < 0.98 * exact and corrected == pytest.approx(exact, rel=1e-3)
    with pytest.raises(ValueError, match="one base"):
        identify_swing(TIME, angle, electrical_power=100 * metered, machine={"ra": ra})


def test_rows_in_any_order_with_a_measured_mechanical_power(finds):
    angle, _, power = measured()
    generator = np.random.default_rng(0)
    rows, mechanical = generator.permutation(300), generator.normal(0.8, 1e-3, 300)
    fit = identify_swing(TIME[rows], angle[rows], mechanical, electrical_power=power[rows])
    assert finds(fit, INERTIA, within=0.015)


def test_shooting_is_no_method_for_meters(finds):
    angle, _, power = measured()
    with pytest.warns(SwingWarning, match="method applies to coupling"):
        assert finds(identify_swing(TIME, angle, electrical_power=power, method="shooting"), INERTIA, 0.015)


@pytest.mark.parametrize("seed", range(4))
def test_an_unknown_step_in_mechanical_power_gives_no_wrong_interval(seed):
    def slope(time, state):
        return state[1], (0.8 + 0.1 * (time > 2) - 1.7 * np.sin(state[0]) - 0.01 * state[1]) / INERTIA

    time = np.arange(500) / 50
    angle = solve_ivp(slope, (0, 10), [np.arcsin(0.8 / 1.7), 0], t_eval=time, rtol=1e-8, max_step=0.05).y[0]
    noise = np.random.default_rng(seed).normal(0, 1e-3, (2, 500))
    with pytest.warns(SwingWarning):
        fit = identify_swing(time, angle + noise[0], electrical_power=1.7 * np.sin(angle) + 2 * noise[1])
    low, high = fit.inertia.interval()
    assert low < INERTIA < high
