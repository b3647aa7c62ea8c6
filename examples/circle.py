"""A circle at 30 °/s for 120 s, before and after a calibration.

The calibration is estimated from another run of the same simulated unit, waved about under
motion capture. The sensor has bias, scale error, misalignment and a little noise.
"""

import matplotlib.pyplot as plt
import numpy as np

import undrift

angles = {"scale": 0.01, "non_orthogonality": 0.005, "mounting": 0.005}
sensor = {
    "gyro": {"bias": np.radians(0.1), "white_noise": 1e-5, **angles},
    "accel": {"bias": 0.05, "white_noise": 2e-4, **angles},
}
waved = undrift.Scenario(duration=180, motion={"kind": "tumble"}, **sensor)
calibration = undrift.fit([undrift.simulate_scenario(waved, seed=1).recording], network=False)

motion = {"kind": "circle", "rate": np.radians(30), "radius": 10}
recording = undrift.simulate_scenario(
    undrift.Scenario(duration=120, motion=motion, **sensor)
).recording
true = recording.reference.position

figure, panels = plt.subplots(1, 2, figsize=(10, 5), layout="constrained")
for panel, (name, used) in zip(
    panels, {"raw": None, "calibrated": calibration}.items(), strict=True
):
    position = undrift.dead_reckon(recording, used, from_reference=True).position
    print(f"{name}: {np.linalg.norm(position[-1] - true[-1]):.1f} m off after 120 s")
    panel.plot(*position.T[:2], label=name)
    panel.plot(*true.T[:2], label="true")
    panel.set(title="Simulated", xlabel="east (m)", ylabel="north (m)", aspect="equal")
    panel.legend()
figure.savefig("circle.png")
