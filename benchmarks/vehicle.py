"""Measure the guard, the runtime and the exported code against their targets.

    python benchmarks/vehicle.py [ports] [units] [saved] [board] [mega] [ros]
        [guard] [alarms] [speed]

Needs gcc, gcc-avr, simavr, gcc-arm-none-eabi, qemu-system-arm and .ci/install_ros. Exits with 1
if a target is missed.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime

import undrift
from undrift.chain.networks.network import NetworkRunner
from undrift.core.model.network import Signals
from undrift.core.series import Grid
from undrift.io.output import log_table, write_log
from undrift.metrics.attitude import attitude_errors
from undrift.metrics.open_loop import attitude_error, rms
from undrift.parallel.threads import one_thread
from undrift.preprocess.alignment import align
from undrift.simulate.rig import consumer_sensor, record

import datasets
from harness import best_time, check, main, row

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS / "support"))
import faults  # noqa: E402
import firmware  # noqa: E402
import ros_session  # noqa: E402

DEMO = undrift.load_calibration(TESTS / "data/format-1.json")
SCRATCH = tempfile.TemporaryDirectory()


def folder():
    return Path(tempfile.mkdtemp(dir=SCRATCH.name))


def session(calibration):
    undrift.write_export(calibration, "onnx", path := folder() / "a.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runtime = onnxruntime.InferenceSession(path, options)
    states = (x for x in runtime.get_inputs() if x.name != "means")
    return runtime, {x.name: np.zeros(x.shape, np.float32) for x in states}


def demo_run(seconds, seed=5):
    return record(
        "", consumer_sensor(np.random.default_rng(0)), np.random.default_rng(seed), seconds
    )


def agreement(name, calibration, logs):
    """The largest difference of each way of running from the batch."""
    in_c, worst = firmware.build(calibration, folder()), {}
    for log in logs:
        whole = undrift.apply(calibration, log).log.samples
        columns = [x for x in (log.t, log.gyro, log.accel, log.temp) if x is not None]
        chunked, single = undrift.Corrector(calibration), undrift.Corrector(calibration)
        chunks = [
            chunked.run(*(x[k : k + 997] for x in columns))[0] for k in range(0, len(whole), 997)
        ]
        steps = [(s.gyro, s.accel) for s in map(single.step, *columns)]
        found = {
            "chunks": np.concatenate(chunks) - whole,
            "single steps": np.reshape(steps, whole.shape) - whole,
            "float C": in_c(log)[0] - whole,
        }
        if network := calibration.network:
            signals = Signals(network.inputs.lags)(
                log.t, calibration.model.correct(log).samples, log.temp
            )
            means = Grid(log.t, calibration.block_s).mean(signals)
            runtime, state = session(calibration)
            errors = runtime.run(["error"], {"means": means.astype(np.float32), **state})[0]
            found["ONNX"] = errors - NetworkRunner(network)(means)
        worst = {way: max(worst.get(way, 0), np.abs(d).max()) for way, d in found.items()}
    for way, difference in worst.items():
        check(f"{name}: {way} against the batch", difference, 1e-5 * (way in ("float C", "ONNX")))


def gain_kept(name, calibration, recordings):
    """Of the network's gain in attitude RMSE, with the compiled C."""

    def rmse(correct):
        logs = ((r.imu.with_samples(correct(r.imu)), align(r).reference) for r in recordings)
        return np.degrees(np.mean([rms(attitude_error(*pair)[1]) for pair in logs]))

    without = rmse(lambda log: undrift.apply(calibration, log, ["classical", "rest"]).log.samples)
    found = {}
    for precision in ("float32", "int16", "int8"):
        run = firmware.build(calibration, folder(), precision)
        found[precision] = rmse(lambda log, run=run: run(log)[0])
    row(f"{name} (°): none, float32, int16, int8", [without, *found.values()])
    kept = {p: 100 * (without - x) / (without - found["float32"]) for p, x in found.items()}
    check(f"{name}: gain kept by int16 (int8: {kept['int8']:.1f}%)", kept["int16"], 95, "%", True)


