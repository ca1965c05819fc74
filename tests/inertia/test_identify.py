import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from uqlib import identify_swing
from uqlib.swing import Network, SwingSystem, SwingWarning, noisy_record, one_bus, two_bus

pytestmark = pytest.mark.filterwarnings("error")
KNOWN = {"coupling": 0.2, "damping": 0.15, "initial": (0.1, 0.1)}
POWERS = np.linspace(0.08, 0.18, 100)


@pytest.mark.parametrize("system", [one_bus(), two_bus()], ids=["one bus", "two buses"])
def test_collocation_finds_the_least_squares_optimum_and_reports_the_bound(system):
    time, power, truth = grid = system.grid()
    labels = noisy_record(grid, 5025, 0.01, seed=0)
    unlabelled = time, np.full_like(truth, np.nan), power
    record = [np.concatenate(parts) for parts in zip(unlabelled, labels, strict=True)]
    collocated, shooting = (
        identify_swing(*record, 0.2, 0.15, system.initial, method=m) for m in ("collocation", "shooting")
    )
    bound = system.cramer_rao(5025, 0.01) * system.inertia
    assert np.all(np.abs(collocated.inertia.value - shooting.inertia.value) < 0.05 * bound)
    assert collocated.inertia.std == pytest.approx(bound, rel=0.1)
    assert collocated.inertia.value[-1] == pytest.approx(system.inertia[-1], rel=1e-3)
    assert np.linalg.norm(collocated.angle.value[: len(time)] - truth) < 1e-3 * np.linalg.norm(truth)
    assert collocated.angle.std == pytest.approx(shooting.angle.std, rel=0.01, abs=1e-7)


def test_every_interval_is_calibrated(record_of):
    time, truth, power = record_of(noise=0)
    generator, scores = np.random.default_rng(0), []
    for _ in range(100):
        fit = identify_swing(time, truth + 0.02 * generator.standard_normal(201), power, 0.2)
        pairs = (fit.inertia, 0.4), (fit.damping, 0.15), (fit.initial[1], 0.1), (fit.angle[70], truth[70])
        scores.append([(part.value - exact) / part.std for part, exact in pairs])
    assert np.sqrt(np.mean(np.square(scores), axis=0)) == pytest.approx(np.ones(4), abs=0.2)


@pytest.mark.parametrize("seed", range(8))
def test_random_machines_need_no_tuning(record_of, finds, method, seed):
    generator = np.random.default_rng(seed)
    coupling, tone = 10 ** generator.uniform([-2, -1.3], [3, 2])
    cycles, loading = 10 ** generator.uniform(0.3, 1.7), generator.uniform(-0.6, 0.6)
    inertia, time = (
        coupling / tone**2,
        np.sort(generator.uniform(0, cycles * 6.3 / tone, int(60 + 8 * cycles))),
    )
    damping, initial = (
        generator.uniform(0, 0.8) * inertia * tone / cycles,
        (loading + generator.uniform(0.2, 0.6), 0),
    )
    record = record_of(inertia, damping, coupling, loading * coupling, initial, time, noise=0.02, seed=seed)
    assert finds(identify_swing(*record, coupling, method=method), inertia, within=0.02)


@pytest.mark.parametrize(
    ("settings", "within"),
    [
        ({"noise": 0}, 1e-5),
        ({"power": POWERS, "labels": 200, "inertia": 0.03}, 0.2),
        ({"power": POWERS, "labels": 200, "inertia": 30}, 0.03),
        ({"power": 0.3, "time": np.linspace(0, 60, 601), "noise": 0.002}, 0.03),
        ({"damping": -0.02, "initial": (0.4, 0), "time": np.linspace(0, 60, 201)}, 0.01),
        ({"inertia": 0.002, "damping": 1e-4, "initial": (1.2, 0), "time": np.linspace(0, 40, 1000)}, 1e-3),
        ({"inertia": 0.002, "damping": 4e-3, "initial": (0.7, 0), "time": np.linspace(0, 40, 1200)}, 0.02),
    ],
    ids=[
        "no noise",
        "fast and sparse",
        "slow and sparse",
        "pole slips",
        "growing",
        "60 swings",
        "brief ring",
    ],
)
def test_hard_records(record_of, finds, method, settings, within):
    fit = identify_swing(*record_of(**settings), 0.2, method=method)
    assert finds(fit, settings.get("inertia", 0.4), within)


