"""What column names mean. The words themselves are in vocabulary.toml."""

import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import get_args

from undrift.core.errors import UndriftError
from undrift.core.units import TimeUnit

GYRO, ACCEL, MAG = ("gx", "gy", "gz"), ("ax", "ay", "az"), ("mx", "my", "mz")
SENSORS = {"gyro": GYRO, "accel": ACCEL, "mag": MAG}
ROLES = ("t", *GYRO, *ACCEL, *MAG, "temp", "label")
CORRECTED_MARK = "corrected by undrift"
"""In a column's name, where a format has no room for `apply`'s own header."""

VOCABULARY = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text("utf-8"))
_LONGEST_NAME = 200

Columns = dict[str, "Column"]


@dataclass(frozen=True)
class Column:
    role: str | None
    unit: str | None = None
    """One of the vocabulary's, or the header's own words if they name none of those."""
    rank: int = 0
    """Among the quantity's names. For a gyro or an accelerometer, 1 is an increment."""
    position: int = 0
    implied: bool = False
    """Whether the unit is only the convention for this name."""

    @property
    def time_unit(self) -> TimeUnit | None:
        return next((unit for unit in get_args(TimeUnit) if unit == self.unit), None)


def plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text[:_LONGEST_NAME].replace("º", "°")).lower()
    return re.sub(r"[^\w\ufffd]|_|\ufffd(?=\ufffd)", "", text.replace("°", "deg").replace("μ", "u"))


def words_in(text: str) -> list[str]:
    """`UncalGyro_X` has uncal, gyro and x."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)]


def _any(words: str) -> str:
    return "|".join(words.split())


@cache
def _patterns() -> list[tuple[str, int, re.Pattern[str]]]:
    start = f"(?:{_any(VOCABULARY['prefixes'])}){{0,2}}"
    filler = f"(?:{_any(VOCABULARY['fillers'])}){{0,2}}"
    patterns = []
    for kind, ranks in VOCABULARY["quantities"].items():
        unit = f"(?P<unit>{_any(' '.join(VOCABULARY['units'].get(kind, {}).values()))})?"
        for rank, words in enumerate(ranks):
            quantity, axis = f"(?:{_any(words)}){filler}", "(?P<axis>[xyz])"
            orders = [quantity + "(?P<axis>)" + unit]
            if kind + "x" in ROLES:
                orders = [
                    quantity + axis + filler + unit,
                    quantity + unit + axis,
                    axis + "(?!m$)" + filler + quantity + unit,  # `x_m` is a position
                ]
            patterns += [(kind, rank, re.compile(start + order)) for order in orders]
    return patterns


def _unit(role: str, stated: str) -> str | None:
    units = VOCABULARY["units"].get(role[0] if role in GYRO + ACCEL + MAG else role, {})
    return next((unit for unit, words in units.items() if plain(stated) in words.split()), None)


@lru_cache(4096)
def parse_name(name: str, role: str | None = None, position: int = 0) -> Column:
    """Read a name such as `Gyro X (deg/s)`, `acc_y_g` or `gyroADC[0]`. A given role is kept."""
    name = re.sub(r"\[([012])\]", lambda index: "xyz"[int(index[1])], name[:_LONGEST_NAME])
    name = name.replace(CORRECTED_MARK, "")
    bracket = re.search(r"[\[(（]([^\])）]*)[\])）]\s*$", name)
    stated = bracket[1].strip() if bracket and plain(bracket[1]) else None
    stem, rank, implied = plain(name[: bracket.start()] if bracket else name), 0, None
    if stem == "t" and role is None and stated and _unit("temp", stated):
        role = "temp"
    for kind, place, pattern in _patterns():
        if (match := pattern.fullmatch(stem)) and role in (None, kind + match["axis"]):
            role, rank = kind + match["axis"], place
            implied = (
                None if stated else VOCABULARY["implied"].get(stem.removesuffix(match["axis"]))
            )
            stated = stated or implied or match["unit"]
            break
    else:
        if (
            role == "t"
            and not stated
            and len(words := words_in(name)) > 1
            and _unit("t", words[-1])
        ):
            stated = words[-1]
    if name.strip().lower() == "ts":  # short for time stamp, and not t in seconds
        stated = None
    if (
        role is None
        or stated is None
        or (role == "t" and re.search(r":|^txt$|^utc", stated.lower()))
    ):
        return Column(role, None, rank, position)  # a zone or `hh:mm:ss` is no unit
    return Column(role, _unit(role, stated) or stated, rank, position, bool(implied))


def element_names(stem: str, count: int) -> list[str]:
    """For the numbers of a vector. Only three of them can be axes."""
    if count == 1:
        return [stem]
    return [f"{stem}[{k}]" if count == 3 else f"{stem} #{k + 1}" for k in range(count)]


def sensor_named(text: str) -> tuple[str, int] | None:
    """Which one of `SENSORS` a file, an array or a row's tag is named for, and that name's rank:
    raw readings are best, and those with gravity removed worst. A raw magnetometer still has the
    hard iron that its device would remove."""
    words, known = words_in(text[:_LONGEST_NAME]), VOCABULARY["sensors"]
    said = {*words, *map("".join, pairwise(words))}
    found = [s for s in SENSORS if said & set(known[s].split()) or text.lower() == s[0]]
    if len(found) != 1 or said & set(known["derived"].split()):
        return None
    raw, removed = (bool(said & set(known[key].split())) for key in ("raw", "without_gravity"))
    return found[0], raw if found == ["mag"] else 1 - raw + 2 * removed


def sensor_of(text: str) -> str | None:
    """As `sensor_named`, without the rank."""
    return found[0] if (found := sensor_named(text)) else None


def _with_axes(header: Sequence[str]) -> list[str]:
    """Three names that are numbered from 0 or from 1 become those of x, y and z."""
    names, numbered = list(header), defaultdict[tuple[str, str], list[tuple[str, int]]](list)
    for k, name in enumerate(header):
        if match := re.fullmatch(r"([^\[(]*?)(\d)\s*([\[(].*)?", name[:_LONGEST_NAME]):
            numbered[match[1], match[3] or ""].append((match[2], k))
    for (stem, unit), members in numbered.items():
        if "".join(digit for digit, _ in members) in ("012", "123"):
            for axis, (_, k) in zip("xyz", members, strict=True):
                names[k] = f"{stem} {axis} {unit}"
    return names


def _second_reading(name: str, position: int) -> Column:
    """Of a name that is not known as it stands: without a prefix, as in `bmi088_gx`; or by an axis
    and a sensor's word or unit, as in `Rotation X (rad/s)`. But `gyro_bias_x` is no reading."""
    name = re.sub(r"\[([012])\]", lambda index: " " + "xyz"[int(index[1])], name[:_LONGEST_NAME])
    stem, unit = [*re.split(r"[\[(（]", name, maxsplit=1), ""][:2]
    words = words_in(stem)
    if set(words) & set(VOCABULARY["sensors"]["derived"].split()):
        return Column(None)
    for mark in re.finditer(r"[_./: ]+", stem):
        if (column := parse_name(name[mark.end() :], None, position)).role in GYRO + ACCEL + MAG:
            return column
    if len(axes := {*words} & {*"xyz"}) != 1:
        return Column(None)
    axis, sensor = axes.pop(), sensor_named(stem)
    for kind, units in (("g", ("rad/s", "deg/s")), ("a", ("m/s2", "g")), ("m", ("uT", "nT"))):
        if sensor[0][0] == kind if sensor else _unit(kind + axis, unit) in units:
            return parse_name(name, kind + axis, position)
    return Column(None)