def ports():
    training, test = (
        undrift.read_recordings(p) for p in (datasets.EUROC_TRAIN, datasets.EUROC_TEST)
    )
    euroc = undrift.fit(training, levelling=False)  # with it, the network gains nothing here
    levelled = euroc.but(rest=euroc.rest.but(levelling=True))
    agreement("EuRoC", levelled, [r.imu for r in test])
    gain_kept("EuRoC", euroc, test)
    sweep = undrift.read_recording(
        datasets.SWEEP, undrift.ReadOptions(time_unit="us", gyro_unit="rad/s")
    )
    early = replace(sweep, imu=sweep.imu.between(0, datasets.SWEEP_HOTTEST))
    agreement("the sweep", undrift.fit([early]), [sweep.imu])
    agreement("a million simulated samples", DEMO, [demo_run(20_000).imu])
    gain_kept("simulated", DEMO, [demo_run(900, seed) for seed in (101, 102, 103)])


def units():
    """Simulated: 20 consumer units, fitted by `batch` on a warming bench, then flown at 200 Hz."""
    line, host, board = folder(), folder(), firmware.Board(None, folder())
    bench = undrift.load_scenario("by-hand").but(rate=50, temperature=[(0, 15), (300, 40)])
    for n in range(20):
        (line / f"{n}").mkdir()
        log = undrift.simulate_scenario(bench.but(unit=n), n).recording.imu
        write_log(line / f"{n}/imu.csv", log)
    undrift.batch(line, line / "out", network=False, workers=0)
    firmware.build(None, host)
    errors, costs, sizes = [], [], []
    for n in range(20):
        calibration, blob = undrift.load_calibration(line / f"out/{n}.json"), line / f"out/{n}.bin"
        flight = undrift.load_scenario("drone", duration=30).but(
            unit=n, rate=200, temperature=[(0, 25), (30, 26)]
        )
        log = undrift.simulate_scenario(flight, 100 + n).recording.imu
        corrected, found = (
            firmware.example(host, log_table(log), "--load", blob, *x) for x in ([], ["attitude"])
        )
        sizes.append((board.folder / "unit.bin").write_bytes(blob.read_bytes()))
        rows, cost = board.run(log.t, log.samples, log.temp, log.mag)
        ports = (
            (corrected[:, 1:7], found[:, 1:5], found[:, 11:]),
            (rows["sample"], rows["q_wb"], rows["acceleration"]),
        )
        errors.append([firmware.differences(calibration, log, *x) for x in ports])
        costs.append(cost)
    for name, (samples, q_wb, acceleration) in zip(
        ("host", "Cortex-M4"), np.max(errors, axis=0), strict=True
    ):
        check(f"{name}: samples against `apply`", samples, 1e-5)
        check(
            f"{name}: quaternions against `attitude` (acceleration: {acceleration:.1g})", q_wb, 1e-4
        )
    check("flash", cost.flash / 1024, 24, " KB")
    check(
        f"RAM, with the stack (a state is {cost.state} B)",
        max(x.state + x.stack for x in costs) / 1024,
        3,
        " KB",
    )
    check(
        "instructions for a second at 200 Hz, on the dearest unit",
        max(x.per_second for x in costs) / 1e6,
        0.5,
        " million",
    )
    row(
        "in the slowest sample; to ask for the attitude",
        [max(x.longest for x in costs), max(x.attitude for x in costs)],
    )
    row("bytes in a blob: least, most", [min(sizes), max(sizes)])


def first_errors(host, recording, *arguments):
    """Degrees of RMSE in tilt and in heading, over the example program's first 20 s."""
    log, reference = recording.imu.between(0, 20), recording.reference
    reference = replace(reference, t=reference.t + (reference.epoch_ns - log.epoch_ns) / 1e9)
    q_wb = firmware.example(host, log_table(log), "attitude", *arguments)[:, 1:5].copy()
    errors = attitude_errors(log.t, q_wb, reference)
    heading = errors.heading_drift if log.mag is None else errors.heading
    return np.degrees([np.sqrt(np.mean(x**2)) for x in (errors.inclination, heading)])