def test_a_swing_faster_than_any_trajectorys_labels_is_not_taken_for_noise(record_of, finds):
    record = record_of(0.01, 0.002, power=POWERS[:40], labels=200)
    assert finds(identify_swing(*record, 0.2), 0.01, within=0.01)


def test_the_same_record_in_other_forms_gives_the_same_inertia(record_of, method):
    time, angle, power = record_of(power=0.19, initial=(-0.5, 1.5))
    assert angle.max() > np.pi
    expected = identify_swing(time, angle, power, 0.2, method=method).inertia
    order, holes = np.random.default_rng(0).permutation(201), np.full(5, np.nan)
    forms = {
        "shuffled": (time[order], angle[order], 0.19, 0.2),
        "far from zero": (time + 1.7e9, angle + 200 * np.pi, power, 0.2),
        "time stamps": (
            pd.Series(pd.Timestamp("2024-03-31", tz="UTC") + pd.to_timedelta(time, "s")),
            list(angle),
            power,
            0.2,
        ),
        "wrapped": (time, (angle + np.pi) % (2 * np.pi) - np.pi, power, 0.2),
        "copied rows": (np.tile(time, 3), np.tile(angle, 3), 0.19, 0.2),
        "missing": (np.r_[time, holes, time[:5]], np.r_[angle, angle[:5], holes], 0.19, 0.2),
        "masked": (np.r_[time, 3.0], np.ma.masked_equal(np.r_[angle, -999], -999), 0.19, 0.2),
        "admittance": (
            time,
            angle,
            power,
            Network.from_admittance([[-0.2j, 0.2j], [0.2j, -0.2j]], [1, 1], True),
        ),
    }
    for name, arguments in forms.items():
        found = identify_swing(*arguments, method=method).inertia
        assert (found.value, found.std) == pytest.approx((expected.value, expected.std), rel=1e-3), name
    megawatts = identify_swing(time, angle, 100 * power, 20, method=method)
    assert megawatts.inertia.value == pytest.approx(100 * expected.value, rel=1e-4)
    for unit in (1e3, 1 / 86400):
        with pytest.warns(SwingWarning, match="milliseconds or days"):
            fit = identify_swing(unit * time, angle, power, 0.2, method=method)
        assert fit.status == "misfit" and fit.inertia.value == pytest.approx(
            unit**2 * expected.value, rel=1e-4
        )


def test_an_unknown_method_is_refused_with_the_known_ones(record_of):
    with pytest.raises(ValueError, match=r"collocation.*shooting"):
        identify_swing(*record_of(), 0.2, method="pinn")


def test_gaps_and_a_late_start(record_of, finds, method):
    time, angle, power = record_of()
    for kept in ((time < 4) | (time > 11), time > 5):
        fit = identify_swing(time[kept], angle[kept], power[kept], **KNOWN, method=method)
        assert finds(fit, 0.4, within=0.01)
    assert finds(identify_swing(time + 3, angle, power, **KNOWN, start=3, method=method), 0.4, within=0.01)


def test_trajectories_share_an_initial_state_only_if_the_record_agrees(record_of, finds, method):
    together = identify_swing(*record_of(power=[0.05, 0.1, 0.12]), 0.2, method=method)
    assert together.initial.value == pytest.approx([0.1, 0.1], abs=0.01)

    starts = [(0, -0.2), (0.1, 0.1), (1, 0)]
    parts = [record_of(power=0.1, initial=start, seed=seed) for seed, start in enumerate(starts)]
    record, names = np.concatenate(parts, axis=1), np.repeat(["a", "b", "c"], 201)
    apart = identify_swing(*record, 0.2, trajectory=names, method=method)
    assert finds(apart, 0.4, within=0.01)
    assert apart.initial.value == pytest.approx(np.array(starts), abs=0.01)
    assert finds(identify_swing(*record, 0.2, initial=starts, trajectory=names, method=method), 0.4, 0.01)


