"""Selection: the folds, the measure of drift, the rule, and what `fit` then ships."""

from dataclasses import replace

import numpy as np
import pytest

import undrift
from undrift import Recording, SensorModel
from undrift.calibrate.drift import DriftMeter
from undrift.calibrate.evidence.survey import survey
from undrift.calibrate.folds import Fold, Split, after_power_up, make_splits
from undrift.calibrate.selection import Partition, Selection, compare
from undrift.calibrate.solver.gauss_newton import ClassicalFit, solve
from undrift.calibrate.solver.layout import find_dead_zone
from undrift.calibrate.terms import select_terms
from undrift.metrics.open_loop import attitude_error, rms
from undrift.report import summary
from undrift.report.headline import headline

from makers import noisy, still, tumbling

MODEL = SensorModel(gyro_matrix=np.diag([1.01, 0.99, 1.02]), gyro_bias=[0.01, -0.005, 0.002])


def measured(model, seed, seconds=40):
    recording = tumbling(seconds, 50, seed)
    return replace(recording, name=f"run-{seed}", imu=noisy(model.distort(recording.imu), seed))


def split_up(recordings, base=MODEL, **options):
    fit = ClassicalFit([survey(r, 0.1) for r in recordings])
    meters = [DriftMeter(s, base) for s in fit.surveys]
    whole = Split(fit.surveys, {}, fit.posterior(fit.surveys))
    return whole, *make_splits(fit, meters, **options)


def verdicts(calibration):
    return {trial.name: trial.verdict for trial in calibration.trials}


@pytest.fixture(scope="module")
def three():
    return split_up([measured(MODEL, seed) for seed in range(3)])


@pytest.mark.parametrize(
    ("with_it", "supported", "verdict"),
    [
        ([0.8, 0.9, 0.85], False, "wins"),
        ([0.99, 0.99, 0.99], False, "no gain"),
        ([0.3, 1.2, 1.2], False, "no gain"),
        ([0.3, 1.2, 1.2], True, "no harm"),
        ([1.04, 1.05, 1.06], True, "loses"),
        ([0.7, 0.95, 0.9], False, "no gain"),
        ([0.7, 0.95, 0.9] * 2, False, "wins"),
        ([1.3, 1.0, 1.1], True, "loses"),
        ([0.6, 0.6, 3.0], True, "no harm"),
        ([0.5, 0.5, 3.0] * 4, False, "no gain"),
        ([0.1, np.nan, np.nan], True, "supported"),
        ([0.1, np.nan, np.nan], False, "unsupported"),
    ],
)
def test_the_rule(with_it, supported, verdict):
    without = np.where(np.isnan(with_it), np.nan, 1)
    assert compare("", "attitude", np.array(with_it), without, supported).verdict == verdict


def test_a_piece_that_fails_only_with_the_candidate_counts_against_it():
    assert not compare("", "attitude", np.array([0.8, 0.8, 0.8, np.nan]), np.ones(4), False).kept


@pytest.mark.parametrize("pieces", [2, 3, 12])
def test_chance_wins_one_trial_in_ten_however_few_the_pieces(pieces):
    drifts = np.random.default_rng(0).lognormal(0, 0.3, (2000, 2, pieces))
    assert 0.08 < np.mean([compare("", "attitude", *x, False).kept for x in drifts]) < 0.12


@pytest.mark.parametrize(
    ("own", "other", "verdict"),
    [
        (0.9, 1.01, "wins"),
        (0.95, 1.1, "loses"),
        (0.5, 1.05, "wins"),
        (1, 0.5, "no gain"),
        (0.9, np.nan, "wins"),
    ],
)
def test_a_candidate_must_win_by_its_own_measure_and_lose_by_none(calibration, own, other, verdict):
    def metric(fold):
        ratios = np.array([[own], [other]]) ** (fold.calibration.seed == 1)
        return {"attitude": ratios[0], "velocity": ratios[1] + 0 * other}

    whole, *folds = (Partition([], [], calibration.but(seed=0)) for _ in range(4))
    selection = Selection(whole, folds)
    candidate = {"new": lambda fold: fold.but(calibration.but(seed=1))}
    selection.select_best(candidate, metric, "attitude", "velocity")
    assert verdicts(selection.calibration)["new"] == verdict
    assert selection.calibration.seed == (verdict == "wins")


@pytest.mark.parametrize("model", [SensorModel(), MODEL.but(gyro_matrix=np.eye(3))])
def test_drift_from_block_means_is_the_open_loop_error(model):
    s = survey(measured(MODEL, 0), 0.1)
    meter = DriftMeter(s, MODEL)
    exact = rms(attitude_error(model.correct(s.recording.imu), s.recording.reference)[1])
    found = meter.drifts(meter.corrected(model), [s.usable])["attitude"]
    assert found == pytest.approx([exact], rel=0.03)


def test_drift_at_rest_is_the_integrated_rate():
    meter = DriftMeter(survey(Recording("", noisy(still(60), gyro=1e-5)), 0.1), SensorModel())
    model = SensorModel(gyro_bias=[0, 3e-3, 4e-3], accel_bias=[0, 0, 0.2])
    found = meter.drifts(meter.corrected(model), [meter.survey.usable])
    assert found["attitude"] == pytest.approx([5e-3 * 60 / np.sqrt(3)], rel=0.03)
    assert found["velocity"] == pytest.approx([0.2], rel=0.03)


