"""From a log at rest to its noise terms, its Allan curve and what was left out."""

import numpy as np

from undrift.core.arrays import TRIADS, Floats
from undrift.core.errors import UndriftError, about
from undrift.core.logs import ImuLog
from undrift.core.model.noise import (
    RAMP,
    TERMS,
    UNKNOWN,
    WALK,
    AllanCurve,
    Interval,
    NoiseAnalysis,
    NoiseTerms,
    allan_variances,
)
from undrift.core.progress import Progress
from undrift.core.recording.recording import Recording
from undrift.noise.allan import (
    allan_deviation,
    averaging_factors,
    interval_factors,
    tone_variance,
)
from undrift.noise.likelihood import fit_terms, spectrum, split_tones, well_modelled_band
from undrift.noise.quiet import find_quiet
from undrift.noise.resolution import judge_resolution

_KNEES = 50
"""A random walk is known to about 30% after this many times the tau at which it takes over."""


def analyse(raw: Recording, log: ImuLog, progress: Progress, task: str) -> NoiseAnalysis:
    """Of a log, which is the raw one or made from it. Only the raw one shows its rounding."""
    if raw.format and (autopilot := raw.format.autopilot) and autopilot.thinned:
        raise UndriftError(
            f"{raw.name}: the sensor's noise density cannot be known from a thinned log, "
            f"which aliases it. {autopilot.thinned}."
        )
    progress(task, 0, 7)
    with about(raw.name):
        measurable, faults = judge_resolution(raw.imu)
        quiet = find_quiet(log, measurable)
        if not any(measurable):
            raise UndriftError(" Also, ".join(faults))
    step, factors = quiet.step, averaging_factors(quiet.samples)
    tau = factors.astype(np.float64) * step
    curves, intervals, bands, lengths, tone_hz = list[list[Floats]](), [], [], [], set()
    for k in range(6):
        progress(task, k + 1, 7)
        if not measurable[k]:
            curves.append([0 * tau] * 4)
            intervals.append([UNKNOWN] * len(TERMS))
            bands.append(0.5 / step)
            continue
        x = quiet.channel(k)
        smooth, tones = split_tones(spectrum(x, step))
        band = well_modelled_band(smooth)
        values, found = fit_terms(band)
        variances = allan_variances(values, tau)
        deviation = allan_deviation(x, factors)
        del x  # before the next one is made
        ends = deviation * interval_factors(quiet.samples, factors, variances[:, :RAMP])
        curves.append(
            [deviation, *ends, np.sqrt(variances.sum(axis=1) + tone_variance(tones, tau))]
        )
        tone_hz |= {float(f"{hz:.2g}") for hz in tones[:, 0]}
        intervals.append(found)
        bands.append(band.hz[-1])
        lengths.append(_length_needed(values, found[WALK], quiet.samples * step))
    progress(task, 7, 7)

    notes = faults + quiet.notes
    if tone_hz:
        notes.append(
            f"tones left out of the fit, near {', '.join(map('{:g}'.format, sorted(tone_hz)))} Hz"
        )
    if min(bands) < 0.45 / step:
        notes.append(
            f"filtered or vibrating, so fitted only up to {min(bands):.2g} Hz on some axes"
        )
    deviation, low, high, fitted = np.transpose(curves, (1, 2, 0))
    gyro, accel = (
        NoiseTerms.model_validate(dict(zip(TERMS, zip(*intervals[axes], strict=True), strict=True)))
        for axes in TRIADS.values()
    )
    return NoiseAnalysis(
        name=raw.name,
        gyro=gyro,
        accel=accel,
        used_s=quiet.samples * step,
        band_hz=np.array(bands),
        record_s=max(lengths) or None,
        notes=tuple(notes),
        unmeasured=None if all(measurable[: 3 + 3 * raw.imu.has_accel]) else " Also, ".join(faults),
        curve=AllanCurve(tau=tau, deviation=deviation, low=low, high=high, fitted=fitted),
    )


def _length_needed(values: Floats, walk: Interval, seconds: float) -> float:
    """Seconds in all for the random walk; zero if there are enough.

    Where it is only bounded, this assumes that it lies at the bound, and so is a least length.
    """
    assert walk.high is not None
    if walk.value is not None and walk.high < 2 * walk.low:
        return 0.0
    _, density, instability, _, _ = values
    size = walk.value or walk.high
    knee = max(np.sqrt(3) * density / size, 6 * np.log(2) / np.pi * (instability / size) ** 2)
    return float(max(_KNEES * knee, 2 * seconds, 3600))
