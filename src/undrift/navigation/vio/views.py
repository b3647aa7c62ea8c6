"""What two frames show by themselves."""

import numpy as np

from undrift.core.recording.camera import Frame
from undrift.navigation.vio.reprojection import GATE

FEWEST_TRACKS = 8  # observations that count as vision
UNMOVED_SHARE = 0.8  # of the tracks
UNMOVED_CHI_SQUARE = 20.0  # of six degrees, which noise passes three times in a thousand


def shared(then: Frame, now: Frame) -> int:
    """How many tracks both have."""
    return int(np.isin(now.ids, then.ids).sum())


def is_unmoved(then: Frame, now: Frame, sigma: float) -> bool:
    """Whether nearly all tracks stayed put, with no shift, turn or zoom common to them."""
    _, a, b = np.intersect1d(then.ids, now.ids, return_indices=True)
    flow = (now.xy[b] - then.xy[a]) / (np.sqrt(2) * sigma)
    near = np.linalg.norm(flow, axis=1) < GATE
    if near.sum() < max(FEWEST_TRACKS, UNMOVED_SHARE * len(a)):
        return False
    terms = np.column_stack([now.xy[b[near]], np.ones(near.sum())])
    common = terms @ np.linalg.lstsq(terms, flow[near])[0]
    return bool(np.sum(common**2) < UNMOVED_CHI_SQUARE)
