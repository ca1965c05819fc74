"""What one record for each model cannot show: closed forms, PSS/E's conventions, links between devices."""

import andes
import numpy as np
import pytest
from device_bench import disturbed, parse, record, simulate, write_grid
from device_records import RECORDS, ROUND
from test_devices import IN_DYR_FILES

from uqlib.grid import BusFault, GeneratorTrip, GridModel, describe_case
from uqlib.grid.stock.system import build_system, initialise, quiet, solve_power_flow

pytestmark = pytest.mark.usefixtures("own_cache")


def unit(bus, *models, **changes):
    """A GENROU with these controls, or another machine if that comes first."""
    models = models if models and models[0].startswith("GEN") else ("GENROU", *models)
    values = {model: parse(RECORDS[model].fields) | parse(changes.get(model, "")) for model in models}
    return "".join(record(bus, *item) for item in values.items())


@pytest.fixture
def files(tmp_path):
    return lambda *units: write_grid(tmp_path, range(2, 2 + len(units)), "".join(units))


def started(files, **keywords):
    grid = GridModel(files[0], {}, {"v": ("Bus", "v", 1)}, dynamics=files[1], **keywords)
    system = build_system(grid.job)
    with quiet():
        assert solve_power_flow(system) and initialise(system)
    return system


@pytest.mark.parametrize(("voltage", "saturation"), [(1.0, 0.1), (1.2, 0.4)])
def test_machines_pass_through_their_open_circuit_curve(files, voltage, saturation):
    machines = ["GENROU", "GENROE", "GENSAL", "GENSAE"]
    paths = files(*(unit(bus, model) for bus, model in enumerate(machines, 2)))
    no_load = {("PV", "p0", None): 0, ("PV", "v0", None): voltage, ("Slack", "v0", None): voltage}
    system = started(paths, changes=no_load)
    fields = [system.models[model].vf.v[0] for model in machines]
    assert fields == pytest.approx([voltage * (1 + saturation)] * 4, abs=1e-5)


def test_a_round_rotor_with_unlike_subtransient_reactances_starts_at_rest(files):
    system = started(files(unit(2)), changes={("GENROU", "xq2", None): 0.16})
    assert np.abs(system.dae.fg).max() < 1e-6


def test_rotor_angles_do_not_wrap(files):
    paths = files(unit(2))
    plain = started(paths).GENROU.delta.v[0]
    turned = {("Slack", "a0", None): 4.0, ("Bus", "a0", None): 4.0}
    system = started(paths, changes=turned)
    assert (system.GENROU.delta.v[0], system.GENCLS.delta.v[0]) == pytest.approx((plain + 4, 4), abs=1e-4)


def test_zero_asks_a_direct_current_exciter_to_choose_ke_and_its_ceiling(files):
    paths = files(unit(2, "IEEET1", IEEET1="KE=0 VRMAX=0"), unit(3, "IEEET1", IEEET1="KE=1 VRMAX=0"))
    exciters = started(paths).IEEET1  # E2 = 3 and S(E2) = 0.5
    assert list(exciters.VRMAX.v) == list(-exciters.VRMIN.v) == [1.5, 4.5]
    assert exciters.LA_y.v[0] == pytest.approx(0.15)


def test_the_rectifier_follows_the_standard_in_each_mode(files):
    paths = files(*(unit(bus, "EXAC1", EXAC1=f"KC={kc}") for bus, kc in enumerate((0.2, 1.2, 3), 2)))
    exciters = started(paths).EXAC1
    low, middle, high = exciters.KC.v * exciters.XadIfd.v / exciters.INT_y.v
    assert low < 0.433 < middle < 0.75 < high < 1
    expected = [1 - 0.577 * low, np.sqrt(0.75 - middle**2), 1.732 * (1 - high)]
    assert exciters.vout.v / exciters.INT_y.v == pytest.approx(expected, rel=1e-4)


def test_a_compensator_works_on_the_machines_base(files):
    system = started(files(unit(2, "SEXS", "IEEEVC")))
    machine = system.GENROU
    current = (machine.Pe.v[0] - 1j * machine.Qe.v[0]) / 2 / 1.02
    assert system.SEXS.v.v[0] == pytest.approx(abs(1.02 + (0.03 + 0.08j) * current))


@pytest.mark.parametrize(
    ("model", "limit", "value"), [("ESDC2A", "VRMAX", 1), ("EXST1", "VRMAX", 1), ("GGOV1", "Ldref", 0.3)]
)
def test_a_start_past_a_scaled_limit_is_named_and_can_be_accepted(files, model, limit, value):
    paths = files(unit(2, model, **{model: f"{limit}={value}"}))
    (departure,) = describe_case(*paths).departures
    assert departure.startswith(f"{model}.{limit}") and "2 1" in departure
    started(paths, accept=[f"{model}.{limit}"])


