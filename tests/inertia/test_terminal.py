"""What a PMU measures, and its exports. The record is of Kundur's machine 1, after a line trip."""

import numpy as np
import pandas as pd
import pytest

import uqlib as uq
from uqlib.inertia.frames import Frames
from uqlib.inertia.terminal import Terminal
from uqlib.swing import SwingWarning

pytestmark = pytest.mark.filterwarnings("error::uqlib.inertia.SwingWarning")
H, MVA, KV = 6.5, 900, 20
MACHINE = {"ra": 0, "xl": 0.06, "xq": 1.7, "xq1": 0.55, "xq2": 0.25, "Tq10": 0.4, "Tq20": 0.05}


@pytest.fixture(scope="module")
def exact():
    """At 120 frames a second, on the machine's rating."""
    outputs = {name: ("GENROU", name, 1) for name in ("delta", "Pe", "Qe")} | {n: ("Bus", n, 1) for n in "av"}
    events = [uq.LineTrip("Line_8", 1.0)]
    grid = uq.GridModel("kundur/kundur_full.xlsx", {}, outputs, t_end=6, step=1 / 120, events=events)
    run = grid.simulate([[]], engine="andes", workers=1).isel(sample=0)
    return pd.DataFrame(
        {"time": run.time, "rotor": run.delta, "terminal_angle": run.a, "voltage": run.v}
        | {"electrical_power": run.Pe / 9, "reactive_power": run.Qe / 9}
    )


@pytest.fixture(scope="module")
def record(exact):
    frames = exact.drop(columns="rotor").iloc[1::2].reset_index(drop=True)
    return frames + np.random.default_rng(0).normal(0, [0, 2e-4, 2e-4, 5e-4, 5e-4], frames.shape)


def assert_finds(fit, error, width, rating=1):
    found = fit.inertia_constant(60, rating)
    low, high = found.interval()
    assert fit.status == "ok" and low < H < high and high - low < 2 * width * H
    assert found.value == pytest.approx(H, rel=error)


def test_the_load_angle_is_the_simulators(exact):
    time, rotor, angle, voltage, active, reactive = exact.to_numpy().T
    terminal = Terminal(
        Frames(time, [active, reactive]), voltage, active + 1j * reactive, MACHINE | {"S10": 0}
    )
    scores = np.zeros(terminal.unknowns)
    scores[len(terminal.names)] = -0.5 / 0.35  # the trip is at the start of its interval
    assert terminal.load_angle_and_loss(scores)[0] == pytest.approx(
        rotor - angle, abs=0.005 * np.ptp(rotor - angle)
    )


@pytest.mark.parametrize("stride", [1, 2])
def test_all_some_or_none_of_the_machines_data(record, stride):
    frames = record.iloc[::stride]
    assert_finds(uq.identify_swing(**frames, machine=MACHINE), error=0.03, width=0.04)
    for machine in ({"xq": 1.7, "Tq20": None}, {"Tq10": 0.4}, None):
        assert_finds(uq.identify_swing(**frames, machine=machine), error=0.1, width=0.15)


def test_the_rotors_angle_is_returned(exact, record):
    angle = uq.identify_swing(**record, machine=MACHINE | {"S10": 0}).angle
    assert np.mean(np.abs(angle.value - exact.rotor[1::2]) < 3 * angle.std) > 0.95
    assert np.std(angle.value - exact.rotor[1::2]) < 2e-3


def test_without_data_any_units_serve(record):
    scaled = record * [1, 1, KV, MVA, MVA]
    found = uq.identify_swing(**scaled).inertia.value
    assert found == pytest.approx(MVA * uq.identify_swing(**record).inertia.value, rel=1e-3)


def test_frequency_in_place_of_the_angle(record):
    hertz = 60 + record.terminal_angle.diff() * 60 / (2 * np.pi)
    fit = uq.identify_swing(
        **record.drop(columns="terminal_angle"), terminal_frequency=hertz, machine=MACHINE
    )
    assert_finds(fit, error=0.03, width=0.06)


