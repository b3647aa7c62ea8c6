"""The fixes' velocity, against their own track."""

import numpy as np

from undrift.core.earth import UNKNOWN_VARIANCE
from undrift.core.logs import Fixes
from undrift.core.series import integral, paced
from undrift.navigation.filter.checks.manoeuvres import LEAST_FIXES, MOVING

SPAN_S = 3.0  # over which a step of the track is well above its noise
AGREEING = 0.25  # the median distance between the two, as a share of the speed
_UNITS = {"km/h": 3.6, "knots": 1.944, "mph": 2.237, "ft/s": 3.281, "cm/s": 100, "mm/s": 1000}


def contradicted_velocity(fixes: Fixes) -> str | None:
    """How it differs from the track's, if it is of no use."""
    if fixes.velocity is None:
        return None
    if fixes.velocity_covariance is not None:
        stated = fixes.velocity_covariance[:, 0, 0] < UNKNOWN_VARIANCE
        if stated.sum() < LEAST_FIXES:
            return None
        fixes = fixes.only(stated)
    assert fixes.velocity is not None
    rows = paced(fixes.t, SPAN_S)
    seconds = np.diff(fixes.t[rows])
    ours, theirs = (
        np.diff(x[rows, :2], axis=0) @ [1, 1j] / seconds
        for x in (fixes.metres, integral(fixes.t, fixes.velocity))
    )
    moving = (np.abs(ours) > MOVING / 3) & (seconds < 2 * SPAN_S)
    ours, theirs = ours[moving], theirs[moving]
    if len(ours) < LEAST_FIXES / 2:
        return None

    def misfit(velocity: np.ndarray) -> float:
        return float(np.median(np.abs(velocity / ours - 1)))

    if misfit(theirs) < AGREEING:
        return None
    gain = float(np.median(np.abs(theirs / ours)))
    unit = next(
        (f", as in {name}" for name, size in _UNITS.items() if abs(gain / size - 1) < 0.05), ""
    )
    causes = {
        f"it is {gain:.3g} times the track's{unit}. State its unit in the header": theirs
        / (gain or 1),
        "its east and north are swapped, or its course runs from east": 1j * theirs.conj(),
        "its north has the wrong sign": theirs.conj(),
        "its east has the wrong sign": -theirs.conj(),
        "it points backwards": -theirs,
    }
    cause = min(causes, key=lambda text: misfit(causes[text]))
    if misfit(causes[cause]) < min(AGREEING, misfit(theirs) / 2):
        return cause
    # Fixes that only wander give steps of any size, so the two speeds must agree.
    if misfit(np.abs(theirs) * ours / np.abs(ours)) < AGREEING / 2:
        return "it has the track's speed, but not its direction. It must be east, north and up"
    return None
