"""From a table of samples to the ANDES parameters that they set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from uqlib.choices import listing, match_columns
from uqlib.grid.balance import Balance, ByMeritOrder, InProportion, MeritOrder, Setting
from uqlib.grid.cases.case import STRUCTURAL, Case, Found
from uqlib.grid.job import Address, Idx, digest
from uqlib.grid.parameters import Base, conversion, refuse_machine_base

# Chosen so that a call's samples, and a model's own tables, stay under a gigabyte.
MOST_INPUTS = 2_000
MOST_VALUES = 100_000_000  # rows times inputs, in one call
LEAST_TYPICAL_ROWS = 10  # chosen: the median of so many says where a sample lies
MOST_ROWS = 10_000_000

DC_BASES = ("Vdcn", "Vdcn1", "Idcn")  # like the STRUCTURAL parameters, they say what per unit means
BREAKS_SIGN_RULE = {"non_zero": np.equal, "non_negative": np.less, "non_positive": np.greater}
REFUSALS = {  # by the parameter's usage
    "set-up": "cannot differ between samples: it selects a mode or a base as the case is loaded. "
    "Set it with changes=",
    "first guess": "has no effect: the power flow solves for it",
    "none": "has no effect: no equation of this case reads it",
}


@dataclass(frozen=True)
class Input:
    """An uncertain quantity x that sets a parameter to `scale * x`, per unit on the system base.

    Several devices divide that value: equally, or in proportion to `shares`. With `added`, it is added
    to the case's value, as a forecast error would be. With `keep_power_factor`, a load's q0 follows its p0.
    With `base="machine"`, the value is on each device's own base, and every device gets the whole of it.
    That is the default for a machine's "H" and a governor's "droop".
    With `off_at_zero`, a generator whose p0 is 0 is switched off in that row, with its inertia.
    """

    model: str
    parameter: str
    idx: Idx | Sequence[Idx]
    scale: float = 1.0
    added: bool = False
    shares: Sequence[float] | None = None
    keep_power_factor: bool = False
    base: Base = None
    off_at_zero: bool = False


@dataclass
class _Formula:
    """A parameter's value: `constant` plus each input times its coefficient, or the reciprocal of that."""

    constant: float
    reciprocal: bool = False
    coefficients: dict[int, float] = field(default_factory=dict)  # by the input's column
    set_by: str | None = None  # the input that replaces the case's value
    base_stated: bool = True

    def evaluate(self, samples: np.ndarray) -> np.ndarray:
        """Summed input by input, since BLAS would round by the batch's size."""
        values = np.full(len(samples), self.constant)
        for column, coefficient in self.coefficients.items():
            values += coefficient * samples[:, column]
        with np.errstate(divide="ignore"):
            return 1 / values if self.reciprocal else values


class _Copy(NamedTuple):
    source: Setting
    factor: float  # from the source's per-unit base to the copy's