def test_a_step_in_power(record_of, finds, method):
    _, after, _ = record_of(power=0.15, initial=(np.pi / 6, 0), noise=0)
    time = np.arange(234) / 10
    angle = np.append(np.full(33, np.pi / 6), after) + np.random.default_rng(0).normal(0, 0.003, 234)
    power = np.where(np.arange(234) < 33, 0.1, 0.15)
    for keywords in ({}, {"trajectory": 0}):
        assert finds(identify_swing(time, angle, power, 0.2, method=method, **keywords), 0.4, within=0.02)


def test_three_machines_from_angles_or_speeds_or_with_one_unmeasured(finds, method):
    coupling = np.array([[1, 0.8, 0.3], [0.8, 0, 0.6], [0.3, 0.6, 0.5]])
    inertia, initial = np.array([0.03, 0.05, 0.02]), np.array([[0.8, 0.2, 0.3], [0, 0, 0]])
    system = SwingSystem(
        inertia, inertia / 3, coupling, initial, np.array([[0.5, 0.2, 0.1]]), np.linspace(0, 10, 301)
    )
    angle, speed = (
        part[0] + np.random.default_rng(0).normal(0, 0.01, (301, 3)) for part in system.simulate()
    )
    for measured in ({"angle": angle}, {"speed": speed}, {"angle": angle * [1, 1, np.nan]}):
        fit = identify_swing(
            system.time, power=[0.8, 0.2, 0.1], load=[0.3, 0, 0], coupling=coupling, method=method, **measured
        )
        assert finds(fit, inertia, within=0.02)
    assert fit.inertia_constant(50, rating=[1, 2, 1]).value == pytest.approx(
        fit.inertia.value * np.pi * [50, 25, 50]
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"initial": (np.pi / 6, 0)},
        {"initial": (np.pi / 6, 0), "noise": 0},
        {"time": np.linspace(0, 0.3, 201)},
        {"inertia": 1e-3, "damping": 1},
    ],
    ids=["at rest", "at rest without noise", "too short", "overdamped"],
)
def test_no_number_where_the_record_cannot_give_one(record_of, method, settings):
    with pytest.warns(SwingWarning, match="does not determine"):
        fit = identify_swing(*record_of(**settings), 0.2, method=method)
    assert fit.status == "undetermined" and np.isnan(fit.inertia.value)
    assert fit.inertia.interval() == (0, np.inf)
    assert "inertia  undetermined" in repr(fit)


def test_one_undetermined_machine_leaves_the_other_alone(method):
    system = replace(two_bus(), inertia=np.array([40, 0.13]))
    with pytest.warns(SwingWarning, match=r"inertia in column\(s\) \[0\]"):
        fit = identify_swing(
            *noisy_record(system.grid(), 300, 0.01, 0), 0.2, 0.15, system.initial, method=method
        )
    assert fit.inertia.determined.tolist() == [False, True]
    assert fit.inertia.value[1] == pytest.approx(0.13, rel=0.005)


@pytest.mark.parametrize(
    "wrong", [{"coupling": 0.204}, {"coupling": 0.3}, {"damping": 0.16}, {"initial": (0.1, 0.11)}]
)
def test_a_wrong_model_is_named_and_its_interval_is_not_wrong(record_of, method, wrong):
    with pytest.warns(SwingWarning) as caught:
        fit = identify_swing(*record_of(), **KNOWN | wrong, method=method)
    assert fit.status == "misfit" and "does not fit" in str(caught[0].message)
    low, high = fit.inertia.interval()
    assert low < 0.4 < high