def candidates(header: Sequence[str], alone: Sequence[str] = ()) -> dict[str, list[Column]]:
    """The best-named columns for each role. In a table that holds one triad `alone`, its columns
    may be named just x, y and z."""
    names = _with_axes(header)
    columns = [parse_name(name, position=k) for k, name in enumerate(names)]
    for k, name in enumerate(names):
        bare = re.fullmatch(
            r"(?:values?|axis|data|v)?([xyz])(?:axis)?", plain(re.split(r"[\[(]", name)[0])
        )
        if bare and alone:
            columns[k] = parse_name(name, alone["xyz".index(bare[1])], k)
    named = {column.role for column in columns}
    others = [_second_reading(names[c.position], c.position) for c in columns if not c.role]
    found: dict[str, list[Column]] = {}
    for column in sorted(
        columns + [c for c in others if c.role not in named], key=lambda c: c.rank
    ):
        if column.role and found.setdefault(column.role, [column])[0].rank == column.rank:
            found[column.role] += [column] * (column not in found[column.role])
    whole = set(MAG) <= set(found)
    return {role: best for role, best in found.items() if whole or role not in MAG}


def named_triad(header: Sequence[str], words: set[str], roles: Sequence[str]) -> Columns:
    """The columns, if there are three, that are named by one of these words and an axis."""
    found = [
        (role, parse_name(name, role, k))
        for role, axis in zip(roles, "xyz", strict=True)
        for k, name in enumerate(header)
        if words & (said := set(words_in(name))) and axis in said
    ]
    return dict(found) if len(found) == len(dict(found)) == 3 else {}


def find_columns(header: Sequence[str]) -> Columns:
    """The first of the best-named columns for each role."""
    return {role: best[0] for role, best in candidates(header).items()}


def given_columns(header: Sequence[str] | None, width: int, roles: Sequence[str]) -> Columns:
    if len(roles) > width:
        raise UndriftError(f"--columns names {len(roles)} columns, and the file has {width}")
    return {
        role: parse_name(header[k] if header else "", role, k)
        for k, role in enumerate(roles)
        if role != "_"
    }