class InputMap:
    """The map from M inputs to the K `parameters` of a job.

    `base` holds the inputs that leave the case as it is, and `ratings` the summed ratings of each input's
    generators, in the input's own unit (NaN where there is none). `as_written` is the case before any fixed
    changes, which `balance` also makes up for.
    """

    def __init__(
        self,
        case: Case,
        inputs: Mapping[str, Any],
        balance: str | Sequence[Idx] | MeritOrder | None,
        as_written: Case,
    ) -> None:
        if not isinstance(inputs, Mapping):
            raise TypeError('inputs maps names to parameters, as in {"wind": ("PV", "p0", 2)}.')
        if len(inputs) > MOST_INPUTS:
            raise ValueError(f"There are {len(inputs):,} inputs; the limit is {MOST_INPUTS:,}.")
        self.names = list(inputs)
        self.base, self.ratings = np.zeros(len(inputs)), np.full(len(inputs), np.nan)
        self._case, self._seen_typical = case, False
        self._formulae: dict[Setting, _Formula] = {}
        self._fixed_power_factor: list[Found] = []
        self._off_at_zero: list[Found] = []
        for column, (name, given) in enumerate(inputs.items()):
            try:
                self._add_input(column, _as_input(given))
            except ValueError as error:
                raise ValueError(f"Input {name!r}: {error}") from None
        for load in dict.fromkeys(self._fixed_power_factor):
            self._keep_power_factor(load)
        switches = [(generator, "u") for generator in dict.fromkeys(self._off_at_zero)]
        for generator in self._off_at_zero:
            if (generator, "u") in self._formulae:
                raise ValueError(f"u of PV {generator.idx} cannot both be an input and follow its power.")
        self._balance: Balance | None = None
        if isinstance(balance, MeritOrder):
            self._balance = ByMeritOrder(case, as_written, self._formulae, balance)
        elif balance is not None:
            self._balance = InProportion(case, as_written, self._formulae, balance)
        settings = [*self._formulae, *switches, *(self._balance.settings if self._balance else ())]
        self._copies = _copies_of(case, [(device, name) for device, name in settings if name != "u"])
        self._settings = [*settings, *self._copies]
        self.parameters: tuple[Address, ...] = tuple(
            (device.model, name, device.idx) for device, name in self._settings
        )

    @property
    def key(self) -> str:
        """A hash of the map itself, which the names of the inputs do not enter."""
        formulae = [(each.constant, each.reciprocal, each.coefficients) for each in self._formulae.values()]
        return digest(
            repr([len(self.names), formulae, self._off_at_zero, self._balance, self._copies]).encode()
        )

    def balanced(self, case: Case) -> Case:
        """The case once `balance` has made up for its fixed changes: the engines' own operating point."""
        if self._balance is None or not self._balance.fixed_surplus:
            return case
        return case.changed({(device, "p0"): power for device, power in self._balance.start.items()})

    def _add_input(self, column: int, given: Input) -> None:
        case = self._case
        devices = [case.find(given.model, idx) for idx in np.atleast_1d(np.array(given.idx, object))]
        shares = np.ones(len(devices)) if given.shares is None else np.asarray(given.shares, float)
        if not devices or shares.shape != (len(devices),) or not 0 < shares.sum() < np.inf:
            raise ValueError("It needs at least one device, and for each one share, with a positive sum.")
        if not (np.isfinite(given.scale) and given.scale):
            raise ValueError(f"Its scale is {given.scale}; it must be finite and not zero.")
        for device, share in zip(devices, shares / shares.sum(), strict=True):
            parameter, factor, reciprocal = conversion(case, device, given.parameter, given.base)
            _require_variable(case, device, parameter)
            is_divided = given.base != "machine" and parameter == given.parameter and parameter != "u"
            if given.shares is not None and not is_divided:
                raise ValueError("Every device gets the whole of this value, so it has no shares.")
            formula = self._formula(device, parameter, reciprocal)
            if not given.added:
                if formula.set_by is not None:
                    raise ValueError(
                        f"{formula.set_by!r} already sets {parameter} of {device.model} {device.idx}."
                    )
                usual = formula.constant / factor / given.scale
                self.base[column] += usual if is_divided else usual / len(devices)
                formula.set_by, formula.constant = self.names[column], 0.0
                formula.base_stated = given.base is not None or parameter != given.parameter
            coefficient = given.scale * factor * (share if is_divided else 1.0)
            formula.coefficients[column] = formula.coefficients.get(column, 0.0) + float(coefficient)
            if given.keep_power_factor:
                if (device.model, parameter) != ("PQ", "p0") or not case.value(device, "p0"):
                    raise ValueError(
                        "keep_power_factor is for the p0 of PQ loads that draw power in the case."
                    )
                self._fixed_power_factor.append(device)
            if given.off_at_zero:
                if (device.model, parameter) != ("PV", "p0"):
                    raise ValueError("off_at_zero is for the p0 of PV generators.")
                self._off_at_zero.append(device)
        if given.parameter == "p0" and all(device.model == "PV" for device in devices):
            rating = sum(case.value(device, "Sn") for device in devices) / case.mva
            self.ratings[column] = rating / abs(given.scale)

    def _formula(self, device: Found, parameter: str, reciprocal: bool) -> _Formula:
        usual = self._case.value(device, parameter)
        if reciprocal and usual <= 0:
            raise ValueError(f"{device.model} {device.idx} has no droop in the case. Set one with changes=.")
        unchanged = _Formula(1 / usual if reciprocal else usual, reciprocal)
        formula = self._formulae.setdefault((device, parameter), unchanged)
        if formula.reciprocal != reciprocal:
            raise ValueError(f"{parameter} and droop of {device.model} {device.idx} cannot both be inputs.")
        return formula

    def _keep_power_factor(self, load: Found) -> None:
        if (load, "q0") in self._formulae:
            raise ValueError(f"q0 of PQ {load.idx} cannot both be an input and keep the power factor.")
        ratio, power = self._case.value(load, "q0") / self._case.value(load, "p0"), self._formulae[load, "p0"]
        coefficients = {column: ratio * coefficient for column, coefficient in power.coefficients.items()}
        self._formulae[load, "q0"] = _Formula(ratio * power.constant, coefficients=coefficients)

    def why_no_dispatch(self, values: np.ndarray) -> list[str]:
        """The cause and the remedy, if one sample's `values` (K,) leave a merit order unmet."""
        columns = dict(zip(self._settings, values[:, None], strict=True))
        return self._balance.why_no_dispatch(columns) if self._balance else []

    def values(self, samples: np.ndarray) -> np.ndarray:
        """The (n, K) values of `parameters`."""
        columns = {setting: formula.evaluate(samples) for setting, formula in self._formulae.items()}
        for generator in self._off_at_zero:
            columns[generator, "u"] = (columns[generator, "p0"] != 0).astype(float)
        if self._balance:
            columns |= self._balance.dispatch(columns, len(samples))
        for setting, (source, factor) in self._copies.items():
            columns[setting] = factor * columns[source]
        values = np.empty((len(samples), len(self._settings)))
        for position, setting in enumerate(self._settings):
            values[:, position] = columns[setting]
        return values

    def checked(self, samples: Any) -> np.ndarray:
        """Samples as an (n, M) array, or an error that says what is wrong with them."""
        wanted = f"one column for each input ({listing(self.names)})"
        if isinstance(samples, pd.DataFrame):
            samples = samples.iloc[:, match_columns(samples.columns, self.names)]
        elif hasattr(samples, "columns"):  # another library's table
            samples = np.asarray(samples)[:, match_columns(samples.columns, self.names)]
        elif not hasattr(samples, "shape"):
            samples = np.array(samples, object)
        shape = samples.shape
        if len(shape) == 1 and len(self.names) == 1:
            shape = (shape[0], 1)
        if len(shape) != 2 or shape[1] != len(self.names):
            raise ValueError(
                f"Samples need the shape (n, {len(self.names)}), {wanted}; these have {samples.shape}."
            )
        most = min(MOST_ROWS, MOST_VALUES // max(shape[1], 1))
        if shape[0] > most:
            raise ValueError(f"There are {shape[0]:,} samples; the limit for one call is {most:,}.")
        try:
            array = np.asarray(samples, float).reshape(shape) + 0.0  # a copy, and -0.0 becomes 0.0
        except (TypeError, ValueError) as error:
            raise ValueError(f"Samples must be numbers, {wanted}: {error}.") from None
        if not np.isfinite(array).all():
            row, column = np.argwhere(~np.isfinite(array))[0]
            value = "NaN" if np.isnan(array[row, column]) else "infinite"
            raise ValueError(
                f"Input {self.names[column]!r} is {value} in row {row}. Every sample must be finite."
            )
        # Later samples may be drawn from a tail, so only the first of some size is taken for typical.
        typical = not self._seen_typical and len(array) >= LEAST_TYPICAL_ROWS
        for setting, formula in self._formulae.items():
            self._check_values(setting, formula, formula.evaluate(array), typical)
        self._seen_typical |= typical
        return array

    def _check_values(self, setting: Setting, formula: _Formula, values: np.ndarray, typical: bool) -> None:
        device, parameter = setting
        if parameter == "u" and (wrong := (values != 0) & (values != 1)).any():
            raise ValueError(
                f"Row {wrong.argmax()} sets u of PV {device.idx} to {values[wrong.argmax()]:g}; "
                "it must be 0 for off or 1 for on."
            )
        rules = self._case.models[device.model]["rules"][parameter]
        shown = parameter
        if formula.reciprocal:
            shown, values, rules = "droop", 1 / values, ["non_zero", "non_negative"]
        for rule in rules:
            wrong = BREAKS_SIGN_RULE[rule](values, 0)
            if wrong.any():
                raise ValueError(
                    f"Row {wrong.argmax()} sets {shown} of {device.model} {device.idx} to "
                    f"{values[wrong.argmax()]:g}; it must be {rule.replace('_', '-')}."
                )
        if not formula.base_stated:
            try:
                refuse_machine_base(self._case, device, parameter, values, typical)
            except ValueError as error:
                raise ValueError(f"Input {formula.set_by!r}: {error}") from None


def _as_input(given: Any) -> Input:
    if isinstance(given, tuple | list) and len(given) in (3, 4):
        model, parameter, idx = given[:3]
        return Input(model, parameter, idx, base=given[3] if len(given) == 4 else None)
    if not isinstance(given, Input):
        raise ValueError(f"Give (model, parameter, idx) or an Input, not {given!r}.")
    return given


def _require_variable(case: Case, device: Found, parameter: str) -> None:
    """Refuse a parameter that, as an input, would not do what the same value does as a fixed change."""
    is_rated_frequency = parameter == "fn" and case.models[device.model]["group"] == "SynGen"
    is_commitment = (device.model, parameter) == ("PV", "u")  # the engines switch the whole unit by it
    if (parameter in (*STRUCTURAL, *DC_BASES) and not is_commitment) or is_rated_frequency:
        raise ValueError(f"{parameter} cannot differ between samples. Set it with changes=.")
    if not (is_commitment or case.is_event(device.model)):
        usage = case.models[device.model]["usage"][parameter]
        if usage in REFUSALS:
            raise ValueError(f"{device.model}.{parameter} {REFUSALS[usage]}.")
    if not case.in_service(device):
        raise ValueError(f"{device.model} {device.idx} is out of service, so it would have no effect.")


def _copies_of(case: Case, settings: Sequence[Setting]) -> dict[Setting, _Copy]:
    """ANDES copies some parameters into other models as it sets a case up: the copies must follow."""
    sources: dict[Address, Setting] = {}

    def offer(device: Found, name: str) -> None:
        for kind in (device.model, case.models[device.model]["group"]):
            sources[kind, name, device.idx] = device, name

    def scale(device: Found, name: str) -> float:
        copy_scales = case.models[device.model].get("copy_scales", {})
        if name in copy_scales:
            return copy_scales[name][device.position]
        return case.to_system_base(device, name)

    for setting in settings:
        offer(*setting)
    copies = {}
    for name, model in case.models.items():
        for key, kind, original, indexer in model["copies"]:
            for position, idx in enumerate(indexer):
                source = sources.get((kind, original, idx))
                if source is None:
                    continue
                if name == "COI":  # its copy has one entry for each machine, and no idx reaches them
                    raise ValueError(
                        f"The case's COI device keeps its own {original}, which cannot be an input."
                    )
                device = Found(name, model["idx"][position], position)
                if not case.is_idle(device):
                    copies[device, key] = _Copy(source, scale(device, key) / scale(*source))
                    offer(device, key)  # a later model may copy it in turn
    return copies
