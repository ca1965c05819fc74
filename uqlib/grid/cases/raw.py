"""The text of a PSS/E power-flow file, as records whose fields have PSS/E's names and units."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

RawRecord = dict[str, Any]
TextLine = tuple[int, list[Any]]  # its number in the file, and its fields

VERSIONS = range(29, 37)
_SAVE_AGAIN = f"Save it from PSS/E as one of {VERSIONS[0]} to {VERSIONS[-1]}."
TRIPLES_PER_LINE = 6  # of a correction table, as PSS/E writes it
ZERO_IMPEDANCE_THRESHOLD = 1e-4  # per unit: PSS/E's default for THRSHZ

# The order of sections, from each version on. Nothing that we need follows the last of these.
_DC = "area, two-terminal dc, vsc dc"
_LISTS = "impedance correction, multi-terminal dc, multi-section line, zone, transfer, owner, facts"
SECTIONS = {
    29: f"bus, load, generator, branch, transformer, {_DC}, switched shunt, {_LISTS}",
    31: f"bus, load, fixed shunt, generator, branch, transformer, {_DC}, {_LISTS}, switched shunt, gne",
    33: f"bus, load, fixed shunt, generator, branch, transformer, {_DC}, {_LISTS}, switched shunt, gne, "
    "induction machine",
    34: f"bus, load, fixed shunt, generator, branch, switching device, transformer, {_DC}, {_LISTS}, "
    "switched shunt, gne, induction machine",
    36: "bus, load, fixed shunt, voltage droop, generator, rating set, branch, switching device, "
    f"transformer, {_DC}, {_LISTS}, switched shunt, gne, induction machine",
}

# The fields of each kind of line, from each version on, as far as we use them. A dash is one that we do not.
_RATINGS, _TWELVE_RATINGS = "RATEA RATEB RATEC", "RATEA RATEB RATEC" + " -" * 9
_MACHINE = "MBASE ZR ZX RT XT GTAP STAT RMPCT PT PB"
_OWNERS = "- " * 8
LAYOUTS = {
    "bus": {
        29: "I NAME BASKV IDE GL BL AREA ZONE VM VA OWNER",
        31: "I NAME BASKV IDE AREA ZONE OWNER VM VA",
    },
    "load": {
        29: "I ID STAT - - PL QL IP IQ YP YQ OWNER",
        34: "I ID STAT - - PL QL IP IQ YP YQ OWNER - - DGENP DGENQ DGENF",
    },
    "fixed shunt": {31: "I ID STAT GL BL"},
    "generator": {
        29: f"I ID PG QG QT QB VS IREG {_MACHINE}",
        31: f"I ID PG QG QT QB VS IREG {_MACHINE} {_OWNERS} WMOD WPF",
        35: f"I ID PG QG QT QB VS IREG - {_MACHINE} - {_OWNERS} WMOD WPF",
    },
    "branch": {
        29: f"I J CKT R X B {_RATINGS} GI BI GJ BJ STAT",
        34: f"I J CKT R X B - {_TWELVE_RATINGS} GI BI GJ BJ STAT",
    },
    "switching device": {34: f"I J CKT X {_TWELVE_RATINGS} STAT", 36: "I J CKT X - STAT"},
    "voltage droop": {36: "NAME STAT"},
    "transformer": {
        29: "I J K CKT CW CZ CM MAG1 MAG2 - - WINDINGS_ON",
        34: f"I J K CKT CW CZ CM MAG1 MAG2 - - WINDINGS_ON {_OWNERS} - ZCOD",
    },
    "impedances": {29: "R12 X12 SBASE12 R23 X23 SBASE23 R31 X31 SBASE31"},
    "winding": {
        29: f"WINDV NOMV ANG {_RATINGS} COD - - - - - - TAB",
        34: f"WINDV NOMV ANG {_TWELVE_RATINGS} COD - - - - - - TAB",
        35: f"WINDV NOMV ANG {_TWELVE_RATINGS} COD - - - - - - - TAB",
    },
    "area": {29: "I - - - NAME"},
    "two-terminal dc": {29: "NAME MDC"},
    "vsc dc": {29: "NAME MDC"},
    "multi-terminal dc": {29: "NAME NCONV NDCBS NDCLN MDC"},
    "converter": {29: "I"},
    "facts": {29: "NAME I J MODE"},
    "switched shunt": {
        29: "I MODSW - - - - BINIT",
        30: "I MODSW - - - - - BINIT",
        32: "I MODSW - STAT - - - - - BINIT",
        35: "I ID MODSW - STAT - - - - - - BINIT",
    },
    "induction machine": {33: "I ID STAT"},
}

# PSS/E's defaults. Any other field is 0, which for a base or a ratio stands for the usual one.
DEFAULTS: RawRecord = (
    dict.fromkeys(["IDE", "AREA", "ZONE", "OWNER", "STAT", "WINDINGS_ON", "CW", "CZ", "CM"], 1)
    | dict.fromkeys(["MODE", "MODSW", "VM", "VS", "ZX", "GTAP", "WPF"], 1)
    | {"ID": "1", "CKT": "1", "NAME": "", "QT": 9999, "QB": -9999, "PT": 9999, "PB": -9999, "RMPCT": 100}
)
TEXT = ("ID", "CKT", "NAME")
REQUIRED = ("I", "X", "X12")
CODES = {
    "IDE": (1, 2, 3, 4),
    "STAT": (0, 1),
    "WINDINGS_ON": (0, 1, 2, 3, 4),
    "CW": (1, 2, 3),
    "CZ": (1, 2, 3),
    "CM": (1, 2),
}

# A quote that a letter follows is an apostrophe, as in 'O'HARE'.
_TOKEN = re.compile(r"""'(?:[^']|'(?=[A-Za-z]))*'|"[^"]*"|[,/]|[^\s,/'"]+""")
_INTEGER = re.compile(r"[-+]?\d+")
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+|[dD][-+]\d+)?")


@dataclass
class RawFile:
    version: int
    mva: float
    frequency: float
    zero_impedance_threshold: float
    limits_ignored: bool  # its settings say that it was solved without reactive limits
    from_powerworld: bool  # PowerWorld Simulator saved it
    sections: dict[str, list[RawRecord]]


def fields(line: str) -> tuple[list[Any], bool]:
    """A line's fields, split at commas or blanks, with None for an omitted one; and whether a / ended it."""
    found: list[Any] = []
    previous = ","
    for token in _TOKEN.findall(line):
        if token == "/":
            return found, True
        if token != ",":
            found.append(_value(token))
        elif previous == ",":
            found.append(None)
        previous = token
    return found, False