def test_a_frequency_that_a_filter_has_smeared_and_delayed(record):
    hertz = 60 + record.terminal_angle.diff(5) * 60 / 5 / (2 * np.pi)  # 42 ms late
    fit = uq.identify_swing(
        **record.drop(columns="terminal_angle"), terminal_frequency=hertz, machine=MACHINE
    )
    assert_finds(fit, error=0.05, width=0.12)
    with pytest.warns(SwingWarning, match="smoothed or delayed"):
        uq.identify_swing(
            **record.drop(columns="terminal_angle"), terminal_frequency=hertz.shift(3), machine=MACHINE
        )


def test_a_filter_on_every_channel_does_no_harm(record):
    assert_finds(
        uq.identify_swing(**record.rolling(3).mean().dropna(), machine=MACHINE), error=0.03, width=0.1
    )


def test_a_terminal_signal_given_as_the_rotors_is_named(record):
    for signal in ({"angle": record.terminal_angle}, {"speed": np.gradient(record.terminal_angle, 1 / 60)}):
        with pytest.warns(SwingWarning, match="terminal"):
            fit = uq.identify_swing(record.time, **signal, electrical_power=record.electrical_power)
        assert fit.status == "misfit" and not fit.inertia.determined


@pytest.mark.parametrize("factor", [9, 1 / 9])
def test_data_on_another_base_are_named(record, factor):
    with pytest.warns(SwingWarning, match="base of the powers"):
        fit = uq.identify_swing(**record * [1, 1, 1, factor, factor], machine=MACHINE)
    assert fit.status == "misfit"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"machine": {"xd": 1.8}}, "no entry of machine 'xd'"),
        ({"machine": {"xq": -1}}, "not negative"),
        ({"machine": {"xq": 0.1, "xq2": 0.2}}, "xq2 <= xq"),
        ({"voltage": np.full(360, 20.0)}, "per unit"),
        ({"voltage": None}, "needs electrical_power, reactive_power and voltage"),
        ({"angle": np.zeros(360)}, "not both"),
        (
            {"terminal_angle": None, "angle": np.zeros(360), "machine": {"xq": 1}},
            "can only be used with terminal",
        ),
        ({"terminal_angle": None, "terminal_frequency": np.zeros(360)}, "hertz"),
    ],
)
def test_bad_input_is_refused_by_name(record, change, message):
    with pytest.raises(ValueError, match=message):
        uq.identify_swing(**{**record, "machine": MACHINE} | change)


def wrapped_degrees(radians):
    return (np.degrees(radians) + 140 + 180) % 360 - 180


PHASES = {
    "three phases": ("V{0}_mag", "V{0}_ang", "I{0}_mag", "I{0}_ang"),
    "micro-PMU": ("L{1}MAG", "L{1}ANG", "C{1}MAG", "C{1}ANG"),
    "openPDC": [
        f"GPA_G-PM{{1}}:Phase{{0}}_{x}{y}" for x in ("Voltage", "Current") for y in ("Magnitude", "Angle")
    ],
}