def saved():
    """Real, with no calibration: each test recording starts from the state that was saved at the
    end of a training recording of the same sensor."""
    firmware.build(None, host := folder())
    print("       mean RMSE (°) of tilt and heading, from cold; then from the saved state")
    for name in ("broad", "euroc", "tumvi", *datasets.PHONES):
        scores = []
        for paths in zip(*(datasets.recordings(name, x) for x in ("train", "test")), strict=False):
            earlier, later = map(undrift.read_recording, paths)
            firmware.example(host, log_table(earlier.imu), "attitude", "--save", "saved.bin")
            scores.append([first_errors(host, later, *x) for x in ([], ["--load", "saved.bin"])])
        row(name, np.mean(scores, axis=0).ravel())


def mega():
    """The general library on an emulated ATmega2560, with no calibration."""
    size = np.divide(firmware.avr_size(None, folder(), "float32"), 1024)
    row("KB of flash, and of RAM without the stack", size)
    row("ms for a step: mean, slowest", firmware.on_a_mega(folder())[0])


def ros():
    """Real: a BROAD trial, published at 1,000 Hz with its field at 100 Hz. TF is on."""
    if obstacle := ros_session.obstacle():
        sys.exit(obstacle)
    log = undrift.read_recording(datasets.DATA / "logs/broad_32.mat").imu
    log = log.between(log.t[0], log.t[10_000])
    log = replace(log, mag=np.where(np.arange(len(log.t))[:, None] % 10, np.nan, log.mag))
    found = ros_session.session(folder(), log.stamps, log.samples, log.mag)
    rows = np.searchsorted(log.stamps, found["stamps"])
    check("messages dropped, of 10,000", len(log.t) - len(rows), 0)
    error = np.abs(found["numbers"][:, :4] - undrift.attitude(log).q_wb[rows])[100:].max()
    check("quaternions against `attitude`", error, 1e-6)
    latency = 1e3 * (found["received"] - found["sent"][rows])
    row("ms there and back: median, 99%, most", np.percentile(latency, [50, 99, 100]))
    row("the node's share of a core", [found["cpu_s"] / np.ptp(found["sent"])])


def board():
    truth, samples = faults.faulty("none", 0, 30, 200)
    print("       KB of flash and RAM; instructions: millions a second, thousands in one sample")
    for name, calibration, precision in [
        ("no network", DEMO.but(network=None), "float32"),
        ("1 x 32, int16", firmware.enlarged(DEMO, 32, 1), "int16"),
        *((f"2 x 64, {p}", firmware.enlarged(DEMO), p) for p in ("float32", "int8", "int16")),
    ]:
        cost = firmware.Board(calibration, folder(), precision).run(truth.t, samples, truth.temp)[1]
        ram = (cost.state + cost.stack) / 1024
        row(name, [cost.flash / 1024, ram, cost.per_second / 1e6, cost.longest / 1e3])
    check("2 x 64 in int16: flash", cost.flash / 1024, 128, " KB")
    check("RAM, with the stack", ram, 4, " KB")
    check("instructions for a second at 200 Hz", cost.per_second / 1e6, 10, " million")


def guard():
    print("       error over that with no network, worst of 10 seeds: with the fitted network,")
    print("       then with one that is 50 times too strong, guarded and unguarded")
    wrong = faults.misled(DEMO)
    for fault, span in faults.FAULTS.items():
        ratios = [np.max([faults.error_ratio(DEMO, fault, s) for s in range(10)])]
        ratios += [
            np.max([faults.error_ratio(wrong, fault, s, on, span) for s in range(10)])
            for on in (True, False)
        ]
        row(fault, ratios)
        check(f"  {fault}", max(ratios[:2]), 1.05)


