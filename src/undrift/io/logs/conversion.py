"""From a log's own units to SI. Physics settles what nothing states, and checks what does."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from undrift.core.arrays import Floats, usual_step
from undrift.core.axes import AS_LOGGED, Axes
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.logs import GAP_STEPS, Inference
from undrift.core.recording.labels import Segment
from undrift.core.units import Units
from undrift.preprocess import counts, physics
from undrift.preprocess.gyro_check import Response, gyro_response

_DEGREE = np.radians(1)
_SIZES = {"g": STANDARD_GRAVITY, "mg": STANDARD_GRAVITY / 1000, "deg/s": _DEGREE, "deg": _DEGREE}
_SIZES["mdps"] = _DEGREE / 1000


@dataclass
class Conversion:
    """The units, as far as they are known, with how each was decided."""

    units: Units
    decided: dict[str, str]
    increments: bool = False
    """Whether the gyro's name says that it gives those."""
    assumed: set[str] = field(default_factory=set)
    """The units that only a convention gives."""
    notes: list[str] = field(default_factory=list)
    axes: Axes = AS_LOGGED

    def settle(self, name: str, unit: str, reason: str) -> None:
        self.units, self.decided[name] = self.units.but(**{name: unit}), reason
        what = name.removesuffix("_unit").replace("accel", "accelerometer")
        self.notes.append(Inference(f"{what} read as {unit}, {reason}"))

    def _overrule(self, name: str, unit: str | None, reason: str) -> None:
        """A convention that the data contradict."""
        if name in self.assumed and unit and unit != (usual := getattr(self.units, name)):
            self.settle(name, unit, reason)
            self.notes[-1] += f": its format's convention is {usual}, which this log breaks"

    def to_si(
        self, t: Floats, gyro: Floats, accel: Floats | None, segments: Sequence[Segment]
    ) -> None:
        """In place, and into the body's axes."""
        triads = [gyro] if accel is None else [gyro, accel]
        if bits := self.units.signed_bits or counts.signed_bits(triads):
            for triad in triads:
                counts.make_signed(triad, bits)
            self.units = self.units.but(signed_bits=bits)
            self.notes.append(Inference(f"counts read as signed {bits}-bit, printed unsigned"))
        step, offset, steps = usual_step(t), None, None
        if accel is not None:
            offset = counts.common_offset(gyro, accel)
            steps, gravity = self._accel_to_si(t, step, gyro, accel, offset)
            physics.check_accel(gravity, str(self.units.accel_unit))
            accel[:] = self.axes.in_body("accel", accel)

        increments = self.increments or steps is not None
        if stated := self.units.gyro_unit:
            increments = stated in ("rad", "deg")
        if increments:
            gyro /= _intervals(t, None) if steps is None else steps
        logged, gyro = gyro, self.axes.in_body("gyro", gyro)  # counts have their zero as logged
        response = Response() if accel is None else gyro_response(t, gyro, accel, self._gains(gyro))
        gain = response.gain or counts.gain_over_turns(t, gyro, segments)
        if not stated:
            rate, reason = "counts", "as their size is given"
            if not self.units.gyro_counts:
                rate, reason = physics.settle_gyro_unit(
                    t, gyro, accel, gain, self.units.accel_unit == "counts"
                )
            self.settle("gyro_unit", rate.removesuffix("/s" * increments), reason)
        elif gain:
            self._overrule("gyro_unit", physics.unit_by_gain(gain), "judging by how gravity turns")
        elif stated == "rad/s" and accel is not None:
            self._check_radians(t, gyro, accel)
        size = self._convert_gyro(logged, gain, offset is not None)
        logged[:] = gyro = self.axes.in_body("gyro", logged)

        unit = str(self.units.gyro_unit)
        response._replace(gain=gain).check("gravity does", unit, size, self.axes)
        physics.check_range(gyro, unit)
        if accel is None:
            return
        physics.check_accel(gravity, str(self.units.accel_unit), physics.least_rate(step, gyro))
        if not gain and (reading := physics.impossible_rate(step, gyro, accel, strict=True)):
            cause = "deg/s or counts" if unit == "rad/s" else "counts"
            self.notes.append(
                f"read in {unit}, the gyro shows {reading}. If it is in {cause}, give --columns "
                "and --gyro-unit. If not, its bias is unusually large."
            )

    def _gains(self, gyro: Floats) -> tuple[float, ...]:
        """What it may be expected to read per rad/s; nothing, for counts of unknown size."""
        units = self.units
        if units.gyro_unit in (None, "counts") and units.gyro_counts:
            return (units.gyro_counts / _DEGREE,)
        whole = not units.gyro_unit and physics.is_whole(gyro)
        if units.gyro_unit == "counts" or (whole and units.accel_unit == "counts"):
            return ()
        return (1 / _SIZES["mdps"],) if units.gyro_unit == "mdps" else (1.0, 1 / _DEGREE)

    def _check_radians(self, t: Floats, gyro: Floats, accel: Floats) -> None:
        """Where gravity turns too little to show the unit."""
        noisy = physics.unit_by_noise(t, gyro, accel) == "deg/s"
        if "gyro_unit" not in self.assumed:
            self.notes += [
                "the gyro is read in rad/s, in which it is noisier at rest than any MEMS gyro. "
                "If it is in deg/s, give --columns and --gyro-unit."
            ] * noisy
        elif noisy:
            self._overrule("gyro_unit", "deg/s", "judging by its noise at rest")
        elif reading := physics.impossible_rate(usual_step(t), gyro, accel, strict=False):
            raise MissingOption(
                f"the gyro is likely in deg/s. In rad/s, which is its format's convention, it "
                f"shows {reading}. Give --gyro-unit deg/s, or rad/s if that is true.",
                "gyro_unit",
            )

    def _accel_to_si(
        self, t: Floats, step: float, gyro: Floats, accel: Floats, offset: float | None
    ) -> tuple[Floats | None, physics.Gravity]:
        """Returns the intervals, if it gave increments, and gravity in m/s²."""
        unit, gravity = self.units.accel_unit, physics.Gravity.of(step, gyro, accel)
        if not unit:
            known = self.units.accel_counts
            unit = "counts" if known else physics.settle_accel_unit(accel, gravity, step)
            self.settle("accel_unit", unit, "judging by gravity")
        elif (
            "accel_unit" in self.assumed
            and gravity.steady
            and 0.8 < gravity.usual / gravity.size < 1.25
        ):
            shown = physics.accel_unit_shown(accel, gravity.size, np.nan)
            self._overrule("accel_unit", shown, "judging by gravity")
        if unit == "counts" and not self.units.accel_counts:
            physics.check_present(gravity)
        steps = _intervals(t, accel) if self.units.accel_unit == "m/s" else None
        if steps is not None:
            accel /= steps
        if (units := self.units).accel_unit == "counts":
            zero, per_g = counts.accel_range(t, accel, units.accel_zero, units.accel_counts, offset)
            self._nominally("accel", per_g, zero)
        size = self._convert("accel", accel)
        if steps is not None or self.units.accel_zero:
            return steps, physics.Gravity.of(step, gyro, accel)
        return None, gravity.times(size)

    def _convert_gyro(self, gyro: Floats, gain: float | None, offset: bool) -> float:
        """Returns the size of its unit."""
        if (units := self.units).gyro_unit == "counts":
            per_degree = units.gyro_counts or (gain and counts.nominal_gyro(gain * _DEGREE))
            if not per_degree:
                raise MissingOption(
                    "the gyro is in counts, and the motion does not show their size. Give "
                    "--gyro-counts, the datasheet's counts per °/s.",
                    "gyro_counts",
                )
            if (zero := units.gyro_zero) is None and offset:
                zero = counts.nominal(counts.rest_level(gyro).mean(), 4 * per_degree)
            self._nominally("gyro", per_degree, zero or 0)
        return self._convert("gyro", gyro)

    def _convert(self, triad: str, values: Floats) -> float:
        zero, size = scale(self.units, triad, 1.0)  # any increments are rates by now
        if zero:
            values -= zero
        if size != 1:
            values *= size
        return size

    def _nominally(self, triad: str, size: float, zero: float) -> None:
        found = {f"{triad}_counts": size, f"{triad}_zero": zero}
        if any((getattr(self.units, key) or 0) != x for key, x in found.items()):
            self.decided[f"{triad}_counts"] = "judging by the log"
            name, per = ("gyro", "°/s") if triad == "gyro" else ("accelerometer", "g")
            note = f"{name} taken as nominally {size:g} counts per {per} about {zero:g}"
            self.notes.append(Inference(note))
        self.units = self.units.but(**found)


