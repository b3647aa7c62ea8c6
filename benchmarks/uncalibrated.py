"""Measure `attitude` with no calibration, beside VQF.

    python benchmarks/uncalibrated.py [tilt] [clipping] [heading] [speed]

Exits with 1 if a target is missed.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import vqf

import undrift
from undrift.core.series import paced
from undrift.metrics.attitude import attitude_errors
from undrift.metrics.open_loop import rms

import datasets
from attitude import by_vqf, cpu_seconds, scored_reference
from harness import check, main, row

TARGETS = {
    "phones": (2.0, 1.0),
    "kitti": (1.8, 1.0),
    "tumvi": (3.5, 0.7),
    "euroc": (1.3, None),
    "broad": (0.65, None),
    "crazyflie": (3.5, None),
}
TIME_CONSTANTS = (0.5, 1, 2, 3, 5, 10, 20)  # s
FIRST_DISTURBED = 24  # of BROAD's trials
HARD_IRON = 40 * np.array([0.6, -0.64, 0.48])  # µT


def load(path):
    recording = undrift.read_recording(path)
    recording = replace(recording, reference=recording.reference or recording.partial_reference)
    reference = scored_reference(recording, path)
    return path, recording.imu, reference.only(paced(reference.t, 0.02))


@cache
def logs(name, part):
    sensors = datasets.PHONES if name == "phones" else [name]
    return [load(path) for sensor in sensors for path in datasets.recordings(sensor, part)]


def errors(item, q_wb):
    """Some references hide the true delay, and are scored at each method's best shift."""
    path, log, reference = item
    shifts = np.arange(-6, 7, 2) / 1e3 if {"phones", "wand"} & set(path.parts) else [0]
    found = (attitude_errors(log.t + shift, q_wb, reference) for shift in shifts)
    return min(found, key=lambda e: rms(e.inclination))


def inclination(item, q_wb):
    return np.degrees(rms(errors(item, q_wb).inclination))


def tuned_vqf(item, tau):
    log = item[1]
    found = vqf.VQF(log.step, tauAcc=tau).updateBatch(np.array(log.gyro), np.array(log.accel))
    return inclination(item, found["quat6D"])


def compared(item):
    """Ours, online and smoothed; VQF's two; and the shares of ours within two sigmas."""
    log, rmse, covered = item[1], [], []
    for smooth in (False, True):
        found = undrift.attitude(log, smooth=smooth, magnetometer=False)
        e = errors(item, found.q_wb)
        rmse.append(np.degrees(rms(e.inclination)))
        covered.append(100 * np.mean(e.inclination <= 2 * found.tilt_sigma[e.sample]))
    peer = [inclination(item, by_vqf(log, offline=x)) for x in (False, True)]
    for mode, ours, theirs in zip(("online", "smoothed"), rmse, peer, strict=True):
        if ours > (limit := 1.3 * theirs + 0.3):
            check(f"{item[0].name}, {mode}, against VQF's {theirs:.2f}°", ours, limit, "°")
    return [*rmse, *peer, *covered]


def tilt():
    print("       ours, smoothed; VQF, offline; % within two sigmas; VQF tuned, and its τ")
    for name, (online, smoothed) in TARGETS.items():
        train, test = logs(name, "train"), logs(name, "test")
        tau = min(TIME_CONSTANTS, key=lambda tau: np.mean([tuned_vqf(x, tau) for x in train]))
        found = np.mean([[*compared(x), tuned_vqf(x, tau), tau] for x in test], axis=0)
        row(name, found)
        check(name, found[0], online, "°")
        check(f"{name}, smoothed", found[1], smoothed or online, "°")


def clipping():
    for test, limit in ("test10", 2.0), ("test05", 20):
        items = map(load, sorted((datasets.DATA / "wand").glob(f"{test}*")))
        row(test, found := np.mean([compared(x) for x in items], axis=0))
        check(test, found[0], limit, "°")


def heading():
    for name in ("broad", "phones"):
        totals, covered = [], []
        for item in logs(name, "test"):
            path, log, reference = item
            magnetised = replace(log, mag=log.mag + HARD_IRON)
            found = [undrift.attitude(x) for x in (log, magnetised)]
            found += [undrift.attitude(log, smooth=True), undrift.attitude(log, magnetometer=False)]
            each = [errors(item, x.q_wb) for x in found]
            headings = [e.heading for e in each[:3]] + [each[3].heading_drift]
            covered.append(
                [
                    100 * np.mean(np.abs(error) <= 2 * x.heading_sigma[e.sample])
                    for error, x, e in zip(headings, found, each, strict=True)
                ]
            )
            each[3:] = (errors(item, by_vqf(log, 0, x, magnetometer=True)) for x in (False, True))
            totals.append([np.degrees(rms(e.total)) for e in each])
            if name == "broad" and int(path.name[:2]) < FIRST_DISTURBED:
                clean, dirty = (rms(e.total[e.t > reference.t[0] + 45]) for e in each[:2])
                check(f"{path.name}: what hard iron adds", np.degrees(dirty - clean), 1, "°")
        row(f"{name}: clean, iron, smoothed; VQF's two", np.mean(totals, axis=0))
        row("% within two sigmas: the same; and with none", np.mean(covered, axis=0))


def speed():
    source = max((x[1] for x in logs("broad", "test")), key=lambda log: len(log.t))
    inputs = [np.tile(x, (4, 1)) for x in (source.gyro, source.accel)]
    for rate in (100, 200, 1000):
        log = undrift.ImuLog(np.arange(len(inputs[0])) / rate, *inputs)
        ours = cpu_seconds(lambda: undrift.attitude(log))  # noqa: B023
        theirs = cpu_seconds(lambda: vqf.VQF(log.step).updateBatch(*inputs))  # noqa: B023
        check(f"batch at {rate} Hz, over VQF's speed", theirs / ours, 2, "x", True)
    rows, count = list(zip(log.t[:20_000], *inputs, strict=False)), len(source.t)
    chain, peer = undrift.AttitudeFilter(), vqf.VQF(log.step)
    ours = cpu_seconds(lambda: [chain.reset(), [chain.step(*x).q_wb for x in rows]])
    theirs = cpu_seconds(lambda: [(peer.update(*x[1:]), peer.getQuat6D()) for x in rows])
    check(f"one step, {1e6 * ours / len(rows):.1f} µs, over VQF's", ours / theirs, 2, "x")
    ours = cpu_seconds(lambda: undrift.attitude(source, smooth=True, magnetometer=False))
    theirs = cpu_seconds(lambda: vqf.offlineVQF(*(x[:count] for x in inputs), None, source.step))
    row(f"smoothing {source.duration:.0f} s: ours, offline VQF's (s)", [ours, theirs])


if __name__ == "__main__":
    main(__doc__, tilt, clipping, heading, speed)
