"""A gyro bias of 0.1 °/s and an accelerometer bias of 0.01 m/s², for 300 s at rest.

Accelerometer bias moves the position as t², and gyro bias, by tilting gravity, as t³.
"""

import matplotlib.pyplot as plt
import numpy as np

import undrift

biases = {
    "accelerometer, 0.01 m/s²": {"accel": {"bias": (0.01, 0, 0)}},
    "gyro, 0.1 °/s": {"gyro": {"bias": (np.radians(0.1), 0, 0)}},
}
for name, errors in biases.items():
    run = undrift.simulate_scenario(undrift.Scenario(duration=300, **errors))
    path = undrift.dead_reckon(run.recording, from_reference=True)
    t, error = path.t[100:], np.linalg.norm(path.position[100:], axis=1)
    exponent = np.polyfit(np.log(t), np.log(error), 1)[0]
    print(f"{name}: {error[-1]:.0f} m, growing as t^{exponent:.2f}")
    plt.loglog(t, error, label=name)

plt.xlabel("time (s)")
plt.ylabel("position error (m)")
plt.legend(title="Simulated bias")
plt.savefig("bias_at_rest.png")
