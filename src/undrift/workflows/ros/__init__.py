"""A ROS 2 node that stands in for imu_filter_madgwick."""

from pathlib import Path

LAUNCH_FILE = Path(__file__).with_name("imu_filter_launch.py")
