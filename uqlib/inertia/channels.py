"""Which columns of a PMU's export hold which quantity."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from uqlib.choices import find_name, require_known

# SEL's phasors are named like V1LPM and IAWPM, and a micro-PMU's like L1MAG and C1ANG.
_ANGLE = r"angle|ang|[vi]p?h?a(?= deg| rad)|[vi]ph?a|deg|degrees|rad|radians"
_CURRENT = r"current|i[1pabcm]?|ipos|iph?[am]|imag(?!.*volt)|iang|i[abc][a-z]?pm|c[123]|(?<!phase )k?a$|amps?"
_VOLTAGE = r"voltage|volts?|[vu][1pabcm]?|vpos|vph?m|vmag|kv|v[abc][a-z]?pm|l[123](?= mag| ang)"
_PARTS = r"real|re|imaginary|imag(?= volt| curr)|im(?= volt| curr)"
# For each quantity, words of which its heading has one, and words of which it has none.
HEADINGS = {
    "time": (r"time|timestamps?|datetime|t|soc|seconds|utc", r"quality|frac\w*|base|index"),
    "date": (r"date", r"time|created"),
    "fraction": (r"fracsec|fraction|conv num", r"quality"),
    "status": (r"stat|status", r"digital"),
    "station": (
        r"(?:term|terminal|unit|pmu|device|station) ?id|idcode|station",
        r"voltage|current|frequency",
    ),
    "terminal_frequency": (r"frequency|freq|fq|f|m?hz", r"rocof|df\w*|d freq|dt|rate|hz s|first"),
    "terminal_angle": (rf"{_ANGLE}|vang", _CURRENT),
    "voltage": (_VOLTAGE, rf"{_ANGLE}|vang|{_CURRENT}"),
    "current_angle": (rf"(?:{_CURRENT})\b.*\b(?:{_ANGLE})|angle current|iph?a|iang", _VOLTAGE),
    "current": (_CURRENT, rf"{_ANGLE}|iang|{_VOLTAGE}"),
    "electrical_power": (r"p|pe|[mk]?w|active|real power", r"reactive"),
    "reactive_power": (r"q|qe|[mk]?vars?|reactive", r"active"),
}
LABELS = ("time", "date", "fraction", "status", "station")  # the quantities that are no signals
PHASORS = {"voltage": "terminal_angle", "current": "current_angle"}
POSITIVE_SEQUENCE = r"[vui][1p]|[vi]?pos|positive"
OTHER_SEQUENCES = r"[vi]?neg|negative|zero"


def find_columns(table: pd.DataFrame, given: Mapping[str, str], station: str | None) -> dict[str, list[str]]:
    """One heading for each quantity; or for a phasor its real and imaginary parts', or its three phases'."""

    def has(pattern: str, name: str) -> bool:
        heading = f"{name} {table.attrs['units'].get(name, '')}".replace("°", " deg")
        heading = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading).lower()
        words = re.findall(r"voltage|current|[a-z]+\d?|\d+", heading)  # as in VOLTAGEMAG
        return bool(re.search(rf"\b(?:{pattern})\b", " ".join(words)))

    for quantity in given:
        require_known(quantity, HEADINGS, "quantity")
    names = {quantity: [find_name(name, table.columns)] for quantity, name in given.items()}
    free = [n for n in table.columns if [n] not in names.values() and not has(OTHER_SEQUENCES, n)]
    own = [n for n in free if station and re.search(rf"(?<![^\W_]){re.escape(station)}(?![^\W_])", n, re.I)]
    for quantity, (wanted, unwanted) in HEADINGS.items():
        found = [name for name in free if has(wanted, name) and not has(unwanted, name)]
        if own:
            found = [name for name in found if name in own or (quantity in LABELS and len(found) == 1)]
        found = [name for name in found if has(POSITIVE_SEQUENCE, name)] or found
        if found and quantity not in names:
            names[quantity], free = found, [name for name in free if name not in found]
    for quantity, found in names.items():
        size, angle = next((pair for pair in PHASORS.items() if quantity in pair), ("", ""))
        if size and len(found) == 2 and angle not in names and all(has(_PARTS, name) for name in found):
            found.sort(key=lambda name: not has("real|re", name))
        elif len(found) > 1 and not len(names.get(size, [])) == len(names.get(angle, [])) == 3:
            raise ambiguity(quantity, found)
    if "time" not in names:
        dates = names.pop("date", list(table.select_dtypes(["datetime", "datetimetz"]))[:1])
        names |= {"time": dates} if dates else {}
    if "time" not in names or not (names.keys() & {"terminal_angle", "terminal_frequency", "voltage"}):
        raise ValueError(f"no time, or no angle or frequency, is among {list(table.columns)}. Pass columns=")
    return names


def ambiguity(quantity: str, found: list[str]) -> ValueError:
    return ValueError(
        f"any of {found} could be the {quantity}. Pass station= with a word of its heading, or "
        f"columns={{{quantity!r}: ...}}"
    )


def positive_sequence(phases: np.ndarray) -> np.ndarray | None:
    """Of three columns of phasors in either order, or None if they are not a third of a turn apart."""
    turns = np.nanmedian(np.angle(phases * phases[:, :1].conj()), axis=0) / (2 * np.pi / 3)
    if sorted(np.round(turns)) != [-1, 0, 1]:
        return None
    return np.mean(phases * np.exp(-2j * np.pi / 3 * np.round(turns)), axis=1)