def alarms():
    """A consumer sensor with every error, fitted by hand and through a thermal cycle."""
    consumer = undrift.load_scenario("by-hand").but(rate=50, temperature=[(0, 25)])
    cycle = [(0, 25), (600, 45), (1800, 5), (2400, 25)]
    chamber = consumer.but(motion={"kind": "by-hand", "poses": 270}, temperature=cycle)
    hours = np.arange(25)
    day = consumer.but(
        motion={"kind": "rest"},
        duration=86_400,
        temperature=list(zip(3600 * hours, 25 + 15 * np.sin(hours), strict=True)),
    )
    stale, delays = 0, []
    for unit in range(3):
        runs = [
            undrift.simulate_scenario(s.but(unit=unit), n).recording
            for n, s in enumerate([consumer, chamber, chamber])
        ]
        calibration = undrift.fit(
            [replace(r, name=str(n), reference=None) for n, r in enumerate(runs)], network=False
        )
        log = undrift.simulate_scenario(day.but(unit=unit), 9).recording.imu
        status = undrift.apply(calibration, log).status
        stale += np.count_nonzero(status & undrift.Status.STALE)
        row(
            f"unit {unit}: share of the day verified healthy",
            [np.mean(status & undrift.Status.HEALTHY > 0)],
        )
        for start, shift in zip((110, 150, 195), np.radians(0.5) * np.eye(3), strict=True):
            short = log.between(0, 600)
            shifted = replace(short, gyro=short.gyro + np.outer(short.t > start, shift))
            flagged = short.t[undrift.apply(calibration, shifted).status & undrift.Status.STALE > 0]
            delays.append(flagged[0] - start if len(flagged) else np.inf)
    check("stale samples in three healthy days", stale, 0)
    check("longest wait to report a shift of 0.5 °/s", max(delays), 200, " s")


@one_thread()
def speed():
    import torch
    import vqf

    torch.set_num_threads(1)
    truth, samples = faults.faulty("none", 0, 5000, 200)
    log = truth.with_samples(samples)
    plain, peer = firmware.enlarged(DEMO).but(network=None), vqf.VQF(1 / 200)
    gyro, accel = np.array(log.gyro), np.array(log.accel)
    seconds = best_time(lambda: undrift.apply(plain, log))
    check("no network: apply", len(log.t) / seconds / 1e6, 6, " million/s", True)
    row(
        "  times as fast as vqf's batch",
        [best_time(lambda: peer.updateBatch(gyro, accel)) / seconds],
    )
    rows = list(zip(log.t[:20_000], gyro, accel, log.temp, strict=False))

    def steps():
        corrector = undrift.Corrector(DEMO)
        for sample in rows:
            corrector.step(*sample)

    own = best_time(steps) / len(rows)
    theirs = best_time(lambda: [peer.update(x[1], x[2]) for x in rows]) / len(rows)
    check(f"Corrector.step, where vqf's update takes {1e6 * theirs:.1f} µs", 1e6 * own, 8, " µs")

    for hidden, layers in ((32, 1), (64, 2)):
        calibration, name = firmware.enlarged(DEMO, hidden, layers), f"{layers} x {hidden}"
        seconds = best_time(lambda c=calibration: undrift.apply(c, log))
        check(f"{name}: apply with every stage", len(log.t) / seconds / 1e6, 1, " million/s", True)

        means, (runtime, state) = (
            calibration.network.inputs.centre[None].copy(),
            session(calibration),
        )
        ours, feed = (
            NetworkRunner(calibration.network),
            {"means": means.astype(np.float32), **state},
        )
        lstm, head = torch.nn.LSTM(13, hidden, layers), torch.nn.Linear(hidden, 6)
        x, memory = torch.zeros(1, 1, 13), (torch.zeros(layers, 1, hidden),) * 2
        with torch.inference_mode():
            own, onnx, pytorch = (
                best_time(lambda step=step: [step() for _ in range(3000)], 5) / 3000
                for step in (
                    lambda ours=ours, means=means: ours(means),
                    lambda runtime=runtime, feed=feed: runtime.run(None, feed),
                    lambda lstm=lstm, head=head, x=x, memory=memory: head(
                        lstm(x, memory)[0]
                    ).tanh(),
                )
            )
        check(
            f"{name}: a step of {1e6 * own:.1f} µs, against onnxruntime", onnx / own, 1, "x", True
        )
        check(f"{name}: against PyTorch", pytorch / own, 5, "x", True)


if __name__ == "__main__":
    main(__doc__, ports, units, saved, board, mega, ros, guard, alarms, speed)
