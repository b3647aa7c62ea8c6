"""How far a measurement is believed: Student-t weights, and a test of whether an aid holds."""

import math

from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.records import Record

FREEDOM = 5.0  # the degrees of freedom of every measurement's Student-t distribution
WRONG_BY = 0.3  # the share of the speed by which an aid that does not hold is off
SURE = 5.0  # the log of the odds at which an aid is resumed, and the most that one reading costs
INDEPENDENT_S = 1.0  # between innovations that count as separate evidence


class Validity(Record):
    """Wheels skid, a phone is picked up, and a network meets another vehicle."""

    odds: float
    """The log of those that the aid holds."""
    suspended: bool
    failures: int


@kernel
def student_weight(square: float, size: int) -> float:
    """What the variance of an innovation is multiplied by, given its square in sigmas."""
    return max((FREEDOM + square) / (FREEDOM + size), 1.0)


@kernel
def student_cost(square: float, size: int) -> float:
    """What takes the square's place in twice the negative log-likelihood."""
    return (FREEDOM + size) * math.log1p(square / FREEDOM)


@kernel
def least_odds(validity: Validity) -> float:
    return -2 * SURE * (1 + validity.failures)


@kernel
def fail(validity: Validity) -> None:
    """Each time that an aid has seemed to hold and then has not, it needs more proof."""
    validity.failures += validity.odds > least_odds(validity) + 1
    validity.suspended, validity.odds = True, least_odds(validity)


@kernel
def weigh(
    validity: Validity, innovation: Floats, variances: Floats, speed: float, elapsed: float
) -> None:
    """A sequential probability ratio test, on a velocity's innovation and its variances if the
    aid holds. At a standstill, or with an uncertain state, agreement is no evidence."""
    evidence = 0.0
    for i in range(len(innovation)):
        square, wide = innovation[i] ** 2, variances[i] + (WRONG_BY * speed) ** 2
        evidence += math.log(wide / variances[i]) - square / variances[i]
        evidence += student_cost(square / wide, 1)
    evidence = max(min(evidence / 2, SURE) * min(elapsed / INDEPENDENT_S, 1.0), -SURE)
    if validity.suspended:
        validity.odds = max(validity.odds + evidence, least_odds(validity))
        validity.suspended = validity.odds < SURE
    elif validity.odds + evidence < 0:
        fail(validity)
    else:
        validity.odds = min(validity.odds + evidence, 2 * SURE)