def test_correlated_noise_widens_the_interval(record_of):
    time, truth, power = record_of(noise=0, time=np.linspace(0, 20, 1000))
    covered = 0
    for seed in range(20):
        noise = np.convolve(np.random.default_rng(seed).normal(0, 1e-3, 1009), np.ones(10), "valid")
        with pytest.warns(SwingWarning):  # such noise cannot be told from a misfit
            low, high = identify_swing(time, truth + noise, power, **KNOWN).inertia.interval()
        covered += low < 0.4 < high < 0.44
    assert covered >= 19


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "adam"}, "collocation.*shooting"),
        ({"angle": None}, "angle, speed or both"),
        ({"angle": np.zeros(7)}, r"angle has the shape \(7,\), but there are 201 times"),
        ({"angle": np.full(201, np.nan)}, "no row"),
        ({"angle": np.full(201, np.inf)}, "infinite"),
        ({"angle": ["n/e"] * 201}, "angle must hold numbers"),
        ({"angle": np.r_[0.1, 0.2, np.full(199, np.nan)]}, "2 measurements"),
        ({"angle": np.zeros((201, 31))}, "limits"),
        ({"time": np.zeros(201)}, "cannot determine"),
        ({"power": None}, "mechanical power"),
        ({"coupling": None}, "coupling.*or electrical_power"),
        ({"coupling": -0.2}, "not negative"),
        ({"damping": [0.1, 0.2]}, "damping has the shape"),
        ({"initial": (0.1, 0.1, 0.1)}, "initial must be"),
        ({"trajectory": [1, 2]}, "trajectory has the shape"),
        ({"start": 1.0}, "begins before"),
        ({"electrical_power": np.zeros(201)}, "coupling and initial cannot be used"),
    ],
)
def test_bad_input_is_refused_by_name(record_of, change, message):
    arguments = dict(zip(("time", "angle", "power"), record_of(), strict=True)) | KNOWN | change
    with pytest.raises(ValueError, match=message):
        identify_swing(**arguments)


def test_collocation_loads_neither_torch_nor_numba():
    script = (
        "import sys, numpy as np, uqlib as uq; t = np.linspace(0, 20, 99);"
        "uq.identify_swing(t, 1e-3 * np.cos(t), 0, 1);"
        "sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"angle": np.exp(1j * np.arange(201))}, "angle must hold numbers.*complex"),
        ({"angle": [[1, 2], [1]]}, "angle must hold numbers"),
        ({"coupling": -0.2j}, "coupling must hold numbers"),
        ({"start": "noon"}, "start must be one time"),
        ({"speed": 1 + 1e-3 * np.sin(np.arange(201))}, "per unit"),
        ({"speed": 50 + 0.1 * np.sin(np.arange(201))}, "hertz"),
        ({"angle": np.c_[np.sin(np.arange(201)), np.zeros(201)], "power": 0}, "column 1 is 0 throughout"),
    ],
)
def test_other_quantities_are_not_taken_for_ours(record_of, change, message):
    test_bad_input_is_refused_by_name(record_of, change, message)


def test_a_measured_mechanical_power_does_not_split_the_record(record_of, finds):
    time, angle, power = record_of()
    power = power + np.random.default_rng(0).normal(0, 1e-5, 201)
    fit = identify_swing(time, angle, power, **KNOWN)
    assert finds(fit, 0.4, within=0.02)
    assert fit.inertia.value == identify_swing(time, angle, power, **KNOWN, trajectory=0).inertia.value


def test_start_as_a_time_stamp_and_missing_values_of_pandas(record_of, finds):
    time, angle, _ = record_of()
    stamps = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(time, unit="s")
    angles = np.where(time == 3, pd.NA, angle)
    assert finds(identify_swing(stamps[10:], angles[10:], 0.1, **KNOWN, start=stamps[0]), 0.4, within=0.02)


def test_a_swing_with_no_coupling_gives_no_interval(method):
    time = np.arange(500) / 50
    angle = 0.5 + 0.4 * np.exp(-time / 6) * np.cos(7 * time) + np.random.default_rng(0).normal(0, 0.003, 500)
    with pytest.warns(SwingWarning):
        assert not identify_swing(time, angle, 0.8, coupling=0, method=method).inertia.determined
