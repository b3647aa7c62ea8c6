"""Starts the node. Name this file to `ros2 launch`, or include it in your own."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.substitutions import FindExecutable, LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

PARAMETERS = {
    "calibration": "",
    "use_mag": True,
    "publish_tf": True,
    "fixed_frame": "odom",
    "world_frame": "enu",
    "use_sim_time": False,
}
TOPICS = {"raw_topic": "imu/data_raw", "mag_topic": "imu/mag", "output_topic": "imu/data"}


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value=str(default).lower())
        for name, default in (PARAMETERS | TOPICS).items()
    ]
    parameters = {
        name: ParameterValue(LaunchConfiguration(name), value_type=type(default))
        for name, default in PARAMETERS.items()
    }
    node = Node(
        executable=FindExecutable(name="undrift"),
        arguments=["ros"],
        name="imu_filter",
        parameters=[parameters],
        remappings=[(topic, LaunchConfiguration(name)) for name, topic in TOPICS.items()],
        output="screen",
    )
    return LaunchDescription([*arguments, node])
