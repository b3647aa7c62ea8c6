import json

import numpy as np
import pytest

from undrift import ImuLog, UndriftError, apply, load_calibration, save_calibration


def holds(new, old):
    """Whether everything in the old document is in the new one."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_a_released_file_opens_whole(released, calibration, tmp_path):
    save_calibration(calibration, tmp_path / "again.json")
    old, new = (json.loads(path.read_text()) for path in (released, tmp_path / "again.json"))
    assert holds(new, old | {"version": 6})
    assert not holds(new, old | {"version": 6, "seed": 1})


@pytest.mark.parametrize("version", [2, 3, 4, 5, 6])
def test_later_released_files_open_whole(released, tmp_path, version):
    source = released.with_name(f"format-{version}.json")
    save_calibration(load_calibration(source), tmp_path / "again.json")
    new, old = (json.loads(path.read_text()) for path in (tmp_path / "again.json", source))
    assert holds(new, old | {"version": 6})


def test_a_released_file_corrects_as_it_did(released, calibration):
    """By its model and its network. The tracker is today's."""
    t = np.arange(3000) / 50
    motion = np.sin(np.outer(t, [1, 2, 3, 4, 5, 6])) * (t > 10)[:, None]
    log = ImuLog(t, motion[:, :3], motion[:, 3:] + [0, 0, 9.8], 25 + t / 5)
    raw, stages = calibration.model.distort(log), ["classical", "network"]
    found = apply(calibration, raw, stages, guard=False).log.samples[::500]
    np.testing.assert_allclose(found, np.loadtxt(released.with_suffix(".expected")), atol=1e-9)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda d: d.update(version=7), "newer undrift.*Upgrade"),
        (lambda d: d.pop("format"), "not a calibration file"),
        (lambda d: d["units"].update(gyro="deg/s"), "units"),
        (lambda d: d.pop("network"), "network is missing"),
        (lambda d: d["model"].pop("gyro_bias"), "gyro_bias is missing"),
        (lambda d: d["rest"].pop("levelling"), "levelling is missing"),
        (lambda d: d["model"].update(gyro_bias=[0, 0]), "gyro_bias: must have shape"),
        (lambda d: d["model"].update(gyro_bias=[0, 0, float("nan")]), "must be finite"),
        (lambda d: d["model"].update(accel_matrix=[[0] * 3] * 3), "accel_matrix: must scale"),
        (lambda d: d["network"]["layers"][0]["state_weights"].pop(), "do not fit together"),
        (lambda d: d["rest"].update(noise=[0, 0, 0]), "must be positive"),
        (lambda d: d["estimates"].pop(), "threes"),
    ],
)
def test_damage_is_named(released, tmp_path, damage, cause):
    document = json.loads(released.read_text())
    damage(document)
    (tmp_path / "imu.json").write_text(json.dumps(document))
    with pytest.raises(UndriftError, match=cause):
        load_calibration(tmp_path / "imu.json")


@pytest.mark.parametrize(
    "content", [b"", b'{"format": "undr', b"\xff\xfe\x00", b"[" * 100_000], ids=range(4)
)
def test_what_is_not_json(tmp_path, content):
    (tmp_path / "imu.json").write_bytes(content)
    with pytest.raises(UndriftError, match="damaged"):
        load_calibration(tmp_path / "imu.json")


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_an_older_files_estimates_narrow_the_trackers_priors(released, version):
    found = load_calibration(released.with_name(f"format-{version}.json"))
    sigmas = [e.sigma or np.inf for e in found.estimates if e.group == "gyro scale"]
    np.testing.assert_allclose(found.tracker.scale_spread, np.clip(sigmas, 5e-4, 0.03))
    assert found.tracker.scale_spread.min() < 0.01
