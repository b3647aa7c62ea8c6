"""The noise of an outside aid, and the process noise, by recursive maximum likelihood.

Three noises share a fix's innovations. Its white error has the highest frequencies, its lasting
error those below, and the IMU's error the lowest; the filter's gains give the two crossovers. The
gradient of the likelihood by each noise is the innovations' excess of power in its own band.
"""

import math

from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.earth import UNKNOWN_VARIANCE
from undrift.navigation.filter import models
from undrift.navigation.filter import state as s
from undrift.navigation.filter.kalman.monitors import AidMonitor, Monitor
from undrift.navigation.filter.kalman.predict import disturb
from undrift.navigation.filter.measurements import Event
from undrift.navigation.filter.tuning import Setup, Tuning
from undrift.navigation.validity import INDEPENDENT_S, student_weight

WHITE, WANDER, PROCESS = range(3)
LEAST_SCALE, MOST_SCALE = math.log(1 / 16), math.log(1e4)
"""The logs of what a variance may be multiplied by. A fix's white error has no least."""
PRIOR = 2.0  # the Fisher information that a stated noise counts for
MEMORY = 50  # readings
SETTLING = 20  # readings, whose innovations are mostly of the first state's errors
LEAST_LASTING = 0.01  # of a fix's stated variance
STEADY = 2.0  # the factor within which a variance is taken not to have changed


@kernel
def band_score(white: float, means: Floats, axis: int, gain: float) -> float:
    """The gradient by the log of all the power below a first-order filter's cut-off."""
    score = (gain * (white * white - 1) / 2 + (1 - gain) * white * means[axis]) / (2 - gain)
    means[axis] += gain * (white - means[axis])
    return float(score)


@kernel
def scoring_step(aid: AidMonitor, j: int, score: float, information: float) -> float:
    """Fisher's, with old information forgotten."""
    aid.information[j] += information - aid.information[j] / MEMORY
    return float(score / (PRIOR + aid.information[j]))


@kernel
def stepped(scale: float, step: float, least: float) -> float:
    return min(max(scale + step, least), MOST_SCALE)


@kernel
def adapt_process(
    monitor: Monitor,
    aid: AidMonitor,
    score: float,
    information: float,
    elapsed: float,
    setup: Setup,
) -> None:
    """No faster for more readings: a burst of multipath looks like drift."""
    step = scoring_step(aid, PROCESS, score, information) * min(elapsed / INDEPENDENT_S, 1.0)
    if setup.adaptive and aid.readings > SETTLING:
        monitor.process_scale = stepped(monitor.process_scale, step, -math.log(STEADY))


@kernel
def adapt(
    monitor: Monitor,
    aid: AidMonitor,
    event: Event,
    R: Floats,
    whitened: tuple[Floats, Floats, Floats],
    elapsed: float,
    jumped: bool,
    setup: Setup,
) -> None:
    white, cross_covariance, lower = whitened
    limit = 1 / math.sqrt(student_weight(event.square / 2, event.size))
    total = middle = low = axes = gains = slow_gains = 0.0
    for i in range(3):
        if event.R[i, i] < UNKNOWN_VARIANCE / 2:
            innovation = limit * white[0, i]
            gain = slow_gain = min(max(1 - R[i, i] / lower[i, i] ** 2, 1e-6), 1.0)
            if event.kind == models.GNSS_POSITION:
                to_velocity = cross_covariance[i, s.VELOCITY + i] / lower[i, i]
                slow_gain = min(abs(to_velocity) * elapsed / gain, gain)
            total += (innovation**2 - 1) / 2
            middle += band_score(innovation, aid.means[0], i, gain)
            low += band_score(innovation, aid.means[1], i, slow_gain)
            axes, gains, slow_gains = axes + 1, gains + gain, slow_gains + slow_gain
    if not jumped:
        adapt_process(monitor, aid, low, slow_gains / 2, elapsed, setup)
    if event.kind == models.GNSS_POSITION:
        step = scoring_step(aid, WANDER, middle - low, (gains - slow_gains) / 2)
        # Until the white error has come down, it hides the lasting one's steps.
        if aid.readings > (SETTLING if step > 0 else MEMORY):
            aid.scales[WANDER] = stepped(aid.scales[WANDER], step, LEAST_SCALE)
        least = -MOST_SCALE
    else:
        least = LEAST_SCALE if event.kind == models.GNSS_VELOCITY else 0.0
    if least or setup.adaptive:
        step = scoring_step(aid, WHITE, total - middle, (axes - gains) / 2)
        aid.scales[WHITE] = stepped(aid.scales[WHITE], step, least)


@kernel
def wander(
    x: Floats, P: Floats, changes: Floats, j: int, variances: tuple[float, float], decay: float
) -> None:
    """A step of a Gauss-Markov error whose variance goes from one value to another. As that rises,
    new error is added. As it falls, a part of the error goes."""
    before, after = variances
    decay *= after / before if after < before else 1.0
    disturb(x, P, changes, j, decay, after - decay * decay * before)


@kernel
def carry_fix_error(
    x: Floats,
    P: Floats,
    changes: Floats,
    aid: AidMonitor,
    event: Event,
    elapsed: float,
    tuning: Tuning,
) -> None:
    """To this fix from the last. What is not white of the stated variance lasts. An error that
    wanders faster than usual is taken to be shorter, and then to be larger than was stated."""
    share = max(1 - math.sqrt(STEADY) * math.exp(aid.scales[WHITE]), LEAST_LASTING)
    quicker = math.exp(aid.scales[WANDER])
    share = min(share * max(quicker / STEADY, 1.0), STEADY**2)
    decay = math.exp(-elapsed * min(quicker, STEADY) / tuning.fix_error_s)
    for i in range(3):
        stated = share * min(event.R[i, i], UNKNOWN_VARIANCE)
        lasting = min(max(aid.lasting[i], stated), stated * STEADY)
        wander(x, P, changes, s.FIX_ERROR + i, (aid.lasting[i], lasting), decay)
        if aid.readings <= SETTLING:  # it was there from the first fix, and the position has it too
            disturb(x, P, changes, s.POSITION + i, 1.0, max(lasting - aid.lasting[i], 0.0))
        aid.lasting[i] = lasting
