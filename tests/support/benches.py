"""Simulated runs on a bench, with no reference, and a fit's estimates against their truth."""

from dataclasses import replace

import numpy as np
from scipy.linalg import polar

import undrift
from undrift.calibrate.solver.parameters import Layout
from undrift.simulate.datasheet import draw_sensor
from undrift.simulate.sensor import ROOM

FACES = ["z up", "x up", "z down", "x down", "y up", "y down"]


def table_steps(tilt=0.0, rates=(20, -60)):
    steps = []
    for axis in "xyz":
        steps += [{"up": axis, "tilt": tilt}, {"rest": 10}]
        for rate in rates:
            steps += [
                {"turn": np.sign(rate) * 2 * np.pi, "rate": np.radians(abs(rate))},
                {"rest": 6},
            ]
    return steps


def scenario(kind, unit=0, rate=50, **motion):
    """A consumer sensor at a steady temperature."""
    preset = undrift.load_scenario(kind)
    if kind == "rate-table":
        motion = {"steps": table_steps(), "repeat": 1} | motion
    return preset.but(unit=unit, rate=rate, temperature=(), motion=preset.motion.but(**motion))


def run(scenario, seed=0):
    recording = undrift.simulate_scenario(scenario, seed).recording
    if scenario.motion.kind == "six-faces":
        labels = [
            undrift.Segment(start=9 * n, stop=9 * n + 6, label=f) for n, f in enumerate(FACES)
        ]
        recording = replace(recording, segments=tuple(labels))
    return replace(recording, reference=None)


def truth(scenario, model):
    """Each parameter's true value by group and axis, in the terms of a fitted model."""
    sensor = draw_sensor(scenario, np.random.default_rng([scenario.unit, 0]))
    temp = model.thermal.reference if model.thermal else ROOM
    matrix = sensor.model.matrix + np.diag(sensor.thermal_scale * (temp - ROOM))
    if scenario.motion.kind != "six-faces":  # the axes are then the accelerometer's
        matrix = matrix @ np.kron(np.eye(2), polar(matrix[3:, 3:], "left")[0].T)
    bias = sensor.model.at_temperature(np.zeros(1), np.array([temp]))[0][0]
    W = np.column_stack([matrix - np.eye(6), bias, np.zeros((6, 3))])
    values = {
        (q.group, q.axis): np.sum(W * q.pattern) / np.sum(q.pattern**2)
        for q in Layout(None, None).parameters
    }
    for k, (triad, axis) in enumerate((t, a) for t in ("gyro", "accel") for a in "xyz"):
        values[f"{triad} thermal slope", axis] = sensor.model.thermal.coefficients[k, 0]
        values[f"{triad} thermal scale slope", axis] = sensor.thermal_scale[k] / matrix[k, k]
    return values


def normalised_errors(scenario, fitted):
    """Each estimate's error, in its stated sigmas, for a solution or a calibration."""
    true = truth(scenario, fitted.model)
    return {
        (e.group, e.axis): (e.value - true[e.group, e.axis]) / e.sigma
        for e in fitted.estimates
        if e.sigma is not None and (e.group, e.axis) in true
    }
