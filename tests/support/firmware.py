"""Build exported C, and run it on this machine or on an emulated Cortex-M4."""

import io
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import undrift
from undrift.core.model.network import Layer
from undrift.io.output import log_table

STRICT = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wdouble-promotion"]
SANITIZERS = [
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
    "-O0",
]
M4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
ROW = np.dtype(
    [
        ("t_ns", "<i8"),
        *((name, "<f4", n) for name, n in [("sample", 6), ("temp", ()), ("mag", 3), ("q_wb", 4)]),
        *((name, "<f4", n) for name, n in [("sigmas", 2), ("acceleration", 6)]),
        *((name, "<u4") for name in ("status", "attitude_status", "step_ticks", "attitude_ticks")),
    ]
)
QEMU = "qemu-system-arm -M mps2-an386 -nographic -semihosting -icount shift=6 -nic none"
TICKS = 64 * 25e6 / 1e9  # for each instruction: it takes 2**6 ns, and SysTick runs at 25 MHz


def missing(*programs):
    return [program for program in programs if not shutil.which(program)]


def needs(*programs):
    absent = missing(*programs)
    return pytest.mark.skipif(bool(absent), reason=f"not installed: {', '.join(absent)}")


needs_gcc, needs_board = needs("gcc"), needs("arm-none-eabi-gcc", "qemu-system-arm")


def call(folder, *command, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=300, **options)
    assert not done.returncode, done.stderr.decode()
    return done.stdout


def build(calibration, folder, precision="float32", flags=()):
    """Returns a function from a log to the example program's samples and status."""
    undrift.write_export(calibration, "c", folder, precision=precision)
    call(folder, "gcc", *STRICT, *flags, *sorted(folder.glob("*.c")), "-lm", "-o", "example")

    def run(log):
        found = example(folder, log_table(log))
        return found[:, 1:7], found[:, -1].astype(int)

    return run


def example(folder, rows, *arguments):
    return table(call(folder, "./example", *arguments, input=rows.write_csv().encode()))


def table(text):
    return pl.read_csv(io.BytesIO(text), infer_schema_length=0).cast(pl.Float64).to_numpy()


def passes_its_vectors(folder):
    """To within what its README says."""
    tolerances = re.findall(r"to within (\S+)", (folder / "README.md").read_text())
    jobs = ("test", [], slice(1, 7)), ("test_attitude", ["attitude"], slice(1, 5))
    for (name, arguments, columns), tolerance in zip(jobs, tolerances, strict=True):
        found = call(
            folder, "./example", *arguments, input=(folder / f"{name}_input.csv").read_bytes()
        )
        expected = (folder / f"{name}_expected.csv").read_bytes()
        assert found.splitlines()[0] == expected.splitlines()[0]
        assert np.abs(table(found) - table(expected))[:, columns].max() < float(tolerance) < 0.02
    return True


@dataclass
class Cost:
    flash: int
    state: int
    stack: int
    per_second: float
    longest: float
    """Instructions of `undrift_step`: in a second of samples, and in the slowest one."""
    attitude: float
    """Instructions to ask for it once, with any magnetometer's reading."""


class Board:
    """An export, built for an emulated Cortex-M4. Its flash is that of every call, with libm."""

    def __init__(self, calibration, folder, precision="float32", flags=()):
        undrift.write_export(calibration, "c", folder, precision=precision)
        call(folder, *M4, *STRICT, *flags, "-c", "undrift.c")
        bare = ["--specs=nano.specs", "-nostartfiles", "-Wl,--gc-sections,-e,undrift_step"]
        call(folder, *M4, *bare, "undrift.o", "-lm", "-o", "bare")
        self.folder = folder
        self.text, self.data, self.zeroed = map(
            int, call(folder, "arm-none-eabi-size", "bare").split()[6:9]
        )
        linking = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0"]
        board = Path(__file__).with_name("board.c")
        call(folder, *M4, "-O1", "-I.", *linking, board, "undrift.o", "-lm", "-o", "board")

    def run(self, t, samples, temp, mag=None):
        """Its `ROW`s and the `Cost`. It loads the folder's unit.bin, if there is one."""
        rows = np.zeros(len(t), ROW)
        rows["t_ns"], rows["sample"] = np.round(t * 1e9), samples
        rows["temp"], rows["mag"] = (np.nan if x is None else x for x in (temp, mag))
        rows.tofile(self.folder / "in.bin")
        output = call(self.folder, *QEMU.split(), "-kernel", "board", stdin=subprocess.DEVNULL)
        state, stack = map(int, output.split())
        rows = np.fromfile(self.folder / "out.bin", ROW)
        steps = rows["step_ticks"] / TICKS
        return rows, Cost(
            self.text + self.data,
            state + self.data + self.zeroed,
            stack,
            steps.sum() / np.ptp(t),
            steps.max(),
            rows["attitude_ticks"].mean() / TICKS,
        )


def avr_size(calibration, folder, precision):
    """Bytes of flash and of RAM on an ATmega2560, which keeps constants in both."""
    undrift.write_export(calibration, "c", folder, precision=precision)
    (folder / "main.c").write_text(
        '#include "undrift.h"\nundrift_state state;\nint main(void) { return 0; }\n'
    )
    flags = [*STRICT, "-Os", "-Wno-double-promotion"]  # its double is a float
    call(folder, "avr-gcc", "-mmcu=atmega2560", *flags, "main.c", "undrift.c", "-lm", "-o", "avr")
    text, data, zeroed = map(int, call(folder, "avr-size", "avr").split()[6:9])
    return text + data, data + zeroed


def on_a_mega(folder):
    """Milliseconds for a step, mean and slowest, and the last attitude, of mega.c's readings."""
    undrift.write_export(None, "c", folder)
    program, as_arduino = Path(__file__).with_name("mega.c"), ["-Os", "-flto", "-I."]
    call(folder, "avr-gcc", "-mmcu=atmega2560", *as_arduino, program, "undrift.c", "-o", "mega")
    command = ["simavr", "-m", "atmega2560", "-f", "16000000", "mega"]
    said = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60).stderr
    numbers = np.array(re.search(r"found ([-\d ]+)", said)[1].split(), float)
    return numbers[:2] / 1e3, numbers[2:] / 1e6


def differences(calibration, log, samples, q_wb, acceleration):
    """The largest of each, from what `apply` and `attitude` give with no network."""
    plain = calibration.but(network=None, velocity_model=None)
    corrected, found = undrift.apply(plain, log).log.samples, undrift.attitude(log, plain)
    expected = corrected, found.q_wb, np.hstack([found.body_acceleration, found.world_acceleration])
    return np.array(
        [np.abs(a - b).max() for a, b in zip((samples, q_wb, acceleration), expected, strict=True)]
    )


def enlarged(calibration, hidden=64, layers=2, rate=200):
    """With every stage on, and a network of this size whose weights are random."""
    rng, network = np.random.default_rng(0), calibration.network
    widths = [len(network.inputs.scale), *[hidden] * (layers - 1)]
    network = network.but(
        inputs=network.inputs.but(rates=(rate, rate)),
        layers=[
            Layer(
                input_weights=rng.normal(0, 0.1, (4 * hidden, width)),
                state_weights=rng.normal(0, 0.1, (4 * hidden, hidden)),
                bias=rng.normal(0, 0.5, 4 * hidden),
            )
            for width in widths
        ],
        head_weights=rng.normal(0, 0.2, (6, hidden)),
    )
    return calibration.but(network=network, rest=calibration.rest.but(levelling=True), rate_hz=rate)
