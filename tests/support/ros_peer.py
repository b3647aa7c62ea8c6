"""Starts `undrift ros`, publishes a log at it, and keeps what comes back.

Run only by `ros_session`, inside a network namespace of its own.
"""

import fcntl
import pickle
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TransformStamped
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Imu, MagneticField

SET_FLAGS, UP, MULTICAST = 0x8914, 0x1, 0x1000


def bring_up_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is not a new namespace"
    with socket.socket() as s:
        fcntl.ioctl(s, SET_FLAGS, struct.pack("16sH22x", b"lo", UP | MULTICAST))


def stamped(message, stamp_ns):
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(int(stamp_ns), 10**9)
    message.header.frame_id = "imu_link"
    return message


def messages(stamp_ns, sample, tesla):
    imu, field = stamped(Imu(), stamp_ns), stamped(MagneticField(), stamp_ns)
    w, f, m = imu.angular_velocity, imu.linear_acceleration, field.magnetic_field
    w.x, w.y, w.z, f.x, f.y, f.z, m.x, m.y, m.z = (*sample.tolist(), *tesla.tolist())
    return imu, None if np.isnan(tesla[0]) else field


def numbers(message):
    q, w, f = message.orientation, message.angular_velocity, message.linear_acceleration
    covariances = (
        message.orientation_covariance,
        message.angular_velocity_covariance,
        message.linear_acceleration_covariance,
    )
    return [q.w, q.x, q.y, q.z, w.x, w.y, w.z, f.x, f.y, f.z, *np.array(covariances)[:, ::4].flat]


def exchange(node, child, stamps, samples, tesla, rate, lead, silence):
    """At `rate` messages a second, but never more than `lead` ahead of the answers."""
    answers, transforms, reports, sent = [], [], [], []
    deep = QoSProfile(depth=len(stamps))
    sensor = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
    raw, mag = (
        node.create_publisher(*x, sensor)
        for x in [(Imu, "imu/data_raw"), (MagneticField, "imu/mag")]
    )
    inputs = [
        (node.create_subscription(kind, topic, lambda _: None, depth), kept)
        for kind, topic, depth, kept in [
            (Imu, "imu/data", deep, answers),
            (TransformStamped, "/tf", 1, transforms),
            (DiagnosticArray, "/diagnostics", 100, reports),
        ]
    ]

    def spin_until(done, seconds, nap=0.01):
        """It polls, as an executor would take more time than the node does."""
        end = time.time() + seconds
        while not done() and (left := end - time.time()) > 0 and child.poll() is None:
            time.sleep(min(left, nap))
            for subscription, kept in inputs:
                while taken := subscription.handle.take_message(subscription.msg_type, False):
                    kept.append((taken[1]["received_timestamp"] / 1e9, taken[0]))

    rows = list(map(messages, stamps, samples, tesla))
    spin_until(lambda: reports and raw.get_subscription_count(), 150)
    start, cpu = time.time(), psutil.Process(child.pid).cpu_times
    cpu_before = sum(cpu()[:2])
    for k, (imu, field) in enumerate(rows):
        spin_until(lambda: False, start + k / rate - time.time())
        spin_until(lambda k=k: k - len(answers) < lead, 1)
        if field:
            mag.publish(field)
        sent.append(time.time())
        raw.publish(imu)
    spin_until(lambda: answers and answers[-1][1].header.stamp == rows[-1][0].header.stamp, 30)
    before, cpu_s = len(reports), sum(cpu()[:2]) - cpu_before
    spin_until(
        lambda: "data_raw" in reports[-1][1].status[0].message and len(reports) > before, silence
    )
    headers = [x.header for _, x in answers]
    return {
        "cpu_s": cpu_s,
        "sent": np.array(sent),
        "received": np.array([at for at, _ in answers]),
        "stamps": np.array([x.stamp.sec * 10**9 + x.stamp.nanosec for x in headers]),
        "frames": {x.frame_id for x in headers},
        "numbers": np.array([numbers(x) for _, x in answers]),
        "transforms": [
            (x.header.frame_id, x.child_frame_id, x.transform.rotation.w) for _, x in transforms
        ],
        "reports": [
            (s.level[0], s.message, {x.key: x.value for x in s.values})
            for _, report in reports
            for s in report.status
        ],
    }


def main(folder, *arguments):
    bring_up_loopback()
    command = [sys.executable, "-m", "undrift", "ros", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        try:
            rclpy.init(args=[])
            job = pickle.loads(Path(folder, "job").read_bytes())
            found = exchange(rclpy.create_node("peer"), child, **job)
        finally:
            child.send_signal(signal.SIGINT)
            log = child.communicate(timeout=30)[1]
            sys.stderr.write(log)
    Path(folder, "found").write_bytes(pickle.dumps(found | {"log": log, "exit": child.returncode}))


if __name__ == "__main__":
    main(*sys.argv[1:])
