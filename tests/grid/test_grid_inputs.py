"""An input does what the same value does as a fixed change, on either per-unit base, or is refused."""

import numpy as np
import pytest

from benchmarks._parameter_sweep import Sweep
from uqlib.grid import Frequency, GeneratorTrip, GridModel, Input, Plant, describe_case

pytestmark = pytest.mark.usefixtures("own_cache")
KUNDUR = "kundur/kundur_full.xlsx"  # machines of 900 MVA, with H = 6.5 s or 6.175 s and 5% droop
OUTPUTS = {"f": Frequency()}


def settings(model, sample):
    return dict(zip(model.job.parameters, model.parameter_values([sample])[0], strict=True))


def test_every_parameter_of_a_machine_and_its_controls_acts_as_a_change_does_or_is_refused():
    verdicts = Sweep("kundur/kundur_ieeest.xlsx", "andes", ["TGOV1", "EXDC2", "IEEEST", "PV"]).run()
    assert not verdicts["DIFFERENT"]
    assert len(verdicts["as a change"]) > 30
    assert {("TGOV1", "Tn", 1), ("IEEEST", "MODE", 1), ("PV", "q0", 2)} <= set(verdicts["refused"])
    assert ("PV", "pmax", 2) in verdicts["refused, and without effect"]


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        (("TGOV1", "Tn", 1), "selects a mode or a base"),
        (("PV", "pmax", 2), "no equation of this case reads it"),
        (("Bus", "v0", 7), "the power flow solves for it"),
        (("GENROU", "fn", 1), "changes="),
        (("PV", "p0", 2, "machine"), "no base of its own"),
        (("GENROU", "M", 1, "own"), "'machine', 'system'"),
        (Input("GENROU", "H", [1, 2], shares=[1, 2]), "no shares"),
    ],
)
def test_a_refused_input_is_given_its_reason(address, reason):
    with pytest.raises(ValueError, match=reason):
        GridModel(KUNDUR, {"x": address}, OUTPUTS)


def test_data_sheet_values_are_converted_to_the_system_base():
    inputs = {
        "H": ("GENROU", "H", [1, 3]),
        "droop": Input("TurbineGov", "droop", 1, scale=0.01),
        "xd1": ("GENROU", "xd1", 2, "machine"),
    }
    model = GridModel(KUNDUR, inputs, OUTPUTS)
    assert settings(model, [4.0, 4.0, 0.36]) == pytest.approx(
        {
            ("GENROU", "M", 1): 72,
            ("GENROU", "M", 3): 72,
            ("TGOV1", "R", 1): 0.04 / 9,
            ("GENROU", "xd1", 2): 0.04,
        }
    )
    np.testing.assert_allclose(model.base_sample, [(6.5 + 6.175) / 2, 5.0, 0.3])


def test_the_first_rate_of_change_of_frequency_is_that_of_the_stated_inertia():
    """With constant-power loads, df/dt = -f0 (power lost) / (2 sum of H Sn), less the change in losses."""
    keywords = {"t_end": 0.12, "step": 0.01, "events": [GeneratorTrip(4, 0.1)]}
    varied = GridModel(KUNDUR, {"H": ("GENROU", "H", [1, 2, 3])}, OUTPUTS, **keywords)
    fixed = GridModel(KUNDUR, {}, OUTPUTS, changes={("GENROU", "H", None): 3.0}, **keywords)
    light, heavy = varied.simulate([3.0, 6.0])["f"].values
    np.testing.assert_allclose(fixed.simulate([[]])["f"][0], light, atol=1e-7)
    assert (60 - light[-1]) / (60 - heavy[-1]) == pytest.approx(2, rel=0.01)