def export(record, style):
    """The record as various recorders write it."""
    time = record.time - record.time[0]
    stamps = pd.Timestamp("2024-03-14 23:59:58") + pd.to_timedelta(time.round(3), "s")
    active, reactive = MVA * record.electrical_power, MVA * record.reactive_power
    angle, to_neutral = wrapped_degrees(record.terminal_angle), 1e3 * KV * record.voltage / 3**0.5
    current = 1e6 * (active - 1j * reactive).to_numpy() / (3 * to_neutral)
    phasors = to_neutral, angle, np.abs(current), wrapped_degrees(record.terminal_angle + np.angle(current))
    if style == "powers":
        names = ["Timestamp", "Voltage [kV]", "Voltage angle [deg]", "P [MW]", "Q [Mvar]", "df/dt [Hz/s]"]
        columns = stamps, KV * record.voltage, angle, active, reactive, 0 * time
    elif style == "phasors":
        names = ["Date", "Time", "G1:VA Magnitude", "G1:V1 Magnitude", "G1:V1 Angle", "G1:I1 Magnitude (A)"]
        names += ["G1:I1 Angle"]
        columns = stamps.dt.date, stamps.dt.strftime("%H:%M:%S.%f"), 0 * time, *phasors
    elif style == "unitless":
        names = ["Timestamp", "TermID", "Timecode", "VoltageMag", "VoltageAng", "CURRENTMAG", "currentang"]
        columns = stamps, 7, 11, *phasors
    elif style == "SEL":
        names = ["Timestamp", "VALPM:Magnitude", "VALPM:Angle", "IAWPM:Magnitude", "IAWPM:Angle"]
        columns = stamps, *phasors
    elif style == "rectangular":
        names = ["Timestamps", "Imag. Voltage", "Real Voltage", "Real Current", "Imag. Current", "Real Power"]
        volts, amperes = (
            np.asarray(size) * np.exp(1j * np.radians(a)) for size, a in (phasors[:2], phasors[2:])
        )
        columns = stamps, np.imag(volts), np.real(volts), np.real(amperes), np.imag(amperes), active / 3
    elif style in PHASES:
        names, columns = ["TIMESTAMP"], [time.round(3)]
        for phase, shift, unbalance in zip(range(3), (0, -120, 120), (1.01, 0.97, 1.02), strict=True):
            names += [name.format("ABC"[phase], phase + 1) for name in PHASES[style]]
            for size, degrees in (phasors[:2], phasors[2:]):
                columns += [unbalance * size, (degrees + shift + 180) % 360 - 180]
    elif style == "counts":
        names = ["SOC", "FRACSEC", "VPM", "VPA", "IPM_A", "IPA"]
        frame = np.arange(len(time)) + 17
        columns = 1_700_000_000 + frame // 60, np.round(frame % 60 / 60 * 2**24), *phasors
    else:
        names = ["time_ms", "v_pu", "angle_rad", "p_pu", "q_pu"]
        columns = (
            np.round(1e3 * time),
            *(record[name] for name in ("voltage", "terminal_angle", *record.columns[3:])),
        )
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def assert_same(read, record):
    read["terminal_angle"] = np.unwrap(read.terminal_angle)
    assert list(read) == list(record)
    assert (read - read.iloc[0] * [1, 1, 0, 0, 0]).to_numpy() == pytest.approx(
        (record - record.iloc[0] * [1, 1, 0, 0, 0]).to_numpy(), abs=1e-8
    )


@pytest.mark.parametrize(
    "style", ["powers", "phasors", "counts", "per unit", "unitless", "SEL", "rectangular", *PHASES]
)
def test_exports_read_alike(record, style, tmp_path):
    export(record, style).to_csv(tmp_path / "pmu.csv", index=False)
    assert_same(uq.read_pmu(tmp_path / "pmu.csv", rated_kv=KV, mva=MVA), record)


@pytest.mark.parametrize("layout", ["columns", "rows", "JSIS", "ISO-NE"])
def test_one_station_of_several(record, layout, tmp_path):
    path, (ours, other) = (
        tmp_path / "pmu.csv",
        (export(record * [1, 1, 1, k, 1], "unitless") for k in (1, 0.5)),
    )
    table = pd.concat([other.Timestamp, other.iloc[:, 3:], ours.iloc[:, 3:]], axis=1)
    if layout == "rows":
        pd.concat([other.assign(TermID=71), ours]).sort_values("Timestamp").to_csv(path, index=False)
    elif layout == "columns":
        names = [f"Unit {n}_{x}1LPM_{y}" for n in (71, 7) for x in "VI" for y in ("Magnitude", "Angle")]
        table.to_csv(path, index=False, header=["Timestamp", *names])
    else:
        types = ",VPM,VPA,IPM,IPA" if layout == "JSIS" else ",VM,VA,IM,IA"
        head = ["Time" + 4 * ",Gen:71" + 4 * ",Gen:7", "T" + 2 * types, "sec" + 2 * ",V,DEG,Amp,DEG"]
        rows = table.assign(Timestamp=record.time).to_csv(index=False, header=False)
        path.write_text("\n".join([*head, "Time" + 8 * ",a channel", rows]))
    assert_same(uq.read_pmu(path, rated_kv=KV, mva=MVA, station=7), record)
    for station in (None, 8):
        with pytest.raises(ValueError, match="station="):
            uq.read_pmu(path, rated_kv=KV, station=station)


