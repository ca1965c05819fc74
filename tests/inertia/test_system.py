import numpy as np
import pandas as pd
import pytest
from scipy.signal import step

import uqlib as uq
from uqlib.swing import SwingWarning

pytestmark = pytest.mark.filterwarnings("error::uqlib.inertia.SwingWarning")
ENERGY, LOSS = 200_000, 1000


def trace(rate=50, start=7.31, seconds=30, noise=0.0, seed=0):
    """One rotor, a governor of 4,000 MW/Hz with a lag of 8 s, and loads of 400 MW/Hz."""
    fine = np.linspace(0, 60, 6001)
    fall = step(([8 * LOSS, LOSS], np.polyadd(np.polymul([2 * ENERGY / 50, 400], [8, 1]), [4000])), T=fine)[1]
    time = np.arange(0, seconds, 1 / rate)
    return time, np.random.default_rng(seed).normal(50 - np.interp(time - start, fine, fall), noise)


@pytest.mark.parametrize(
    ("rate", "start", "seconds"), [(50, 7.31, 30), (10, 500.04, 530), (120, 0.2, 3), (25, 1, 5)]
)
def test_the_event_is_found_wherever_it_starts(rate, start, seconds):
    time, hertz = trace(rate, start, seconds)
    assert uq.system_inertia(time, hertz, LOSS, relief=0).value == pytest.approx(ENERGY, rel=0.02)
    assert uq.system_inertia(time, hertz, LOSS).value == pytest.approx(ENERGY, rel=0.05)


def test_intervals_cover_under_noise():
    found = [uq.system_inertia(*trace(noise=1e-3, seed=seed), LOSS, relief=0) for seed in range(10)]
    assert np.median([estimate.value for estimate in found]) == pytest.approx(ENERGY, rel=0.06)
    assert sum(low < ENERGY < high < 2 * low for low, high in (e.interval() for e in found)) >= 9


def test_the_same_event_in_other_forms():
    time, hertz = trace(noise=2e-4)
    expected = uq.system_inertia(time, hertz, LOSS).value
    stamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(time, "s")
    holes = np.where(np.arange(len(time)) % 50 == 3, 0, hertz)
    for arguments in (
        (stamps[::-1], hertz[::-1], LOSS),
        (time, 100 - hertz, -LOSS),
        (time, 1.2 * hertz, LOSS),
    ):
        assert uq.system_inertia(*arguments).value == pytest.approx(expected, rel=1e-3)
    assert uq.system_inertia(time, holes, LOSS).value == pytest.approx(expected, rel=0.03)
    assert uq.system_inertia(time, hertz, LOSS, relief=0.2).value == pytest.approx(0.8 * ENERGY, rel=0.02)


def test_places_are_averaged_and_their_jump_in_phase_is_left_out():
    time, hertz = trace(noise=2e-4)
    swing = 0.01 * np.sin(5 * np.maximum(time - 7.31, 0))
    places = hertz[:, None] + np.outer(swing, [1, -1])
    places[np.searchsorted(time, 7.31)] -= 0.3
    assert uq.system_inertia(time, places, LOSS).value == pytest.approx(ENERGY, rel=0.05)
    with pytest.warns(SwingWarning, match="Average several places"):
        assert not uq.system_inertia(time, places[:, 0], LOSS).determined


def test_voltages_show_a_relief_that_the_frequency_cannot():
    """Loads of 30 GW go as the voltage to the power 1.3, which dips by 0.8% and stays there."""
    (time, hertz), relief = trace(noise=2e-4), 30_000 * 1.3 * 0.008 / LOSS
    hertz, voltage = 50 + (1 - relief) * (hertz - 50), np.outer(1 - 0.008 * (time > 7.31), [230, 400])
    assert uq.system_inertia(time, hertz, LOSS).value > 1.3 * ENERGY
    found = uq.system_inertia(time, hertz, LOSS, voltage=voltage, demand=30_000)
    assert found.value == pytest.approx(ENERGY, rel=0.1)
    assert found.interval()[0] < found.interval(0.5)[0] < found.value < found.interval()[1]


def test_a_grid_with_governors_and_voltage_dependent_loads():
    case, trip = "ieee39/ieee39_full.xlsx", [uq.GeneratorTrip("GENROU_8", 1.0)]
    grid = uq.GridModel(case, {}, {"f": uq.Frequency()}, t_end=4, events=trip, loads="current")
    run = grid.simulate([[]], engine="andes", workers=1).isel(sample=0)
    energy = grid.mva * uq.describe_case(case)["GENROU"].M.drop("GENROU_8").sum() / 2
    low, high = uq.system_inertia(run.time, run.f, loss=321.5).interval()
    assert energy / 2.5 < low < energy < high < 1.5 * energy


@pytest.mark.parametrize(
    ("time", "hertz", "loss", "cause"),
    [
        (*trace(rate=1), LOSS, "sampling is too slow"),
        (1000 * trace()[0], trace()[1], LOSS, "time in seconds"),
        (*(part[(trace()[0] < 7.2) | (trace()[0] > 8)] for part in trace()), LOSS, "frames are missing"),
        (*trace(start=100, noise=1e-3), LOSS, "No event"),
        (*trace(start=100), LOSS, "No event"),
        (*trace(), -LOSS, "negative loss|sign of loss"),
        (*trace(start=-0.5), LOSS, "before the event"),
    ],
)
def test_a_trace_that_cannot_tell_says_why(time, hertz, loss, cause):
    with pytest.warns(SwingWarning, match=cause):
        found = uq.system_inertia(time, hertz, loss)
    assert np.isnan(found.value) and found.interval() == (0, np.inf)


def test_bad_input_is_refused_by_name():
    time, hertz = trace()
    for arguments, message in [
        ((time, hertz - 50, LOSS), "hertz"),
        ((time, hertz[1:], LOSS), "shape"),
        ((time / 86400, hertz, LOSS), "days"),
        ((time, hertz, 0), "loss must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            uq.system_inertia(*arguments)
    for more, message in [({"voltage": hertz}, "together"), ({"voltage": hertz, "demand": 30}, "in MW")]:
        with pytest.raises(ValueError, match=message):
            uq.system_inertia(time, hertz, LOSS, **more)