def test_the_droop_of_a_governor_that_holds_its_reciprocal():
    case = "kundur/kundur_ieeeg1.xlsx"
    governor = describe_case(case)["IEEEG1"].index[0]
    model = GridModel(case, {"droop": ("IEEEG1", "droop", governor)}, OUTPUTS)
    gain = describe_case(case)["IEEEG1"]["K"][governor]
    assert model.parameter_values([model.base_sample / 2]).item() == pytest.approx(2 * gain)
    assert model.base_sample == pytest.approx([0.1])  # its file has K = 10
    with pytest.raises(ValueError, match="sets droop .* to 0"):
        model.parameter_values([0.0])


@pytest.mark.parametrize(
    ("address", "sheet", "meant"),
    [(("GENROU", "M", 1), 13.0, 50.0), (("GENROU", "M", 3), 8.0, 300.0), (("TGOV1", "R", 1), 0.04, 0.01)],
)
def test_a_machine_base_value_is_refused_as_a_system_base_one_unless_the_base_is_stated(
    address, sheet, meant
):
    model = GridModel(KUNDUR, {"x": address}, OUTPUTS)
    assert model.parameter_values([meant]).item() == meant
    with pytest.raises(ValueError, match="Input 'x'.*on the machine's base"):
        model.simulate([meant, sheet])
    with pytest.raises(ValueError, match="on the machine's base"):
        GridModel(KUNDUR, {}, OUTPUTS, changes={address: sheet})
    assert GridModel(KUNDUR, {"x": (*address, "system")}, OUTPUTS).parameter_values([sheet]).item() == sheet


def test_where_the_bases_are_close_only_a_typical_value_is_judged(two_machines):
    """The case has M = 8 on the machine's base, and 16 on the system's."""
    address = "GENCLS", "M", "small"
    with pytest.raises(ValueError, match="on the machine's base"):
        two_machines({}, changes={address: 10})
    model = two_machines({"M": address})
    with pytest.raises(ValueError, match="on the machine's base"):
        model.parameter_values(np.linspace(5, 13, 20))
    for meant in (np.linspace(9, 23, 20), np.linspace(9, 10, 20)):  # the whole, and then its tail
        assert model.parameter_values(meant)[:, 0] == pytest.approx(meant)


def test_a_description_lists_added_plants():
    case = describe_case(KUNDUR, plants={"north": Plant(bus=7, rating=190, output=50)})
    assert case["PV"]["p0"]["north"] == 0.5 and "Pe" in case.variables("REGCA1").index


def test_balance_makes_up_for_a_unit_that_is_switched_off():
    slack = describe_case(KUNDUR)["Slack"]["p0"].item()
    model = GridModel(KUNDUR, {}, OUTPUTS, balance="all", changes={("PV", "u", 4): 0})
    each = 7 + 7 * 7 / (14 + slack)
    assert settings(model, []) == pytest.approx({("PV", "p0", 2): each, ("PV", "p0", 3): each})


@pytest.mark.parametrize(("address", "value"), [(("PV", "p0", 4), 5.0), (("PQ", "p0", "PQ_0"), 13.0)])
def test_balance_treats_a_change_as_it_does_an_input(address, value):
    varied = settings(GridModel(KUNDUR, {"x": address}, OUTPUTS, balance="all"), [value])
    fixed = settings(GridModel(KUNDUR, {}, OUTPUTS, balance="all", changes={address: value}), [])
    assert fixed | {address: value} == pytest.approx(varied)
    assert fixed.get(address, value) == value and abs(fixed["PV", "p0", 2] - 7) > 0.3


def test_a_case_is_judged_after_balance_has_made_up_for_its_changes():
    """The slack alone could not replace this unit without passing its governor's limit."""
    keywords = {"changes": {("PV", "u", 9): 0, ("TGOV1N", "VMAX", "TGOV1_10"): 9.0}, "events": []}
    with pytest.raises(ValueError, match="TGOV1N.VMAX"):
        GridModel("ieee39/ieee39_full.xlsx", {}, OUTPUTS, **keywords)
    assert not GridModel("ieee39/ieee39_full.xlsx", {}, OUTPUTS, balance="all", **keywords).accepted
