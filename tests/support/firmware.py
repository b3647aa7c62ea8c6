"""Build exported C, and run it on this machine or on an emulated Cortex-M4."""

import io
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import undrift
from undrift.core.model.network import Layer
from undrift.io.output import log_table

STRICT = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wdouble-promotion"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
M4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
ROW = np.dtype([("t_ns", "<i8"), ("sample", "<f4", 6), ("temp", "<f4"), ("status", "<u4")])
TICKS = 64 * 25e6 / 1e9  # for each instruction: it takes 2**6 ns, and SysTick runs at 25 MHz


def missing(*programs):
    return [program for program in programs if not shutil.which(program)]


def call(folder, *command, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=300, **options)
    assert not done.returncode, done.stderr.decode()
    return done.stdout


def build(calibration, folder, precision="float32", flags=()):
    """Returns a function from a log to the example program's samples and status."""
    undrift.write_export(calibration, "c", folder, precision=precision)
    call(folder, "gcc", *STRICT, *flags, *sorted(folder.glob("*.c")), "-lm", "-o", "example")

    def run(log):
        output = call(folder, "./example", input=log_table(log).write_csv().encode())
        table = pl.read_csv(io.BytesIO(output), infer_schema_length=0).cast(pl.Float64).to_numpy()
        return table[:, 1:7], table[:, -1].astype(int)

    return run


@dataclass
class Cost:
    flash: int
    state: int
    stack: int
    per_second: float
    longest: float
    """Instructions: in a second of samples, and in the slowest one."""


def emulate(calibration, folder, precision, t, samples, temp, flags=()):
    """The corrected samples, their status, and the `Cost`."""
    undrift.write_export(calibration, "c", folder, precision=precision)
    call(folder, *M4, *STRICT, *flags, "-c", *sorted(folder.glob("undrift*.c")))
    objects = sorted(folder.glob("*.o"))
    entries = ["-Wl,--gc-sections,-e,undrift_step"]
    entries += [f"-Wl,-u,undrift_{x}" for x in ("reset", "observe", "magnetometer", "attitude")]
    call(
        folder, *M4, "--specs=nano.specs", "-nostartfiles", *entries, *objects, "-lm", "-o", "bare"
    )
    text, data, zeroed = map(int, call(folder, "arm-none-eabi-size", "bare").split()[6:9])

    board = Path(__file__).with_name("board.c")
    linking = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0"]
    call(folder, *M4, "-O1", "-I.", *linking, board, *objects, "-lm", "-o", "board")
    rows = np.zeros(len(t), ROW)
    rows["t_ns"], rows["sample"], rows["temp"] = np.round(t * 1e9), samples, temp
    rows.tofile(folder / "in.bin")
    machine = [
        "-M",
        "mps2-an386",
        "-nographic",
        "-semihosting",
        "-icount",
        "shift=6",
        "-nic",
        "none",
    ]
    output = call(folder, "qemu-system-arm", *machine, "-kernel", "board", stdin=subprocess.DEVNULL)
    total, longest, state, stack = map(int, output.split())
    rows = np.fromfile(folder / "out.bin", ROW)
    cost = Cost(
        text + data, state + data + zeroed, stack, total / TICKS / np.ptp(t), longest / TICKS
    )
    return rows["sample"], rows["status"], cost


def avr_size(calibration, folder, precision):
    """Bytes of flash and of RAM on an ATmega2560, which keeps constants in both."""
    undrift.write_export(calibration, "c", folder, precision=precision)
    (folder / "main.c").write_text(
        '#include "undrift.h"\nundrift_state state;\nint main(void) { return 0; }\n'
    )
    sources = ["main.c", *sorted(folder.glob("undrift*.c"))]
    flags = [*STRICT, "-Os", "-Wno-double-promotion"]  # its double is a float
    call(folder, "avr-gcc", "-mmcu=atmega2560", *flags, *sources, "-lm", "-o", "avr")
    text, data, zeroed = map(int, call(folder, "avr-size", "avr").split()[6:9])
    return text + data, data + zeroed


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
