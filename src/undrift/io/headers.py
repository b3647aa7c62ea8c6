"""What column names mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from undrift.core.errors import UndriftError

GYRO, ACCEL = ("gx", "gy", "gz"), ("ax", "ay", "az")
ROLES = ("t", *GYRO, *ACCEL, "temp", "label")

# Spellings are compared in lower case, with everything but letters and digits removed.
_QUANTITIES = {
    "g": "g gyr gyro gyroscope w wrss omega angularvelocity angularrate angvel",
    "a": "a acc accel accelerometer acceleration arss f linearacceleration",
    "t": "t time timestamp stamp datetime",
    "temp": "temp temperature",
    "label": "label part segment",
}
_UNITS = {
    "g": {
        "rad/s": "rads rads1 radsec radps rps",
        "deg/s": "degs degs1 degsec degps dps",
        "counts": "counts lsb",
    },
    "a": {"m/s2": "ms2 mss mps2 msec2", "g": "g", "counts": "counts lsb"},
    "t": {"s": "s sec seconds", "ms": "ms msec", "us": "us usec", "ns": "ns nsec"},
    "temp": {"C": "c degc celsius", "K": "k kelvin", "F": "f degf fahrenheit"},
    "label": {},
}


@dataclass(frozen=True)
class Column:
    role: str | None
    unit: str | None
    """One of `_UNITS`, or the header's own words if they name none of those."""


def plain(text: str) -> str:
    text = text.lower().translate(
        str.maketrans({"°": "deg", "º": "deg", "²": "2", "µ": "u", "μ": "u"})
    )
    return re.sub(r"[^a-z0-9\ufffd]", "", text)


def _unit(kind: str, spelling: str) -> str | None:
    return next((u for u, words in _UNITS[kind].items() if spelling in words.split()), None)


def parse_name(name: str, role: str | None = None) -> Column:
    """Read a name such as `Gyro X (deg/s)` or `acc_y_g`. A role that is given is kept."""
    bracket = re.search(r"[\[(]([^\])]*)[\])]\s*$", name)
    stated = bracket[1].strip() if bracket and plain(bracket[1]) else None
    stem = plain(name[: bracket.start()] if bracket else name)
    for kind, words in _QUANTITIES.items():
        axis = "[xyz]" if kind in "ga" else ""
        units = "|".join(" ".join(_UNITS[kind].values()).split())
        match = re.fullmatch(f"(?:imu)?(?:{'|'.join(words.split())})({axis})({units})?", stem)
        if match and role in (None, kind + match[1]):
            role, stated = kind + match[1], stated or match[2]
            break
    if role is None or stated is None:
        return Column(role, None)
    kind = role if role in _UNITS else role[0]
    return Column(role, _unit(kind, plain(stated)) or stated)


def find_columns(
    header: Sequence[str] | None, width: int, given: Sequence[str] | None
) -> dict[str, tuple[int, str | None]]:
    """The position and the stated unit of each role, by `given` position or else by name."""
    example = "--columns t,gx,gy,gz,ax,ay,az,temp (in the file's order; _ skips one)"
    if given is not None:
        if len(given) > width:
            raise UndriftError(f"--columns names {len(given)} columns, and the file has {width}")
        return {
            role: (k, parse_name(header[k], role).unit if header else None)
            for k, role in enumerate(given)
            if role != "_"
        }
    if header is None:
        raise UndriftError(f"its {width} columns have no header. Name them with {example}.")

    found: dict[str, tuple[int, str | None]] = {}
    for k, column in enumerate(map(parse_name, header)):
        if column.role in found and column.role != "label":
            raise UndriftError(
                f"both {header[found[column.role][0]]!r} and {header[k]!r} could be "
                f"{column.role}. Choose with {example}."
            )
        if column.role:
            found[column.role] = k, column.unit
    if missing := [role for role in GYRO + ACCEL if role not in found]:
        raise UndriftError(
            f"no column for {', '.join(missing)} among {', '.join(map(repr, header))}. "
            f"Name them with {example}."
        )
    return found
