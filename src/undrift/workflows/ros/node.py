"""The node's topics and parameters, on the user's own rclpy."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import TransformStamped, Vector3Stamped
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import ExternalShutdownException
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Imu, MagneticField, Temperature

from undrift.chain.attitude import euler_angles
from undrift.core.algebra import Quaternion, Vector, inverse
from undrift.core.errors import UndriftError
from undrift.io.calibration_file import load_calibration
from undrift.workflows.ros.relay import QUEUE, Relay, Settings

REPORT_PERIOD = 1.0  # s
_MOST_AT_ONCE = 100  # messages of a topic, before timers and signals get their turn
_WITHOUT_EFFECT = "gain", "zeta", "stateless"


def run(calibration: Path | None, arguments: list[str]) -> None:
    """Until it is told to stop. The `arguments` are ROS's, from --ros-args on."""
    try:
        rclpy.init(args=arguments)
        node = rclpy.create_node("imu_filter")
    except Exception as error:  # rclpy's have no common base
        raise UndriftError(f"ROS did not start. {type(error).__name__}: {error}") from None
    try:
        _Filter(node, calibration)
        with suppress(KeyboardInterrupt, ExternalShutdownException):
            rclpy.spin(node)
    except RuntimeError:
        if rclpy.ok():  # otherwise a signal came in the middle of a callback
            raise
    finally:
        node.destroy_node()
        rclpy.try_shutdown()


def _settings(node: Any) -> Settings:
    # Any type is let in, so that 0 passes for 0.0, and is checked afterwards.
    def declared(name: str, default: object) -> object:
        fixed = ParameterDescriptor(read_only=True, dynamic_typing=True)
        return node.declare_parameter(name, default, fixed).value

    if given := [name for name in _WITHOUT_EFFECT if declared(name, False)]:
        node.get_logger().info(f"Ignored, as this filter needs no tuning: {', '.join(given)}")
    return Settings.of(**{name: declared(name, default) for name, default in Settings()})


def _nanoseconds(message: Any) -> int:
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def _vector(v: Any) -> Vector:
    return v.x, v.y, v.z


def _turn(q: Any, q_wb: Quaternion) -> None:
    q.w, q.x, q.y, q.z = q_wb


def _set_diagonal(covariance: Any, variances: Sequence[float]) -> None:
    """In place, which avoids the message's slow checks."""
    covariance[:] = 0.0
    covariance[::4] = variances


class _Filter:
    def __init__(self, node: Any, calibration: Path | None) -> None:
        self._node, self._settings = node, (settings := _settings(node))
        path = calibration or settings.calibration
        simulated = node.get_parameter("use_sim_time").value
        self._relay = Relay(settings, load_calibration(path) if path else None, simulated)
        self._problems: list[str] = []

        self._output = node.create_publisher(Imu, "imu/data", QUEUE)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._angles = self._broadcaster = None
        if settings.publish_debug_topics:
            self._angles = node.create_publisher(Vector3Stamped, "imu/rpy/filtered", 10)
        if settings.publish_tf:
            try:
                from tf2_ros import TransformBroadcaster

                self._broadcaster = TransformBroadcaster(node)
            except ImportError:
                node.get_logger().warning("No TF is published, as tf2_ros is not installed.")

        # The sensor-data profile, with a queue that outlasts a pause of the interpreter.
        sensor_data = QoSProfile(depth=QUEUE, reliability=ReliabilityPolicy.BEST_EFFORT)
        inputs = {
            "imu/data_raw": (Imu, self._on_imu),
            "imu/mag": (MagneticField, self._on_field),
            "imu/temperature": (Temperature, lambda x: self._relay.temperature(x.temperature)),
        }
        self._inputs = []
        for topic in reversed(self._relay.topics):  # so that a sample finds its field there
            kind, handle = inputs[topic]
            callback = partial(self._catch_up, handle)
            self._inputs.append(
                (node.create_subscription(kind, topic, callback, sensor_data), handle)
            )
        # Simulated time may stand still, and a silent topic must be reported all the same.
        node.create_timer(
            REPORT_PERIOD, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        node.get_logger().info(
            f"Listening on {', '.join(map(node.resolve_topic_name, self._relay.topics))}"
        )

    def _catch_up(self, handle: Callable[[Any], None], message: Any) -> None:
        """Also handles the messages that wait, as the executor costs more for each than we do."""
        handle(message)
        for _ in range(_MOST_AT_ONCE):
            idle = True
            for subscription, handle in self._inputs:
                if subscription.msg_type is MagneticField and self._relay.holds_a_field:
                    continue  # or the fields would run ahead of a backlog of samples
                with subscription.handle:
                    taken = subscription.handle.take_message(subscription.msg_type, False)
                if taken:
                    idle = False
                    handle(taken[0])
            if idle:
                return

    def _on_field(self, message: Any) -> None:
        self._relay.field(_nanoseconds(message), _vector(message.magnetic_field))

    def _on_imu(self, message: Any) -> None:
        triads = message.angular_velocity, message.linear_acceleration
        covariances = message.angular_velocity_covariance, message.linear_acceleration_covariance
        # A covariance that begins with -1 says that the message lacks that quantity.
        gyro, accel = (
            (np.nan, np.nan, np.nan) if covariance[0] == -1 else _vector(triad)
            for triad, covariance in zip(triads, covariances, strict=True)
        )
        if not (found := self._relay.sample(_nanoseconds(message), gyro, accel)):
            return
        _turn(message.orientation, found.q_wb)
        _set_diagonal(message.orientation_covariance, found.attitude_variance)
        for n, (triad, values) in enumerate(zip(triads, (found.gyro, found.accel), strict=True)):
            triad.x, triad.y, triad.z = values
            if self._relay.noise or not covariances[n][0] > 0:  # or else the driver's stands
                _set_diagonal(covariances[n], found.noise_variance[3 * n : 3 * n + 3])
        self._output.publish(message)
        if self._broadcaster:
            self._broadcaster.sendTransform(self._transform(message.header, found.q_wb))
        if self._angles:
            angles = Vector3Stamped(header=message.header)
            v = angles.vector
            v.x, v.y, v.z = euler_angles(np.array([found.q_wb]))[0].tolist()
            self._angles.publish(angles)

    def _transform(self, header: Any, q_wb: Quaternion) -> Any:
        transform, frames = TransformStamped(), (self._settings.fixed_frame, header.frame_id)
        if self._settings.reverse_tf:
            frames, q_wb = frames[::-1], inverse(q_wb)
        transform.header.stamp = header.stamp
        transform.header.frame_id, transform.child_frame_id = frames
        _turn(transform.transform.rotation, q_wb)
        return transform

    def _report(self) -> None:
        node, report = self._node, self._relay.report(REPORT_PERIOD)
        for problem in report.problems:
            if problem not in self._problems:
                node.get_logger().warning(problem)
        self._problems = report.problems
        status = DiagnosticStatus(
            level=bytes([report.level]),
            name=f"{node.get_name()}: attitude",
            message="; ".join(report.problems) or "OK",
            hardware_id=node.resolve_topic_name("imu/data_raw"),
            values=[KeyValue(key=key, value=value) for key, value in report.values.items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = node.get_clock().now().to_msg()
        self._diagnostics.publish(array)
