import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from undrift.cli.arguments import RecordingPaths, ReportPath, Seed, with_reading_options

if TYPE_CHECKING:
    from undrift.io.logs.options import ReadOptions


@with_reading_options
def fit(
    recordings: RecordingPaths,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.json", help="The calibration to write.")
    ],
    options: "ReadOptions",
    report: ReportPath = None,
    pretrain: Annotated[
        list[Path] | None,
        typer.Option(metavar="RECORDING", help="Train the network on this first. Repeatable."),
    ] = None,
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="How to train: default, or published.")
    ] = "default",
    max_flash: Annotated[
        float | None,
        typer.Option(metavar="KB", help="Size the network so that its int16 C export fits."),
    ] = None,
    network: Annotated[bool, typer.Option(help="Train the networks, which takes longer.")] = True,
    levelling: Annotated[bool, typer.Option(hidden=True)] = True,
    bias_predictor: Annotated[
        bool, typer.Option("--bias-predictor", help="Also learn what bridges a blackout.")
    ] = False,
    seed: Seed = 0,
    device: Annotated[str, typer.Option(metavar="D", help="cpu, cuda, cuda:N or auto.")] = "cpu",
) -> None:
    """Learn one IMU's errors from recordings of it, and write a calibration file."""
    import undrift
    from undrift.cli import console
    from undrift.io.destination import check_outputs
    from undrift.io.manifest import input_files
    from undrift.report import bench, summary
    from undrift.report.headline import headline

    resume = Path(f"{output}.resume")
    training, paths = undrift.Training.preset(preset), [*recordings, *(pretrain or [])]
    inputs = [f for path in paths for f in input_files(path)]
    check_outputs(inputs, calibration=output, report=report, checkpoint=resume)
    with console.progress() as progress:
        logs = undrift.read_recordings(paths, options, progress=progress)
    if network and max_flash is not None:
        training = training.within(max_flash, logs[0].imu.temp is not None)
    if network and resume.exists():
        console.note(str(resume), ["resuming, as far as the data and settings are the same"])
    try:
        with console.progress() as progress:
            calibration = undrift.fit(
                logs[: len(recordings)],
                pretrain=logs[len(recordings) :],
                training=training,
                network=network,
                levelling=levelling,
                bias_predictor=bias_predictor,
                seed=seed,
                device=device,
                checkpoint=resume,
                progress=progress,
            )
            evaluation = undrift.evaluate(calibration, logs, progress=progress) if report else None
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to resume.", file=sys.stderr)
        raise
    undrift.save_calibration(calibration, output)
    if report and evaluation:
        undrift.write_report(calibration, evaluation, report)

    for source in calibration.sources:
        console.note(source.name, source.notes)
    console.show(headline(calibration).text, *summary.findings(calibration))
    console.show(
        summary.validation_table(calibration),
        summary.verdict_table(calibration),
        bench.mounting_table(calibration),
    )
    if calibration.advice:
        console.show("\nTo do better:", *(f"- {line}" for line in calibration.advice))
