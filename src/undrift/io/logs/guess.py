"""What columns are, where their names do not say. It is only ever suggested, never used, and only
if the data leave no other reading: time rises, the force is gravity, and the gyro carries it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.io.tables.cells import HEAD_ROWS, Cells, Table, first_cells
from undrift.io.tables.clock import read_stamps
from undrift.io.tables.headers import ACCEL, GYRO, ROLES, Columns, words_in
from undrift.preprocess import physics
from undrift.preprocess.gyro_check import gyro_response

_FEWEST_ROWS = 20  # with fewer, nothing is suggested
_MOST_TRIADS = 24  # bounds the search over pairs
_UNLIKE_NOISE = 5  # the largest ratio of noise between the axes of one sensor
_LARGEST_BIAS = 100  # sigmas of a gyro's noise
_RISING = 0.9  # of a clock's steps go up, at least; and fewer of a sensor's
_NOMINAL_STEP = 0.01  # s, for a search over all gains, which does not depend on it
_COUNTING = {
    "packet",
    "number",
    "no",
    "nr",
    "count",
    "counter",
    "index",
    "seq",
    "sequence",
    "frame",
    "iteration",
}

Triad = tuple[int, ...]


def column_values(cells: Cells, k: int) -> Floats:
    """Numbers, or seconds for dates and times of day; NaN for anything else."""
    with suppress(UndriftError):
        if np.isfinite(values := cells.numbers([k])[:, 0]).any():
            return values
        stamps, valid, _ = read_stamps(cells, k, None)
        return np.where(valid, stamps / 1e9, np.nan)
    return np.full(len(cells.whole), np.nan)


def rising(values: Floats) -> float:
    """The share of the steps that go up; zero for a counter, even one that skips."""
    steps = np.diff(values[np.isfinite(values)])
    counter = not len(steps) or np.mean(steps == 1) > 0.25
    return 0.0 if counter else float(np.mean(steps > 0))


class Unnamed:
    """A table's columns of numbers that have no role yet."""

    def __init__(self, table: Table, named: Columns) -> None:
        self._table, self._named = table, named
        self._cells = first_cells(table, range(table.width), HEAD_ROWS)
        values = np.column_stack([column_values(self._cells, k) for k in range(table.width)])
        finite = np.abs(values) < 1e30
        numeric = finite.mean(axis=0) > 0.8
        self._values = values[finite[:, numeric].all(axis=1) & self._cells.whole]
        taken = {column.position for column in named.values()}
        self.free = [k for k in np.flatnonzero(numeric).tolist() if k not in taken]
        self.clocks = [
            k
            for k in self.free
            if rising(self._values[:, k]) > _RISING
            if not (table.header and _COUNTING & set(words_in(table.header[k])))
        ]

    def _triads(self, roles: Sequence[str]) -> list[Triad]:
        """The named one; or else three neighbours that vary, with like names if any have those."""
        if set(roles) <= set(self._named):
            return [tuple(self._named[role].position for role in roles)]
        steps = np.diff(self._values, axis=0)
        varying = {k for k in self.free if 0.02 < np.mean(steps[:, k] > 0) < _RISING}
        triads: list[Triad] = [
            (k, k + 1, k + 2) for k in sorted(varying) if {k + 1, k + 2} <= varying
        ]
        alike = [triad for triad in triads if self._named_alike(triad)]
        noise = np.abs(steps).mean(axis=0)
        return [
            triad
            for triad in alike or triads
            if alike or noise[list(triad)].max() < _UNLIKE_NOISE * noise[list(triad)].min()
            if not self._in_quaternion(triad)
        ][:_MOST_TRIADS]

    def _named_alike(self, triad: Triad) -> bool:
        header = self._table.header
        names = [header[k].lower() for k in triad] if header else []
        differ = ["".join(x) for x in zip(*names, strict=False) if len(set(x)) > 1]
        if differ in (["012"], ["123"]):  # unless they only number the columns
            stems = [re.sub(r"\d", "", name.lower()) for name in header or ()]
            return stems.count(stems[triad[0]]) == 3
        return len(set(map(len, names))) == 1 and differ == ["xyz"]

    def _in_quaternion(self, triad: Triad) -> bool:
        """Gravity in g beside a small fourth number has a norm near one too, but no steadier."""
        own = np.ptp(np.linalg.norm(self._values[:, triad], axis=1))
        for other in {triad[0] - 1, triad[-1] + 1} & set(self.free):
            norm = np.linalg.norm(self._values[:, [*triad, other]], axis=1)
            named = self._table.header and self._table.header[other][-1:] in ("w", "W")
            if abs(norm.mean() - 1) < 0.05 and (named or np.ptp(norm) < 0.1 * own):
                return True
        return False

    def forces(self) -> list[Triad]:
        """The triads whose norm is gravity in some unit."""
        if len(self._values) < 2:
            return []
        found = []
        for triad in self._triads(ACCEL):
            low, size, high = physics.norm_quartiles(x := self._values[:, triad])
            unit = physics.accel_unit_shown(x, size, np.nan) if high < 1.5 * low else None
            if unit and (unit != "counts" or abs(np.log2(size) - np.round(np.log2(size))) < 0.15):
                found.append(triad)
        return found

    def could_be_an_accelerometer(self) -> bool:
        return len(self.free) >= 3 and (
            len(self._values) < _FEWEST_ROWS
            or bool(self.forces())
            or any(map(self._named_alike, self._triads(ACCEL)))
        )

    def suggestion(self) -> list[str]:
        """For --columns: one, or none."""
        if len(self._values) < _FEWEST_ROWS:
            return []
        time = self._named["t"].position if "t" in self._named else next(iter(self.clocks), None)
        pairs = [(g, a) for a, g in product(self.forces(), self._triads(GYRO)) if not {*g} & {*a}]
        if not pairs or not (pair := self._best(pairs, time)):
            return []
        roles = {column.position: role for role, column in self._named.items()}
        roles = {
            k: role for k, role in roles.items() if role[0] == "m" or role in ("temp", "label")
        }
        roles |= dict(zip(pair[0] + pair[1], GYRO + ACCEL, strict=True))
        return [_listed(roles | ({} if time is None else {time: "t"}))]

    def with_clock(self) -> list[str]:
        """For --columns, where only time has no name: one suggestion, or none."""
        roles = {column.position: role for role, column in self._named.items() if role in ROLES}
        if len(self._values) < _FEWEST_ROWS:
            return []
        return [_listed(roles | {k: "t"}) for k in self.clocks[:1]]

    def _best(
        self, pairs: list[tuple[Triad, Triad]], time: int | None
    ) -> tuple[Triad, Triad] | None:
        x, step = self._values, _NOMINAL_STEP
        with suppress(UndriftError):
            if time is not None:
                step = float(np.median(np.diff(read_stamps(self._cells, time, None)[0]))) / 1e9
        t = np.arange(len(x), dtype=np.float64) * (step if step > 0 else _NOMINAL_STEP)
        tilts = [
            gyro_response(
                t, x[:, g], x[:, a] * STANDARD_GRAVITY / physics.norm_quartiles(x[:, a])[1], ()
            )
            for g, a in pairs
        ]
        if shown := [k for k, tilt in enumerate(tilts) if tilt.gain]:
            best = min(shown, key=lambda k: tilts[k].misfit)
            # Of two accelerometers that do as well, the first.
            (gyro, accel), enough = pairs[best], tilts[best].misfit + 0.1
            as_good = (pairs[k] for k in shown if tilts[k].misfit < enough)
            return next(((g, a) for g, a in as_good if g == gyro and a[2] < accel[0]), pairs[best])
        possible = [
            (g, a)
            for (g, a), tilt in zip(pairs, tilts, strict=True)
            if not tilt.variation and (len(pairs) == 1 or self._like_a_rate(g))
        ]
        gyros, forces = ({pair[k] for pair in possible} for k in range(2))
        apart = len({k for a in forces for k in a}) == 3 * len(forces)
        if len(forces) > 1 and apart:  # a magnetometer's norm is steady too, and can be one
            sizes = [physics.norm_quartiles(x[:, a])[1] for a in forces]
            apart = max(sizes) < 1.1 * min(sizes)
        return possible[0] if len(gyros) == 1 and apart else None

    def _like_a_rate(self, triad: Triad) -> bool:
        """Noise about a small bias: neither a steady field nor a smooth angle."""
        x = self._values[:, triad]
        spread, noise = x.std(axis=0), np.diff(x, axis=0).std(axis=0)
        held = np.mean(~np.diff(x, axis=0).any(axis=1)) > 0.4
        small = np.abs(np.median(x, axis=0)) < _LARGEST_BIAS * spread
        return bool(not held and small.all() and (noise > 0.1 * spread).all())


def _listed(roles: dict[int, str]) -> str:
    return ",".join(roles.get(k, "_") for k in range(max(roles) + 1))


def names_time(name: str) -> bool:
    return bool(re.search(r"time|stamp|clock|(^|[\W_])([mun]?s|secs?)\W?$", name, re.I))
