"""The KITTI odometry benchmark's translation error."""

import numpy as np

from undrift.core.series import interpolate, nearest

LENGTHS = range(100, 900, 100)  # m


def translation_errors(estimate, reference):
    """For each stretch, starting every second: the error of its end in the frame of its start, as
    a share of its length."""
    t = reference.t + (reference.epoch_ns - estimate.epoch_ns) / 1e9
    reference = reference.only(
        np.flatnonzero(inside := (t >= estimate.t[0]) & (t <= estimate.t[-1]))
    )
    t, true = t[inside], reference.position
    distance = np.cumsum(np.linalg.norm(np.diff(true, axis=0, prepend=true[:1]), axis=1))
    position = interpolate(t, estimate.t, estimate.position)
    starts, errors = nearest(t, np.arange(t[0], t[-1])), [[]]
    for length in LENGTHS:
        ends = np.searchsorted(distance, distance[starts] + length)
        a, b = starts[ends < len(t)], ends[ends < len(t)]
        if len(a):
            ours = estimate.R_wb[nearest(estimate.t, t[a])].inv().apply(position[b] - position[a])
            theirs = reference.R_wb[a].inv().apply(true[b] - true[a])
            errors.append(np.linalg.norm(ours - theirs, axis=1) / length)
    return np.concatenate(errors)