def _value(token: str) -> Any:
    if token[0] in "'\"":
        return token[1:-1].strip()
    if _INTEGER.fullmatch(token):
        return int(token)
    if _DECIMAL.fullmatch(token):
        return float(token.lower().replace("d", "e"))  # Fortran writes 8D-2
    return token


def read_raw(text: str) -> RawFile:
    numbered = enumerate(text.rstrip("\x1a").splitlines(), 1)  # DOS programs end a file with Ctrl-Z
    lines = [(number, line) for number, line in numbered if not line.lstrip().startswith("@!")]
    while lines and not lines[0][1].strip():
        del lines[0]
    header = lines[0][1] if lines else ""
    given = dict(zip(["IC", "SBASE", "REV", "XFRRAT", "NXFRAT", "BASFRQ"], fields(header)[0], strict=False))
    change_code, version = given.get("IC"), given.get("REV")
    mva, frequency = given.get("SBASE") or 100.0, given.get("BASFRQ") or 60.0
    if change_code == 1:
        raise ValueError("It lists changes to another case (IC = 1). Save the whole case from PSS/E.")
    if change_code != 0 or not all(isinstance(x, int | float) and x > 0 for x in (mva, frequency)):
        raise ValueError(
            f"Its first line should give IC, SBASE and REV, as in '0, 100.0, 33', and is {header[:40]!r}."
        )
    split = ((number, fields(line)[0]) for number, line in lines[3:])  # after two lines of titles
    rows = [(number, row) for number, row in split if any(field is not None for field in row)]
    settings = _take_settings(rows)
    stated = version or _version_in_comment(header)
    version = stated or _version_of_buses(rows)
    if version not in VERSIONS:
        raise ValueError(f"Its first line gives the version as {version!r}. {_SAVE_AGAIN}")
    try:
        sections = _Reader(iter(rows), int(version)).sections()
    except ValueError as error:
        origin = "as its first line says" if stated else "as its first line names no version"
        raise ValueError(f"{error} It was read as version {version}, {origin}.") from None
    threshold = re.search(r"THRSHZ=\s*([\d.]+(?:E[-+]?\d+)?)", settings)
    return RawFile(
        int(version),
        float(mva),
        float(frequency),
        float(threshold[1]) if threshold else ZERO_IMPEDANCE_THRESHOLD,
        "VARLIM=-1" in settings,
        "Simulator Version" in header,
        sections,
    )


def _take_settings(rows: list[TextLine]) -> str:
    """Remove the solver's settings, which version 34 and later may put before the buses, and return them."""
    count = next((k for k, (_, row) in enumerate(rows) if not isinstance(row[0], str)), 0)
    if not rows or rows[count][1][0] != 0:
        return ""
    settings = " ".join(str(field) for _, row in rows[:count] for field in row)
    del rows[: count + 1]
    return settings.upper()


def _version_in_comment(header: str) -> int | None:
    """Before version 31, only a comment gives it: "PSS/E-29.5", "RAWD VER 30"."""
    found = re.search(r"(?:PSS\S*E[- ]|\b(?:VER|REV)[A-Z]*\.? ?)([23]\d)\b", header.upper())
    return int(found[1]) if found else None


