from pathlib import Path
from typing import Annotated

import typer


def export(
    to: Annotated[
        str,
        typer.Option(
            metavar="TOOL",
            help="c, blob, onnx, kalibr, openvins, vins, orbslam3, px4 or ardupilot.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="PATH", help="For c, a folder.")
    ],
    calibration: Annotated[
        Path | None,
        typer.Argument(
            metavar="[CALIBRATION]",
            help="The file that `undrift fit` wrote; or a noise model alone, as for --noise. "
            "With none, --to c writes the general library, which loads blobs.",
        ),
    ] = None,
    prefix: Annotated[
        str, typer.Option(metavar="NAME", help="Of the C's files and symbols.")
    ] = "undrift",
    precision: Annotated[
        str, typer.Option(metavar="TYPE", help="Of the network in C: float32, int16 or int8.")
    ] = "float32",
    use: Annotated[
        str, typer.Option(metavar="JOB", help="Whose networks the C gets: apply or attitude.")
    ] = "apply",
    noise: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A Kalibr imu.yaml, or a datasheet's figures in TOML."),
    ] = None,
    inflate: Annotated[float, typer.Option(metavar="X", help="Multiplies the noise.")] = 1.0,
    rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="If not the rate that it was fitted at.")
    ] = None,
    topic: Annotated[str | None, typer.Option(metavar="NAME", help="The IMU's ROS topic.")] = None,
    instance: Annotated[
        int | None, typer.Option(metavar="N", help="Which of an autopilot's IMUs, from 0.")
    ] = None,
    gyro_id: Annotated[int | None, typer.Option(metavar="ID", help="PX4's device ID.")] = None,
    accel_id: Annotated[int | None, typer.Option(metavar="ID", help="Or ArduPilot's.")] = None,
    mag_id: Annotated[int | None, typer.Option(metavar="ID", help="PX4's device ID.")] = None,
) -> None:
    """Write a calibration as firmware, or as another tool's settings, and say what is lost."""
    import undrift
    from undrift.cli import console
    from undrift.io.destination import check_outputs

    if (to := to.lower()) != "c":
        kind = to if to in ("blob", "onnx", "px4", "ardupilot") else "settings"
        check_outputs(filter(None, [calibration, noise]), **{f"{kind}_export": output})
    loaded = None
    if calibration and calibration.suffix.lower() in (".yaml", ".yml", ".toml") and noise is None:
        noise = calibration
    elif calibration:
        loaded = undrift.load_calibration(calibration)
    terms, stated_rate = undrift.load_noise(noise) if noise else (None, None)
    notes = undrift.write_export(
        loaded,
        to,
        output,
        precision=precision.lower(),
        use=use.lower(),
        prefix=prefix,
        noise=terms,
        inflate=inflate,
        rate=rate or (loaded and loaded.rate_hz) or stated_rate,
        topic=topic,
        instance=instance,
        gyro_id=gyro_id,
        accel_id=accel_id,
        mag_id=mag_id,
    )
    console.show(f"Wrote {output}.", *notes)
