"""A steady time line from stamps that may wrap, reset or be corrupt."""

from undrift.chain.scalars import SECOND, nanoseconds
from undrift.core.compiled import kernel
from undrift.core.records import Long, Record

WRAP_NS = 2**32 * 1000  # of a 32-bit count of microseconds
LARGEST_NS = 2**62 - 1  # so that no difference overflows
JUMP_BLOCKS = 10  # a longer step needs the next stamp to confirm it
LONGEST_GAP_NS = 20_000 * SECOND  # all that the chain remembers has decayed by then


class ClockParameters(Record):
    jump_ns: Long


class ClockState(Record):
    now_ns: Long
    """The steady time of the last sample."""
    stamp_ns: Long
    """The last stamp that was accepted."""
    step_ns: Long
    """The step that led to it."""
    pending_ns: Long
    """The stamp after it, if `pending`."""
    pending: bool
    ahead: bool
    """Whether `now_ns` has been moved on by a step that no stamp has confirmed."""
    started: bool


def configure(p: ClockParameters, block_s: float) -> None:
    p.jump_ns = nanoseconds(JUMP_BLOCKS * block_s)


@kernel
def advance(s: ClockState, p: ClockParameters, t_ns: int) -> bool:
    """Moves `now_ns` on. Returns false, and does not, for a sample that is out of order."""
    if t_ns > LARGEST_NS or t_ns < -LARGEST_NS:
        return False
    if not s.started:
        s.started, s.stamp_ns = True, t_ns
        return True
    step, limit = t_ns - s.stamp_ns, p.jump_ns + 2 * s.step_ns
    if step < -limit and 0 < step + WRAP_NS <= limit:
        step += WRAP_NS
    elapsed = step
    if not 0 < step <= limit:
        follows = t_ns - s.pending_ns
        if s.pending and step > 0 and follows > 0 and s.pending_ns > s.stamp_ns:
            step = follows  # the gap was real
        elif s.pending and (step < -limit or s.step_ns == 0) and 0 < follows <= limit:
            step, elapsed = follows, 2 * follows  # a reset, or a bad first stamp: it cost a sample
        elif step < 0 and 0 < 4 * (step + s.step_ns) < s.step_ns:
            step = elapsed = step + s.step_ns  # the last stamp was too late
        else:
            s.pending, s.pending_ns = True, t_ns
            if step <= 0 or s.ahead:
                return False
            # A gap or a corrupt stamp. Until the next one tells, the sample is taken to be on time.
            s.now_ns += max(s.step_ns, 1)
            s.ahead = True
            return True
    elapsed = min(max(elapsed - s.step_ns if s.ahead else elapsed, 1), LONGEST_GAP_NS)
    s.now_ns += elapsed
    s.stamp_ns, s.step_ns = t_ns, min(step, elapsed)
    s.pending = s.ahead = False
    return True