def test_links_and_limits_under_large_disturbances(files):
    second_shaft = "BUS2=3 ID=1 K1=.3 K2=.1 K3=.2 K4=.1 K5=0 K6=.1 K7=0 K8=.2 T5=0 T6=0 T7=0"
    paths = files(
        unit(2, "IEEEG1", IEEEG1=second_shaft),
        unit(3),
        unit(4, "SCRX", SCRX="rcrfd=10"),
        unit(5, "ESST1A", "STAB1", ESST1A="VOSc=2 KLR=0"),
        unit(6, "ESST4B", ESST4B="VRMAX=1.3"),
        unit(7, "SCRX"),
    )
    outputs = {name: ("GENROU", "tm", f"{bus} 1") for bus, name in ((2, "first"), (3, "second"))}
    outputs |= {name: ("SCRX", "XadIfd", f"{bus} 1") for bus, name in ((4, "crowbar"), (7, "bridge"))}
    outputs |= {name: ("ESST1A", name, "5 1") for name in ("vas", "LA_y")}
    outputs |= {name: ("ESST4B", name, "6 1") for name in ("PI1_y", "PI1_integral")}
    outputs |= {"stabiliser": ("STAB1", "vsout", "5 1")}
    (run,) = simulate(disturbed(paths, {}, outputs, {0.1: 0.7, 0.5: 1.0, 1.5: 1.7}, t_end=2.0))

    # Both shafts have half of the steam.
    assert np.ptp(run["first"]) > 0.1
    np.testing.assert_allclose(run["second"] - run["second"][0], run["first"] - run["first"][0], atol=1e-4)
    # A crowbar all but stops the field current from reversing.
    assert run["bridge"].min() < -0.3 and -0.1 < run["crowbar"].min() < 0
    # The stabiliser acts after the regulator.
    assert np.ptp(run["stabiliser"]) > 0.01
    np.testing.assert_allclose(run["vas"] - run["LA_y"], run["stabiliser"], atol=1e-4)
    # The integrator does not wind up.
    on_limit = np.flatnonzero(run["PI1_y"] == 1.3)
    assert len(on_limit) > 10 and np.ptp(run["PI1_integral"][on_limit[:10]]) < 1e-4


def test_an_overloaded_compound_source_cuts_off_its_regulator_too(files):
    """With no current feed, a deep dip leaves the source less than 0.78 of the field current."""
    outputs = {name: ("IEEET3", name, "2 1") for name in ("vout", "LA3_y")}
    paths = files(unit(2, "IEEET3", IEEET3="KI=0 KP=1.8"))
    (run,) = simulate(disturbed(paths, {}, outputs, {0.1: 0.3}, {}, t_end=0.3))
    assert run["LA3_y"][-1] > 3
    assert run["vout"][-1] == pytest.approx(run["vout"][0] * np.exp(-0.2 * 0.9 / 0.5), rel=0.01)


def test_records_with_nothing_to_act_on_are_named_in_plain_words(files):
    records = unit(2, "GENCLS", "SEXS") + unit(9, "GENROU") + "2 'USRMDL' 1 'MYGOV' 5 0 0 1 1 0 0.5 /\n"
    assert sorted(describe_case(*files(records)).departures) == [
        "GENROU: The record would be skipped, as it has no generator in the power flow to act on (9 1)",
        "SEXS: The record would be skipped, as it has no field winding in a GENCLS to act on (2 1)",
        "USRMDL: There is no such model, so it would be skipped (MYGOV at 2 1)",
    ]


def test_every_model_comes_through_a_bolted_fault_and_a_trip(files):
    others = {"IEEEVC": ("SEXS",)} | dict.fromkeys(
        ("IEEEST", "IEE2ST", "ST2CUT", "PSS2A", "PSS2B"), ("SEXS",)
    )
    others |= dict.fromkeys(("STAB1", "STAB2A"), ("SEXS",))
    models = [model for model in RECORDS if model in IN_DYR_FILES - {"CSVGN1"}]
    paths = files(*(unit(bus, *others.get(model, ()), model) for bus, model in enumerate(models, 2)))
    buses = range(2, 2 + len(models))
    events = [BusFault(bus, 0.05, 0.1) for bus in buses] + [GeneratorTrip(f"{bus} 1", 0.3) for bus in buses]
    grid = GridModel(paths[0], {}, {"v": ("Bus", "v", 2)}, 1.0, dynamics=paths[1], events=events)
    (run,) = simulate(grid)
    assert run["v"].min() < 0.01 and run["v"][-1] == pytest.approx(1, abs=1e-3)


def test_a_standard_model_may_be_written_as_a_user_model(files):
    values = "0 0.02 10 0.9 0.4 1.2 1.2 0.8 0.4 -1.3 0.02 0.7 99 -99 0.7 /\n"
    standard = describe_case(*files(f"2 'REGCA1' 1 {values}"))["REGCA1"]
    assert describe_case(*files(f"2 'USRMDL' 1 'REGCAU1' 101 1 1 14 3 4 {values}"))["REGCA1"].equals(standard)


@pytest.mark.parametrize(("exponent", "departs"), [(2, False), (1, True)])
def test_a_load_record_departs_unless_it_asks_for_impedances(files, exponent, departs):
    loads = f"0 'IEELAL' * 1 0 0 1 0 0 0 0 {exponent} 0 0 2 0 0 /\n"
    assert bool(describe_case(*files(unit(2) + loads)).departures) == departs


def test_a_ramp_tracking_filter_of_too_high_an_order_is_refused(files):
    with pytest.raises(ValueError, match="M and N must be"):
        describe_case(*files(unit(2, "SEXS", "PSS2A", PSS2A="M=5 N=2")))


def test_andes_keeps_its_own_models(files):
    started(files(record(2, "GENROU", parse(ROUND))))
    theirs = andes.System(default_config=True, no_undill=True)
    assert "GENSAL" not in theirs.models
    assert all(type(model).__module__.startswith("andes.") for model in theirs.models.values())