def test_whole_recordings_are_left_out(three):
    _, splits, failures = three
    held_out = [[s.recording.name for s in split.pieces()] for split in splits]
    assert (held_out, failures) == ([["run-0"], ["run-1"], ["run-2"]], [])
    for split, [name] in zip(splits, held_out, strict=True):
        assert name not in [s.recording.name for s in split.training]


@pytest.mark.parametrize(("interleaved", "pieces"), [(False, 1), (True, 2)])
def test_a_lone_recording_is_split_into_stretches_with_a_guard(interleaved, pieces):
    _, splits, _ = split_up([Recording("", noisy(still(125, 20)))], interleaved=interleaved)
    assert [len(list(split.pieces())) for split in splits] == [pieces] * 3
    for split in splits:
        training = np.flatnonzero(split.training[0].usable)
        for piece in split.pieces():
            held_out = np.flatnonzero(piece.usable)
            assert np.all(np.diff(held_out) == 1)
            assert np.abs(training[:, None] - held_out).min() > 30 / pieces


def test_a_fold_learns_nothing_from_what_it_holds_out():
    odd = MODEL.but(gyro_matrix=MODEL.gyro_matrix + 0.002 * np.eye(3))
    recordings = [measured(odd, 0), measured(MODEL, 1)]
    found = split_up(recordings)[1][0].posterior.solution().model
    alone = solve([survey(recordings[1], 0.1)]).model
    np.testing.assert_allclose(np.diag(found.gyro_matrix), np.diag(alone.gyro_matrix), atol=2e-4)


def test_the_best_candidate_is_adopted_in_every_fold_and_the_final_fit(three):
    whole, splits, _ = three
    selection = Selection(Fold.of(whole), list(map(Fold.of, splits)))
    selection.adopt(lambda fold: fold.rescaled(whole.posterior.layout.named("gyro scale"), 0))

    def scaled(share):
        matrix = np.eye(3) + share * (MODEL.gyro_matrix - np.eye(3))
        return lambda f: f.but(f.calibration.but(model=MODEL.but(gyro_matrix=matrix)))

    candidates = {"wrong": scaled(-3), "half": scaled(0.8), "right": scaled(1)}
    assert selection.select_best(candidates, after_power_up, "attitude") == "right"
    assert verdicts(selection.calibration) == {"wrong": "loses", "half": "outdone", "right": "wins"}
    for fold in (selection.whole, *selection.folds, selection.replayed(Fold.of(splits[0]))):
        np.testing.assert_allclose(fold.calibration.model.gyro_matrix, MODEL.gyro_matrix)


def test_only_the_terms_that_a_sensor_has_are_kept():
    calibration = undrift.fit([measured(MODEL, seed) for seed in range(3)], network=False)
    assert {e.group for e in calibration.estimates if e.value} == {"gyro bias", "gyro scale"}
    assert verdicts(calibration)["gyro scale"] == "wins"
    assert "attitude drift over 40 s falls from" in headline(calibration).text


def test_a_perfect_sensor_passes_unchanged():
    recordings = [Recording(f"run-{n}", noisy(still(30), n)) for n in range(3)]
    calibration = undrift.fit(recordings, network=False)
    log = recordings[0].imu
    np.testing.assert_array_equal(calibration.model.correct(log).samples, log.samples)
    assert any("nothing beat the raw" in line for line in summary.findings(calibration))


def test_a_bias_that_changes_sign_at_every_power_up_is_left_out():
    biases = np.outer([1, -1, 1, -0.9], [0.004, 0.002, -0.003])
    recordings = [measured(SensorModel(gyro_bias=b), n) for n, b in enumerate(biases)]
    calibration = undrift.fit(recordings, network=False)
    assert not calibration.model.gyro_bias.any()


@pytest.mark.parametrize(("to_counts", "share"), [(np.trunc, 0.5), (np.round, 0), (np.floor, 0)])
def test_counts_truncated_toward_zero_are_found(to_counts, share):
    log, count = noisy(still(60), gyro=1.5e-3), 1e-3
    log = replace(log, gyro=count * to_counts(log.gyro / count + [1.3, -0.4, 2]))
    dead_zone = find_dead_zone([log])
    np.testing.assert_allclose(dead_zone, np.repeat([share * count, 0], 3))
    if share:
        means = SensorModel(dead_zone=dead_zone).correct(log).gyro.mean(axis=0)
        np.testing.assert_allclose(means / count, [1.3, -0.4, 2], atol=0.08)


def test_a_cold_log_and_a_hot_one_keep_their_bias_and_slope():
    bias, slope = np.array([0.002, -0.001, 0.0015]), np.array([3e-4, 2e-4, -1e-4])
    logs = [noisy(still(30, temp=lambda t, T=T: T + 0 * t), T) for T in (10, 50)]
    logs = [replace(log, gyro=log.gyro + bias + (log.temp[0] - 30) * slope) for log in logs]
    calibration = undrift.fit([Recording(str(n), x) for n, x in enumerate(logs)], network=False)
    for log in logs:
        assert np.abs(calibration.model.correct(log).gyro.mean(axis=0)).max() < 3e-4
    assert calibration.validation.blind == 2


def test_a_good_imu_in_a_car_is_not_given_one_days_bias(data):
    drives = undrift.read_recordings(sorted((data / "kitti/train").iterdir()))
    whole, splits, _ = split_up(drives, SensorModel())
    selection = Selection(Fold.of(whole), list(map(Fold.of, splits)))
    select_terms(selection)
    assert not selection.trials[-1].kept
    assert not selection.calibration.model.gyro_bias.any()
