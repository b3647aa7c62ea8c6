"""The public recordings, under the folder that UNDRIFT_DATA names, and their standard splits."""

import os
import sys
from pathlib import Path

DATA = Path(os.environ.get("UNDRIFT_DATA") or sys.exit("Set UNDRIFT_DATA: see docs/benchmarks.md"))


def _folders(dataset, names):
    return [DATA / dataset / name for name in names.split()]


EUROC_TRAIN = _folders(
    "euroc", "MH_01_easy MH_03_medium MH_05_difficult V1_02_medium V2_01_easy V2_03_difficult"
)
EUROC_TEST = _folders("euroc", "MH_02_easy MH_04_difficult V1_01_easy V1_03_difficult V2_02_medium")
EUROC_PUBLISHED_RAW = [123.05, 130.33, 113.47, 120.13, 116.92]  # attitude RMSE, degrees

TUMVI_TRAIN = _folders("tumvi", "room1 room3 room5")
TUMVI_TEST = _folders("tumvi", "room2 room4")
TUMVI_OFFICIAL_SCALES = [0.943611, 1.09413, 1.015883]  # the gyro correction's diagonal

SHAFT_CORRECTIONS = [1.011, 1.016, 0.995]  # true over measured rate, at 50 and 150 °/s


PHONES = ("phones/iphone4s", "phones/iphone5", "phones/nexus5")


def recordings(dataset, part):
    """The `train` or the `test` ones."""
    listed = globals().get(f"{dataset}_{part}".upper())
    return listed or sorted((DATA / dataset / part).iterdir())


ADIS = DATA / "static" / "adis16405_100hz.csv.gz"

SWEEP = DATA / "thermal" / "sweep.csv"
SWEEP_HOTTEST = 3129  # s

# Published results: SI per count, gyro first; percent and m/s²; m°/s per °C.
IMU_TK_SCALES = [2.09295e-4, 2.09899e-4, 2.09483e-4, 0.00241278, 0.00242712, 0.00241168]
MPU9150 = [
    ([0.363, 0.315, 0.647], [0.103, 0.097, 0.344]),
    ([0.471, 0.482, 0.932], [0.090, 0.070, 0.338]),
]
BMI270_SLOPES = [19.1, 12.9, -1.5]

# The rows in which the table turns steadily: each way about z, y and x.
BMI160_TURNS = [
    slice(*rows)
    for rows in [(100, 900), (1000, 1780), (2150, 2920), (3000, 3700), (3900, 4400), (4450, 5100)]
]