def scale(units: Units, triad: str, step: float) -> tuple[float, float]:
    """The zero and the size that take the `gyro` or the `accel` to SI."""
    unit, per_unit, zero = (getattr(units, f"{triad}_{x}") for x in ("unit", "counts", "zero"))
    if (unit or "counts") == "counts" and per_unit:
        return zero or 0.0, (_DEGREE if triad == "gyro" else STANDARD_GRAVITY) / per_unit
    increments = unit in ("rad", "deg", "m/s")
    if unit in (None, "counts") or (increments and np.isnan(step)):
        option = "rate" if increments else f"{triad}-{'counts' if unit else 'unit'}"
        raise UndriftError(f"a stream cannot be searched for its units. Give --{option}.")
    return 0.0, _SIZES.get(unit, 1.0) / (step if increments else 1)


def _intervals(t: Floats, velocity_steps: Floats | None) -> Floats:
    """(n, 1) the seconds that each increment spans: the usual step, unless dividing by its own
    gives a steadier force. Stamps that jitter would add noise; intervals that vary would not."""
    steps = np.diff(t, prepend=2 * t[0] - t[1])
    regular = steps < 1.5 * usual_step(t)
    even = np.full(len(t), steps[regular].mean())
    own = np.where(steps < GAP_STEPS * usual_step(t), steps, even)
    if velocity_steps is not None:
        size = np.linalg.norm(velocity_steps, axis=1)
        if np.abs(np.diff(size / own)).mean() < 0.9 * np.abs(np.diff(size / even)).mean():
            return own[:, None]
    return even[:, None]