def _version_of_buses(rows: list[TextLine]) -> int:
    """The eighth field of a bus is its zone until version 30, and then its voltage."""
    bus = dict(enumerate(rows[0][1], 1)) if rows else {}
    if isinstance(bus.get(10), str):  # its name
        raise ValueError(f"Its buses are laid out as in version 23. {_SAVE_AGAIN}")
    return 33 if isinstance(bus.get(8), float) else 30


def _for_version(choices: dict[int, str], version: int) -> str:
    return choices[max(first for first in choices if first <= version)]


@cache
def _layout(kind: str, version: int) -> tuple[list[tuple[int, str]], RawRecord]:
    """Where each field stands in this version, and the defaults of all that any version has."""
    names = _for_version(LAYOUTS[kind], version).split()
    every_name = " ".join(LAYOUTS[kind].values()).split()
    defaults = {name: None if name in REQUIRED else DEFAULTS.get(name, 0) for name in every_name}
    return [(column, name) for column, name in enumerate(names) if name != "-"], defaults


class _Reader:
    def __init__(self, lines: Iterator[TextLine], version: int) -> None:
        self._lines, self._version = lines, version

    def sections(self) -> dict[str, list[RawRecord]]:
        names = _for_version(SECTIONS, self._version).split(", ")
        sections: dict[str, list[RawRecord]] = defaultdict(list)
        for line in self._lines:
            first = line[1][0]
            if first in ("Q", "q") or not names:
                return sections
            if first == 0:
                del names[0]
            elif record := self._record(names[0], line):
                sections[names[0]].append(record)
        if "switched shunt" in names:
            raise ValueError(f"It ends inside its {names[0]} section: was it cut short?")
        return sections

    def _next(self, section: str) -> TextLine:
        if (line := next(self._lines, None)) is None:
            raise ValueError(f"It ends inside its {section} section: was it cut short?")
        return line

    def _record(self, section: str, line: TextLine) -> RawRecord | None:
        """The record that starts on this line, with any further lines that belong to it."""
        if section == "impedance correction":
            return self._correction_table(line)
        if section == "gne":
            return self._user_device(line)
        if section not in LAYOUTS:
            return None
        record = self._named(section, line)
        if section == "transformer":
            record |= self._named("impedances", self._next(section))
            windings = 3 if record["K"] else 2
            record["windings"] = [self._named("winding", self._next(section)) for _ in range(windings)]
        elif section.endswith(" dc"):
            converters = int(record.get("NCONV", 2))
            record["buses"] = [self._named("converter", self._next(section))["I"] for _ in range(converters)]
            for _ in range(int(record.get("NDCBS", 0) + record.get("NDCLN", 0))):
                self._next(section)
        return record

    def _named(self, kind: str, line: TextLine) -> RawRecord:
        number, row = line
        columns, defaults = _layout(kind, self._version)
        record = defaults | {"line": number}
        for column, name in columns:
            if column < len(row) and row[column] is not None:
                record[name] = row[column]
            value = record[name]
            if name in TEXT:
                record[name] = str(value)
            elif not (isinstance(value, int | float) and math.isfinite(value)):
                raise _bad_field(number, column, "a number", value)
            elif name in CODES and value not in CODES[name]:
                raise _bad_field(number, column, f"one of {CODES[name]}", value)
            elif name in ("I", "J", "K"):
                record[name] = abs(int(value))  # a minus sign marks the metered end
        return record

    def _correction_table(self, line: TextLine) -> RawRecord:
        """Pairs (T, F) on one line; or, from version 34, triples with a complex F until one is all zeros."""
        table, *numbers = self._numbers(line)
        width = 3 if self._version >= 34 else 2
        while width == 3 and len(numbers) % (3 * TRIPLES_PER_LINE) == 0 and any(numbers[-2:]):
            numbers += self._numbers(self._next("impedance correction"))
        entries = [numbers[start : start + width] for start in range(0, len(numbers), width)]
        return {"I": table, "points": [(at, complex(*factor)) for at, *factor in entries if any(factor)]}

    def _user_device(self, line: TextLine) -> RawRecord:
        """A GNE device: its name, model, terminals and counts; a line of status; then ten values a line."""
        terminals, *numbers = self._numbers(line, start=2)
        buses, counts = numbers[: int(terminals)], numbers[int(terminals) :]
        status = self._next("gne")[1][0]
        for _ in range(sum(math.ceil(count / 10) for count in counts)):
            self._next("gne")
        return {"NAME": str(line[1][0]), "STAT": status, "buses": buses, "line": line[0]}

    @staticmethod
    def _numbers(line: TextLine, start: int = 0) -> list[float]:
        number, row = line
        while row[-1] is None:  # as a spreadsheet pads its rows
            row = row[:-1]
        for column, value in enumerate(row):
            if column >= start and isinstance(value, str):
                raise _bad_field(number, column, "a number", value)
        return [value or 0 for value in row[start:]]


def _bad_field(line: int, column: int, wanted: str, value: Any) -> ValueError:
    found = "missing" if value is None else repr(value)
    return ValueError(f"Field {column + 1} of line {line} should be {wanted}, and is {found}.")
