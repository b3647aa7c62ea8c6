"""python benchmarks/line.py [thousand scaling]"""

import sys
import tempfile
import time
from pathlib import Path

import undrift

from harness import check, main, row

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from makers import write_unit


def _timed(folder, output, **settings):
    start = time.perf_counter()
    line = undrift.batch(folder, output, network=False, **settings)
    return line, time.perf_counter() - start


def thousand():
    """Simulated: six faces of 1,000 consumer units. Five have a gyro bias of 12 °/s."""
    with tempfile.TemporaryDirectory() as folder:
        for n in range(1000):
            write_unit(Path(folder, "line", f"{n:04}"), n, gyro_bias=0.21 * (n % 200 == 7))
        planted, limits = {f"{n:04}" for n in range(7, 1000, 200)}, {"gyro bias x": (-0.1, 0.1)}
        paths = Path(folder, "line"), Path(folder, "out")
        line, seconds = _timed(*paths, limits=limits, workers=2)
        again, later = _timed(*paths, limits=limits, workers=2)
    row("seconds on two workers; for a rerun", [seconds, later])
    check("units that could not be fitted", sum(u.verdict == "error" for u in line.units), 0)
    check("wrong verdicts", len({u.name for u in line.units if u.verdict == "fail"} ^ planted), 0)
    outlying = {u.name for u in line.units if u.outlying}
    check("planted units that are outlying", len(outlying & planted), 5, at_least=True)
    row("others that are", [len(outlying - planted)])
    check("units that the rerun fitted", again.fitted, 0)


def scaling():
    """Simulated: 200 such units, from starting the workers to the summary."""
    with tempfile.TemporaryDirectory() as folder:
        for n in range(200):
            write_unit(Path(folder, "line", str(n)), n)
        one, two = (
            _timed(Path(folder, "line"), Path(folder, str(n)), workers=n)[1] for n in (1, 2)
        )
    check(f"two workers in {two:.0f} s, against one", one / two, 1.7, "x", True)


if __name__ == "__main__":
    main(__doc__, thousand, scaling)