def test_a_frequency_recorder_that_numbers_its_frames(tmp_path):
    frame = np.arange(3, 60)
    stamps, hertz = pd.Timestamp("2024-03-14") + pd.to_timedelta(frame // 10, "s"), 60 - frame / 1000
    table = {"Index": frame, "UnitID": 901, "Sample_Date&Time": stamps, "ConvNum": frame % 10 + 1}
    table |= {
        "FirstFreq": 60,
        "FinalFreq": hertz,
        "VoltageMag": 120,
        "DateCreated": stamps,
        "TimeIndex": frame,
    }
    pd.DataFrame(table).to_csv(tmp_path / "fnet.csv", index=False)
    read = uq.read_pmu(tmp_path / "fnet.csv")
    assert read[["time", "terminal_frequency"]].to_numpy() == pytest.approx(np.c_[(frame - 3) / 10, hertz])


@pytest.mark.parametrize(
    ("good", "triggered", "bad"), [(0, 2048, 32768), (0, 800, 8000), ("00 00", "0x0800", "A0 00")]
)
def test_drop_outs_are_counted_and_bridged(record, tmp_path, good, triggered, bad):
    table = export(record, "powers").assign(Status=good)
    signals = table.columns[1:-1]
    table.loc[55:70, "Status"], table.loc[100:104, "Status"] = triggered, bad
    table.loc[100:104, signals] *= 2
    table.loc[150:152, signals], table.loc[170, signals] = 0, np.nan
    table.loc[201:204, signals] = table.loc[200, signals].to_numpy(float)
    table.drop(range(250, 280)).iloc[:: -1 if good else 1].to_csv(tmp_path / "pmu.csv", index=False, sep=";")
    read = uq.read_pmu(tmp_path / "pmu.csv", rated_kv=KV, mva=MVA)
    assert read.attrs["left_out"] == {"status": 5, "zeros": 3, "no value": 1, "repeated": 4}
    assert_finds(uq.identify_swing(**read, machine=MACHINE), error=0.03, width=0.05)


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        (lambda table: table.assign(**{"G2 [MW]": 1.0}), {}, "could be the electrical_power"),
        (lambda table: table.rename(columns={"P [MW]": "P"}), {}, "states no unit"),
        (lambda table: table.assign(Timestamp=table.Timestamp.dt.floor("s")), {}, "share a time stamp"),
        (lambda table: pd.concat([table, table.assign(**{"P [MW]": 1})]), {}, "Export one PMU"),
        (lambda table: table.assign(Timestamp=table.Timestamp.dt.strftime("%M:%S.0")), {}, "spreadsheet"),
        (lambda table: table, {"station": "G2"}, "no heading names"),
        (lambda table: table.drop(columns="Timestamp"), {}, "no time"),
        (lambda table: table, {"rated_kv": 400}, "not that of 400 kV"),
        (lambda table: table, {"columns": {"power": "P"}}, "no quantity 'power'"),
    ],
)
def test_a_doubtful_export_is_refused_by_name(record, tmp_path, change, keywords, message):
    change(export(record, "powers")).to_csv(tmp_path / "pmu.csv", index=False)
    with pytest.raises(ValueError, match=f"pmu.csv: .*{message}"):
        uq.read_pmu(tmp_path / "pmu.csv", **keywords)


def test_keywords_settle_a_doubt(record, tmp_path):
    table = export(record, "powers").rename(columns={"P [MW]": "output"}).assign(**{"G2 [MW]": 1.0})
    table.to_csv(tmp_path / "pmu.csv", index=False)
    read = uq.read_pmu(
        tmp_path / "pmu.csv", columns={"electrical_power": "output"}, units={"electrical_power": "MW"}
    )
    assert read.electrical_power.to_numpy() == pytest.approx(table.output.to_numpy())
