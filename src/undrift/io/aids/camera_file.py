"""A camera's calibration: a EuRoC sensor.yaml, or the first camera of a Kalibr camchain."""

import os
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml
from pydantic import AliasChoices, BaseModel, Field, ValidationError, field_validator

from undrift.core.arrays import first_fault
from undrift.core.errors import UndriftError, about
from undrift.core.recording.camera import Camera
from undrift.io.settings.documents import read_yaml

_LENSES = {
    **dict.fromkeys(["radtan", "radial-tangential", "plumb_bob", "none"], "radtan"),
    **dict.fromkeys(["equidistant", "equi"], "equidistant"),
}
_Row = tuple[float, float, float, float]
_Transform = tuple[_Row, _Row, _Row, _Row]


class _File(BaseModel):
    camera_model: Literal["pinhole"] = "pinhole"
    intrinsics: _Row
    resolution: tuple[int, int]
    distortion_model: str
    distortion: tuple[float, ...] = Field(
        default=(), validation_alias=AliasChoices("distortion_coefficients", "distortion_coeffs")
    )
    to_imu: _Transform | None = Field(None, validation_alias=AliasChoices("t_bs", "t_imu_cam"))
    t_cam_imu: _Transform | None = None
    timeshift_cam_imu: float = 0.0

    @field_validator("camera_model", "distortion_model", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @field_validator("to_imu", "t_cam_imu", mode="before")
    @classmethod
    def _rows(cls, value: Any) -> Any:
        if isinstance(value, dict) and isinstance(data := value.get("data"), list):
            return [data[k : k + 4] for k in range(0, len(data), 4)]
        return value


def load_camera(path: str | os.PathLike[str]) -> Camera:
    """A camera's model and mounting, from a YAML file."""
    with about(path):
        try:
            return _camera(_File.model_validate(read_yaml(Path(path), "cam0")))
        except ValidationError as error:
            raise UndriftError(f"not a EuRoC or Kalibr camera: {first_fault(error)}") from None


def _camera(file: _File) -> Camera:
    if file.distortion_model not in _LENSES:
        raise UndriftError(f"distortion_model must be one of {', '.join(_LENSES)}")
    if not file.distortion and file.distortion_model != "none":
        raise UndriftError("distortion_coeffs is missing")
    if not (given := file.to_imu or file.t_cam_imu):
        raise UndriftError(
            "it has no T_BS or T_cam_imu. Give the camchain-imucam file of Kalibr's camera-IMU "
            "calibration, and not that of the camera alone."
        )
    R, p = np.array(given)[:3, :3], np.array(given)[:3, 3]
    if not np.allclose(given[3], [0, 0, 0, 1]):
        raise UndriftError("the last row of its transform must be 0, 0, 0, 1")
    return Camera.model_validate(
        {
            "R_bc": R if file.to_imu else R.T,
            "p_bc": p if file.to_imu else -R.T @ p,
            "intrinsics": file.intrinsics,
            "resolution": file.resolution,
            "lens": _LENSES[file.distortion_model],
            "distortion": (0,) * 4 if file.distortion_model == "none" else file.distortion,
            "time_offset": file.timeshift_cam_imu,
        }
    )


def camera_text(camera: Camera) -> str:
    """As Kalibr writes one."""
    T = np.eye(4)
    T[:3] = np.column_stack([camera.R_bc.T, -camera.R_bc.T @ camera.p_bc])
    keys = {
        "camera_model": "pinhole",
        "intrinsics": list(camera.intrinsics),
        "resolution": list(camera.resolution),
        "distortion_model": camera.lens,
        "distortion_coeffs": list(camera.distortion),
        "T_cam_imu": T.tolist(),
        "timeshift_cam_imu": camera.time_offset,
    }
    return yaml.safe_dump({"cam0": keys}, default_flow_style=None)
