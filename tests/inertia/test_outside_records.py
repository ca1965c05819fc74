"""Records made by other people's programs. UQLIB_REFERENCE_DATA names the folder that holds them."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat

import uqlib as uq
from uqlib.inertia.frames import Frames
from uqlib.inertia.terminal import Terminal
from uqlib.swing import SwingWarning

FOLDER = Path(os.environ.get("UQLIB_REFERENCE_DATA", ""))
pytestmark = pytest.mark.skipif(not FOLDER.name, reason="UQLIB_REFERENCE_DATA is not set")


def after_the_trip(name):
    time, degrees = uq.read_table(FOLDER / "psse" / name).to_numpy().T
    return time[time > 1], np.radians(degrees[time > 1])


def test_the_published_one_bus_data(method):
    data = loadmat(FOLDER / "swing-1bus/swingEquation_inference.mat")
    time, power = np.meshgrid(data["t"], data["x"])
    fit = uq.identify_swing(time.ravel(), data["usol"].ravel(), power.ravel(), coupling=0.2, method=method)
    assert fit.status == "ok"
    assert (fit.inertia.value, fit.damping.value) == pytest.approx((0.4, 0.15), rel=2e-3)
    assert fit.initial.value == pytest.approx([0.1, 0.1], abs=1e-3)


def test_a_classical_machine_in_psse(method):
    terminal = 1.04 * np.exp(1j * np.radians(1.3118))
    internal = terminal + 0.2995j * np.conj((0.5 - 0.20228j) / terminal)
    coupling = abs(internal) * 1.05 / (0.2995 + 0.1)
    fit = uq.identify_swing(*after_the_trip("Test01/Test01_delta.csv"), 0.5, coupling, method=method)
    low, high = fit.inertia_constant(60).interval()
    assert fit.status == "ok" and low < 3.148 < high
    assert fit.inertia_constant(60).value == pytest.approx(3.148, rel=0.01)
    assert fit.damping.value * 120 * np.pi == pytest.approx(2, rel=0.02)


def test_a_round_rotor_machine_does_not_fit_the_classical_model():
    time, angle = after_the_trip("GENROU/TEST_GENROU.csv")
    with pytest.warns(SwingWarning) as caught:
        fit = uq.identify_swing(time[::8], angle[::8], 1.0, coupling=1 / np.sin(angle[-1]))
    assert fit.status == "misfit" and "does not fit" in str(caught[0].message)
    assert fit.inertia.interval() == (0, np.inf)


def psse_machines(event):
    """Time, and each channel of the six machines at bus 102 on their own ratings, with that bus's voltage."""
    names = uq.read_table(FOLDER / "psse/MultiGen/line_trip_results.csv").columns
    table = uq.read_table(FOLDER / f"psse/MultiGen/{event}_trip_results.csv").set_axis(names, axis=1)[:1600]
    ratings = {"EG": 22.92, "ND": 1.0, "RG": 54.51, "SG": 41.1, "SH": 14.6, "WG": 58.17}
    angle, speed, active, reactive = (
        table[[f"{kind} 102[BUS 2 LV 20.000]{name}" for name in ratings]].to_numpy()
        for kind in ("ANGL", "SPD", "POWR", "VARS")
    )
    voltage, phase = (np.tile(table[[f"{kind} 102 [BUS 2 LV 20.000]"]], 6) for kind in ("VOLT", "ANGL"))
    terminal = {"terminal_angle": np.radians(phase), "voltage": voltage}
    terminal["reactive_power"] = reactive / list(ratings.values())
    machine = {"ra": 0, "xl": 0.1, "xq": 1.35, "xq1": 0.6, "xq2": 0.2, "Tq10": 1.0, "Tq20": 0.05}
    signals = {
        "angle": {"angle": np.radians(angle)},
        "speed": {"speed_unit": "rad/s", "speed": 120 * np.pi * speed},
        "terminal": terminal | {"machine": machine},
        "terminal without data": terminal,
    }
    return table["Time(s)"], active / list(ratings.values()), signals


@pytest.mark.filterwarnings("ignore:The record does not determine")
@pytest.mark.parametrize("event", ["line", "gen"])
@pytest.mark.parametrize("signal", ["angle", "speed", "terminal", "terminal without data"])
def test_six_metered_machines_in_psse(event, signal):
    time, power, signals = psse_machines(event)
    fit = uq.identify_swing(time, electrical_power=power, **signals[signal])
    found = fit.inertia_constant(60)
    low, high = found.interval()
    assert fit.status != "misfit" and found.determined.sum() >= (5 if "without" in signal else 6)
    assert np.all((low < 3.54) & (high > 3.54))
    assert np.nanmedian(np.abs(found.value / 3.54 - 1)) < (0.06 if "without" in signal else 0.03)


def test_the_load_angle_is_psses():
    time, power, signals = psse_machines("gen")
    given = signals["terminal"]
    active, reactive = power[:, 0], given["reactive_power"][:, 0]
    frames = Frames(time.to_numpy(), [active, reactive])
    terminal = Terminal(frames, given["voltage"][:, 0], active + 1j * reactive, given["machine"] | {"S10": 0})
    expected = (signals["angle"]["angle"] - given["terminal_angle"])[:, 0]
    found = terminal.load_angle_and_loss(np.zeros(terminal.unknowns))[0]
    assert found == pytest.approx(expected, abs=0.01 * np.ptp(expected))
