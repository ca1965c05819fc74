"""Reading cases: against ANDES's own readers and PSS/E's trajectories, and whatever would be altered."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from uqlib.grid import Frequency, GridModel, LineTrip, RotorAngle, describe_case
from uqlib.grid.cases.case import load_case, locate

pytestmark = pytest.mark.usefixtures("own_cache")
RAW, DYR = ((Path(__file__).parent / f"plant.{suffix}").read_text() for suffix in ("raw", "dyr"))


@pytest.fixture
def plant(tmp_path):
    def write(raw=RAW, dyr=DYR):
        paths = tmp_path / "plant.RAW", tmp_path / "plant.dyr"
        for path, text in zip(paths, (raw, dyr), strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return paths

    return write


def model_of(raw, dyr, **keywords):
    return GridModel(raw, {}, {"angle": RotorAngle("2 GT", "1 1")}, 0.5, dynamics=dyr, **keywords)


@pytest.mark.parametrize(
    ("case", "dynamics"),
    [
        ("ieee14/ieee14.raw", "ieee14/ieee14.dyr"),
        ("wecc/wecc.raw", "wecc/wecc_full.dyr"),
        ("wscc9/wscc9_3wxfr.raw", None),
        ("ieee14/ieee14_wt3.xlsx", None),
        ("kundur/kundur_full.json", None),
    ],
)
def test_every_parameter_and_link_equals_what_andes_reads(case, dynamics, andes_load):
    import andes

    from uqlib.grid.stock.system import quiet

    with quiet():
        addfile = dynamics and andes.get_case(dynamics)
        system = andes_load(andes.get_case(case), addfile=addfile)
    ours = describe_case(case, dynamics)
    assert ours.models == [name for name, model in system.models.items() if model.n]
    for name in ours.models:
        table, theirs = ours[name].drop(columns="name"), system.models[name]
        assert list(table.index) == theirs.idx.v
        # We fill in the regulated bus, and differ at a star point: its voltage, ratings and zero arms.
        unlike = {"busr"} | ({"v0", "a0", "x", "rate_a", "rate_b", "rate_c"} if "3wxfr" in case else set())
        unlike |= {"UO", "UC"}  # ANDES leaves IEEEG1's valve speeds on the machine's base
        unlike |= {"VRMAX", "VRMIN"} if name == "ESDC2A" else set()  # the file's 0 asks for them to be chosen
        for column, values in table[sorted(set(table) & set(theirs.params) - unlike)].items():
            expected = pd.Series(list(theirs.params[column].v), table.index, name=column)
            pd.testing.assert_series_equal(values, expected, check_dtype=False, obj=f"{name}.{column}")


@pytest.mark.parametrize(
    ("case", "dynamics"),
    [
        ("ieee14/ieee14.raw", "ieee14/ieee14.dyr"),
        ("ieee14/ieee14_solar.xlsx", None),
        ("ieee39/ieee39_full.xlsx", None),
        ("npcc/npcc.xlsx", None),
        ("wecc/wecc_full.xlsx", None),
    ],
)
def test_shipped_cases_need_no_acceptance(case, dynamics):
    assert GridModel(case, {}, {"f": Frequency()}, dynamics=dynamics).accepted == []


def test_lettered_units_on_one_bus_keep_their_own_controls(plant):
    case = describe_case(*plant())
    converters, controls = case["REGCA1"], case["REECB1"]
    assert list(converters.loc[controls["reg"], "name"]) == list(controls["name"]) == ["2 W2", "2 W1"]
    assert list(case["PV"].loc[converters["gen"], "p0"]) == [0.2, 0.3]
    assert case["GENROU"][["fn", "M"]].values.tolist() == [[50, pytest.approx(2 * 4.5 * 1.2)]]
    assert "'GENROU_2' (2 GT)" in repr(case) and case.variables("GENROU").loc["delta", "unit"] == "rad"


def test_an_infinite_bus_stands_still(plant):
    raw, dyr = plant()
    outputs = {"grid": ("GENCLS", "delta", "1 1"), "unit": ("GENROU", "delta", "2 GT"), "f": Frequency()}
    model = GridModel(raw, {}, outputs, 1.0, dynamics=dyr, events=[LineTrip("1-3 B", 0.1)])
    runs = model.simulate([[]], engine="andes")
    assert np.ptp(runs["grid"].values) < 1e-7 and np.ptp(runs["unit"].values) > 1e-3
    assert runs["f"][0, 0] == pytest.approx(50) and model.notes[0].startswith("infinite bus")


def as_version_34(raw):
    raw = raw.replace(", 33,", ", 34,", 1).replace(
        "BUS\n", "BUS\nGENERAL, THRSHZ=0.0001\n0 / end of settings\n"
    )
    raw = raw.replace("0.02,200.0,200.0,200.0,", "0.02,'',200.0,200.0,200.0," + "0," * 9)
    raw = raw.replace("250.0,250.0,250.0,", "250.0,250.0,250.0," + "0," * 9)
    return "@!IC,SBASE,REV\n" + raw.replace("0 / end of branches", "0 /\n@! I,J,'CKT'\n0 / end of switches")


@pytest.mark.parametrize(
    "resave",
    [
        lambda raw, dyr: [b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() for text in (raw, dyr)],
        lambda raw, dyr: (raw.replace("UNITS", "ENHETER PÅ").encode("latin-1"), dyr.lower()),
        lambda raw, dyr: (re.sub(r",(?! EAST)", " ", raw), re.sub(r"(?<=\S) (?=\S)", ", ", dyr)),
        lambda raw, dyr: (re.sub(r"0 / end.*", "0\n", raw), re.sub(r"(GT|W\d)", r"'\1 '", dyr)),
        lambda raw, dyr: (
            raw.replace("20.0,0.0,0.0,0.0,0.0,1,1", "20.0").replace("0.08,100.0", "8D-2,,"),
            dyr,
        ),
        lambda raw, dyr: (raw.replace("1,3,'A", "1,-3,'A").replace("'", '"'), "/ a comment\n" + dyr),
        lambda raw, dyr: (as_version_34(raw), dyr),
    ],
)
def test_a_file_saved_another_way_is_the_same_case(plant, resave):
    assert model_of(*plant(*resave(RAW, DYR))).job.key == model_of(*plant()).job.key


SCRX = "2 'SCRX' GT 0.2 8.0 80.0 0.08 0.0 4.5 0 0 /"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("PSS4B", "2 'SEXS'", "2 'PSS4B' GT 1 2 3 /\n2 'SEXS'"),
        ("SEXS", "'SEXS' GT", "'SEXS' G9"),
        ("GENROU.M", "0.06 4.5", "0.06 0.0"),
        ("SEXS.EMAX", "0.0 4.5 /", "0.0 1.1 /"),
        ("static generators", "1 'GENCLS' 1 0.0 0.0 /", ""),
        ("HVDC", "0 / end of two", "'LINK',1,5.0,100.0,500.0\n1,2,20,5\n3,2,20,5\n0 / end of two"),
        ("FACTS", "0 / end of facts", "'SVC',3,0,1\n0 / end of facts"),
    ],
)
def test_what_andes_would_alter_is_an_error_until_accepted_by_name(plant, name, old, new):
    raw, dyr = plant(RAW.replace(old, new), DYR.replace(old, new))
    arguments = raw, {}, {"f": Frequency()}
    with pytest.raises(ValueError, match=re.escape(f"accept=[{name!r}]")):
        GridModel(*arguments, dynamics=dyr, accept=["something else"])
    (listed,) = GridModel(*arguments, dynamics=dyr, accept=[name]).accepted
    assert listed.startswith(f"{name}: ")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", 33,", ", 30,", "read as version 30"),
        ("3,'L1'", "9,'L1'", "bus 9"),
        ("120.0,20.0", "12O.0,20.0", "Field 6 of line 8"),
        (RAW[RAW.index("1,3,'B") :], "", "cut short"),
        ("0.08 0.0 4.5", "0.08 4.5", "SEXS 2 GT has 5 values where 6"),
        ("1.2 0.02 /", "1.2 0.02", "no closing /"),
        ("2 'SEXS'", f"{SCRX}\n2 'SEXS'", "two Exciter records"),
    ],
)
def test_a_broken_psse_file_is_refused_with_the_place(plant, old, new, message):
    with pytest.raises(ValueError, match=f"plant.RAW.*{message}"):
        model_of(*plant(RAW.replace(old, new), DYR.replace(old, new)))


def test_files_that_are_missing_or_of_another_kind(plant, tmp_path):
    with pytest.raises(FileNotFoundError, match="Did you mean 'kundur/kundur_full.xlsx'"):
        describe_case("kundur_full.xlsx")
    with pytest.raises(ValueError, match="only a power flow"):
        model_of(plant()[0], None)
    with pytest.raises(ValueError, match=".xlsx, .json, .raw"):
        describe_case("matpower/case14.m")
    (tmp_path / "text.xlsx").write_text("not a workbook")
    with pytest.raises(ValueError, match="Cannot read text.xlsx"):
        describe_case(tmp_path / "text.xlsx")


def test_andes_tables_that_would_be_altered(two_machines, tables):
    tables["GENCLS"][1] |= {"H": 4, "M": 0}
    tables["Line"][0] |= {"r": None}
    tables["Battery"] = [{"idx": 1}]
    tables["Alter"] = [{"t": 0.2, "model": "PQ", "dev": "town", "src": "Req", "method": "+", "rand": 1}]
    tables["_config"] = [{"section": "TDS", "key": "method", "value": "backeuler"}]
    names = ["_config", "Line.r", "GENCLS.H", "Battery", "Alter", "GENCLS.M"]
    with pytest.raises(ValueError, match=re.escape(f"accept={names}")):
        two_machines()
    names.remove("GENCLS.M")
    assert len(two_machines(accept=names, changes={("GENCLS", "M", "small"): 16}).accepted) == 5


@pytest.mark.parametrize(
    ("model", "edit", "message"),
    [
        ("Line", {"idx": "south"}, "Two ACLine devices have the idx 'south'"),
        ("Line", {"x": "0,4"}, "x of Line north is '0,4'"),
        ("PV", {"bus": 5}, "bus of PV 2: There is no Bus 5"),
        ("GENCLS", {"gen": None}, "GENCLS big: Mandatory parameter GENCLS.gen"),
        ("Toggle", {"dev": "west"}, "no Line with idx 'west'"),
        ("Toggle", {"t": 0}, "would skip the case's Toggle 1"),
    ],
)
def test_a_broken_table_is_refused_with_the_place(two_machines, tables, model, edit, message):
    tables[model][0] |= edit
    with pytest.raises(ValueError, match=message):
        two_machines()


def test_a_generator_left_static_is_noted(two_machines):
    assert two_machines().notes == []
    (note,) = two_machines(changes={("GENCLS", "u", "big"): 0}).notes
    assert note.startswith("ideal sources") and note.endswith("(1)")


def test_a_generator_out_of_service_equals_one_that_the_case_lacks(tmp_path):
    def model(case, **keywords):
        return GridModel(case, {}, {"f": Frequency()}, 1.0, events=[LineTrip("Line_1", 0.1)], **keywords)

    case, headroom = "ieee14/ieee14_full.xlsx", {("TGOV1", "VMAX", None): 2}
    off = model(case, changes=headroom | {("PV", "u", 4): 0})
    sheets = pd.read_excel(off.case_path, sheet_name=None, engine="openpyxl")
    unit = {"GENROU_4", *sheets["ESST3A"].query("syn == 'GENROU_4'").idx}
    with pd.ExcelWriter(tmp_path / "without.xlsx") as book:
        for name, sheet in sheets.items():
            gone = sheet.isin(unit).any(axis=1) | ((name == "PV") & (sheet["idx"] == 4))
            sheet[~gone].to_excel(book, sheet_name=name, index=False)
    runs, expected = (m.simulate([[]]) for m in (off, model(tmp_path / "without.xlsx", changes=headroom)))
    assert runs["status"] == "ok" and np.ptp(runs["f"].values) > 1e-3
    np.testing.assert_allclose(runs["f"], expected["f"], rtol=1e-9)
    with pytest.raises(ValueError, match="out of service"):
        GridModel(case, {}, {"valve": ("TGOV1", "pout", "TGOV1_4")}, changes=headroom | {("PV", "u", 4): 0})


@pytest.mark.parametrize(("case", "kind"), [("wt3", "REGCA1"), ("dgprct1", "PVD1")])
def test_a_converter_out_of_service_takes_its_controls_with_it(case, kind):
    case = f"ieee14/ieee14_{case}.xlsx"
    generator = load_case(locate(case), None).models[kind]["links"]["gen"][0]
    changes = {("PV", "u", generator): 0, ("TGOV1", "VMAX", None): 2}
    model = GridModel(case, {}, {"f": Frequency()}, 0.2, changes=changes, events=[])
    np.testing.assert_allclose(model.simulate([[]], engine="andes")["f"], 60, atol=1e-4)


def test_a_workbook_with_titles_and_empty_rows_equals_the_json(two_machines, tables, tmp_path):
    tables["GENCLS"][0]["Sn"] = 100
    with pd.ExcelWriter(tmp_path / "case.xlsx", engine="openpyxl") as book:
        for name, rows in tables.items():
            sheet = pd.DataFrame([{}, *rows]).rename(columns=lambda key: f"{key.upper()} ")
            sheet.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
            book.sheets[name]["A1"] = "Winter peak"
    model = GridModel(
        tmp_path / "case.xlsx", {"p": ("PV", "p0", 2)}, {"angle": ("GENCLS", "delta", "small")}, 0.4
    )
    np.testing.assert_array_equal(model.simulate([[0.5]])["angle"], two_machines().simulate([[0.5]])["angle"])
