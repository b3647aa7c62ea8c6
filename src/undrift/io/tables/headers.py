"""What column names mean. The words themselves are in vocabulary.toml."""

import re
import tomllib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from undrift.core.errors import UndriftError

GYRO, ACCEL, MAG = ("gx", "gy", "gz"), ("ax", "ay", "az"), ("mx", "my", "mz")
ROLES = ("t", *GYRO, *ACCEL, *MAG, "temp", "label")
CORRECTED_MARK = "corrected by undrift"
"""In a column's name, where a format has no room for `apply`'s own header."""

VOCABULARY = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text("utf-8"))

Columns = dict[str, "Column"]


@dataclass(frozen=True)
class Column:
    role: str | None
    unit: str | None = None
    """One of the vocabulary's, or the header's own words if they name none of those."""
    rank: int = 0
    """Among the quantity's names. For a triad, 1 is an increment."""
    position: int = 0


def plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text[:200].replace("º", "°")).lower()
    return re.sub(r"[^\w\ufffd]|_", "", text.replace("°", "deg").replace("μ", "u"))


def _any(words: str) -> str:
    return "|".join(words.split())


def _patterns(kind: str, words: str) -> list[re.Pattern[str]]:
    start, quantity = f"(?:{_any(VOCABULARY['prefixes'])}){{0,2}}", f"(?:{_any(words)})"
    filler = f"(?:{_any(VOCABULARY['fillers'])}){{0,2}}"
    unit = f"(?P<unit>{_any(' '.join(VOCABULARY['units'].get(kind, {}).values()))})?"
    axis = "(?P<axis>[xyz])" if kind in ("g", "a", "m") else "(?P<axis>)"
    orders = [
        quantity + filler + axis + filler + unit,
        quantity + filler + unit + axis,
        axis + "(?!m$)" + filler + quantity + filler + unit,  # `x_m` is a position
    ]
    return [re.compile(start + order) for order in orders]


_NAMES = [
    (kind, rank, pattern)
    for kind, ranks in VOCABULARY["quantities"].items()
    for rank, words in enumerate(ranks)
    for pattern in _patterns(kind, words)
]


def parse_name(name: str, role: str | None = None, position: int = 0) -> Column:
    """Read a name such as `Gyro X (deg/s)`, `acc_y_g` or `gyroADC[0]`. A given role is kept."""
    name = re.sub(r"\[([012])\]", lambda index: "xyz"[int(index[1])], name[:200])
    name = name.replace(CORRECTED_MARK, "")
    bracket = re.search(r"[\[(（]([^\])）]*)[\])）]\s*$", name)
    stated = bracket[1].strip() if bracket and plain(bracket[1]) else None
    stem, rank = plain(name[: bracket.start()] if bracket else name), 0
    for kind, place, pattern in _NAMES:
        if (match := pattern.fullmatch(stem)) and role in (None, kind + match["axis"]):
            role, rank = kind + match["axis"], place
            implied = VOCABULARY["implied"].get(stem.removesuffix(match["axis"]))
            stated = stated or implied or match["unit"]
            break
    if role is None or stated is None:
        return Column(role, None, rank, position)
    units = VOCABULARY["units"].get(role[0] if role in GYRO + ACCEL + MAG else role, {})
    unit = next((u for u, words in units.items() if plain(stated) in words.split()), stated)
    return Column(role, unit, rank, position)


def find_columns(header: Sequence[str], alone: Sequence[str] = ()) -> Columns:
    """The best-named column for each role. In a file that holds one triad `alone`, its columns
    may be named just x, y and z."""
    columns = [parse_name(name, position=k) for k, name in enumerate(header)]
    for role in alone:
        columns += [
            parse_name(name, role, k)
            for k, name in enumerate(header)
            if plain(re.sub(r"[\[(].*", "", name)) == role[1]
        ]
    found: Columns = {}
    for column in sorted(columns, key=lambda column: column.rank):
        best = column.role and found.setdefault(column.role, column)
        rival = best and best is not column and best.rank == column.rank
        if best and rival and best.role not in ("label", *MAG):
            raise UndriftError(
                f"both {header[best.position]!r} and {header[column.position]!r} could be "
                f"{column.role}. Choose with --columns, in the file's order; _ skips one."
            )
    whole = set(MAG) <= set(found)
    return {role: column for role, column in found.items() if whole or role not in MAG}


def given_columns(header: Sequence[str] | None, width: int, roles: Sequence[str]) -> Columns:
    if len(roles) > width:
        raise UndriftError(f"--columns names {len(roles)} columns, and the file has {width}")
    return {
        role: parse_name(header[k] if header else "", role, k)
        for k, role in enumerate(roles)
        if role != "_"
    }
