from typing import Annotated

import typer

from undrift.cli.arguments import OptionalCalibration
from undrift.core.errors import UndriftError

PASSES_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


def ros(
    context: typer.Context,
    calibration: OptionalCalibration = None,
    launch_file: Annotated[
        bool, typer.Option("--launch-file", help="Print the path of the launch file, and exit.")
    ] = False,
) -> None:
    """Run a ROS 2 node in place of imu_filter_madgwick. ROS's own arguments follow --ros-args."""
    from undrift.workflows.ros import LAUNCH_FILE

    if launch_file:
        return print(LAUNCH_FILE)
    if context.args and context.args[0] != "--ros-args":
        raise UndriftError(f"{context.args[0]} is not an option. Put ROS's own after --ros-args.")
    try:
        from undrift.workflows.ros.node import run
    except ImportError as error:
        raise UndriftError(
            f"ROS 2 cannot be imported ({error}). Source its setup.bash, and install undrift for "
            "the Python that ROS uses."
        ) from None
    run(calibration, context.args)
