"""A folder of C: the chain, this calibration's numbers, an example, and test vectors."""

import numpy as np

from undrift.chain.corrector import Corrector
from undrift.chain.footprint import (
    STACK,
    flash_bytes,
    motion_flash_bytes,
    motion_state_bytes,
    state_bytes,
)
from undrift.core.arrays import Floats, Ints
from undrift.core.model.calibration import Calibration
from undrift.core.recording.logs import ImuLog
from undrift.export.c_sources import sources
from undrift.export.losses import sizes
from undrift.export.quantise import BITS, rounded
from undrift.export.result import Export, ExportOptions
from undrift.io.output import log_table

_SECONDS, _MOST_SAMPLES = 30, 30_000  # of the test vectors
_FLOAT_ERROR = 1e-5  # in SI, of single precision
_ACTIVATION_ERROR = 0.002  # of the output's bound, from rounding the activations
_OBSOLETE = (
    *(f"undrift_{stage}.c" for stage in ("classical", "guard", "level", "network", "rest")),
    "undrift_stages.h",
)
"""Of release 0.3. They would break `cc *.c`."""

_README = """# undrift for one IMU

```c
static undrift_state state;
undrift_reset(&state);
unsigned status = undrift_step(&state, t_ns, raw, temp, corrected);  /* for every sample */

undrift_orientation found;
undrift_magnetometer(&state, mag);           /* if there is one, and it has a new reading */
status |= undrift_attitude(&state, &found);  /* whenever you want it */
```

`undrift.h` has the units and the status bits. Firmware needs every `.c` file but `example.c`.

```sh
cc -O2 *.c -lm -o example
./example < test_input.csv > found.csv
```

`found.csv` should match `test_expected.csv`, which Python computed in double precision, to within
{tolerance:.1g} in every rate and force.

{statement}
"""


def c(calibration: Calibration, options: ExportOptions) -> Export:
    whole, bits = calibration, BITS[options.precision]
    calibration = whole.used_for(options.use)
    network, motion = calibration.network, calibration.velocity_model
    files = sources(calibration, bits)

    log = _test_vectors(calibration, options.rate)
    expected, status = _corrected(calibration, log)
    to_body = (calibration.axes.matrix(triad) for triad in ("gyro", "accel"))
    logged = np.hstack([x @ M for x, M in zip((log.gyro, log.accel), to_body, strict=True)])
    files["test_input.csv"] = (
        log_table(log.with_samples(logged)).rename(lambda name: name.split()[0]).write_csv()
    )
    files["test_expected.csv"] = log_table(log.with_samples(expected), status).write_csv(
        float_precision=8
    )

    notes = _footprint(calibration, bits)
    differ = any(("apply" in uses) != ("attitude" in uses) for uses in whole.uses.values())
    if options.use == "apply" and differ:
        notes.append(
            "It has the networks that correct samples best. For those of `undrift attitude`, "
            "export with --use attitude."
        )
    tolerance = _FLOAT_ERROR
    if (network or motion) and bits < 32:
        quantised = calibration.but(
            network=network and rounded(network, bits),
            velocity_model=motion and motion.but(network=rounded(motion.network, bits)),
        )
        error = _corrected(quantised, log)[0] - expected
        activations = _ACTIVATION_ERROR * network.bound.max() if network else _FLOAT_ERROR
        tolerance += 2 * np.abs(error).max() + activations
        notes.append(
            f"Accuracy: {options.precision} weights move the test vectors by "
            f"{sizes(error.std(axis=0))} RMS."
        )
    else:
        notes.append(f"Accuracy: float32 stays within {_FLOAT_ERROR:g} of Python, in SI.")
    files["README.md"] = _README.format(
        tolerance=tolerance, statement="\n".join(f"- {x}" for x in notes)
    )
    return Export(files, notes, _OBSOLETE)


def _footprint(calibration: Calibration, bits: int) -> list[str]:
    inputs, hidden, layers = 6, 0, 0
    if network := calibration.network:
        inputs, hidden, layers = len(network.inputs.scale), network.hidden, len(network.layers)
    flash, state = flash_bytes(inputs, hidden, layers, bits), state_bytes(hidden, layers, bits)
    if motion := calibration.velocity_model:
        flash += motion_flash_bytes(motion.network.hidden, bits)
        state += motion_state_bytes(motion.network.hidden, bits)
    return [
        f"Flash: about {flash / 1024:.0f} KB on a Cortex-M4, with libm.",
        f"RAM: at most {state / 1024:.1f} KB, and {STACK} B of stack.",
    ]


def _corrected(calibration: Calibration, log: ImuLog) -> tuple[Floats, Ints]:
    return Corrector(calibration).run(log.t, log.gyro, log.accel, log.temp)


def _test_vectors(calibration: Calibration, rate: float | None) -> ImuLog:
    """Made-up readings within the calibration's range: a rest, swaying, and a rest, as it warms."""
    motion, rng = calibration.velocity_model, np.random.default_rng(0)
    network = calibration.network or (motion and motion.network)
    rate = rate or calibration.rate_hz or (network.inputs.rates[1] if network else 100)
    t = np.round(np.arange(int(np.clip(_SECONDS * rate, 100, _MOST_SAMPLES))) / rate, 6)
    share = t / t[-1]
    centre, amplitude = np.array([0, 0, 0, 0, 0, 9.8]), np.repeat([0.5, 1.0], 3)
    if network:
        centre[3:], amplitude = (
            network.inputs.centre[3:6],
            (network.inputs.high - network.inputs.low)[:6] / 6,
        )
    moving = np.sin(np.pi * np.clip(2 * share - 0.5, 0, 1))[:, None] ** 2
    truth = centre + moving * amplitude * np.sin(np.outer(t, rng.uniform(1, 4, 6)))
    temp = None
    if span := calibration.temperatures:
        temp = np.round(np.mean(span) + min(np.ptp(span) / 2, 2) * (share - 0.5), 4)
    noisy = calibration.model.distorted(t, truth, temp) + rng.normal(0, 1e-4, truth.shape)
    samples = np.round(noisy, 6)
    return ImuLog(t, samples[:, :3], samples[:, 3:], temp)
