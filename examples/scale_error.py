"""A gyro that reads x1.1 and an accelerometer that reads x0.9, turning at 1 °/s for 60 s.

Scale error shows only where there is a signal: here the turn, and gravity.
"""

import matplotlib.pyplot as plt
import numpy as np

import undrift

scenario = undrift.Scenario(
    duration=60,
    motion={"kind": "circle", "rate": np.radians(1), "radius": 0},
    gyro={"scale": (0.1, 0.1, 0.1)},
    accel={"scale": (-0.1, -0.1, -0.1)},
)
recording = undrift.simulate_scenario(scenario).recording
path = undrift.dead_reckon(recording, from_reference=True)
heading = np.degrees((path.R_wb * recording.reference.R_wb.inv()).as_rotvec()[:, 2])
print(f"heading {heading[-1]:+.1f}°, height {path.position[-1, 2]:+.0f} m")

figure, (top, bottom) = plt.subplots(2, sharex=True, layout="constrained")
top.plot(path.t, heading)
top.set(title="Simulated scale error", ylabel="heading error (°)")
bottom.plot(path.t, path.position[:, 2])
bottom.set(xlabel="time (s)", ylabel="height error (m)")
figure.savefig("scale_error.png")
