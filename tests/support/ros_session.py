"""Runs the node on real rclpy, with all traffic on the loopback of a new network namespace."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

ROS = Path(sys.prefix, "ros")
"""Where .ci/install_ros puts it. Installed as usual, it would restart every Python in the venv."""
PACKAGES = ROS / f"lib/python3.{sys.version_info.minor}/site-packages"
# ROS's tracing library would also look for a daemon, through shared memory and a socket in /run.
_PRIVATE = 'mount -t tmpfs none /dev/shm && mount -t tmpfs none /run && exec "$@"'
_NAMESPACES = "--map-root-user", "--net", "--mount-proc", "--pid", "--kill-child"
UNSHARE = ["unshare", *_NAMESPACES, "sh", "-c", _PRIVATE, "sh"]

# tf2 has no wheel. This publishes the transform itself, where tf2_ros would wrap it in a TFMessage.
_TF2_ROS = """
from geometry_msgs.msg import TransformStamped
class TransformBroadcaster:
    def __init__(self, node):
        self.sendTransform = node.create_publisher(TransformStamped, "/tf", 100).publish
"""


def obstacle():
    """Why it cannot run here, if it cannot."""
    if not (PACKAGES / "rclpy").exists():
        return "rclpy is not installed: run .ci/install_ros"
    if (
        not shutil.which("unshare")
        or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode
    ):
        return "no network namespace can be made here, and ROS must not reach a real network"
    return None


def session(folder, stamps, samples, mag, *arguments, rate=1000, lead=np.inf, silence=0):
    """What `ros_peer.exchange` finds, with the node's `log` and `exit` status. `mag` is in µT."""
    job = {"stamps": stamps, "samples": samples, "tesla": mag / 1e6}
    (folder / "job").write_bytes(
        pickle.dumps(job | {"rate": rate, "lead": lead, "silence": silence})
    )
    (folder / "tf2_ros.py").write_text(_TF2_ROS)
    paths = [*filter(None, [os.environ.get("PYTHONPATH")]), PACKAGES, folder]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, [*PACKAGES.glob("ros_*.libs"), ROS / "lib"])),
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
        "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4",  # shared memory would reach beyond the namespace
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_HOME": str(folder),
        "LTTNG_HOME": str(folder),
    }
    peer = [sys.executable, Path(__file__).with_name("ros_peer.py"), folder, *arguments]
    done = subprocess.run(
        [*UNSHARE, *peer], env=environment, capture_output=True, text=True, timeout=240
    )
    assert not done.returncode, done.stderr
    return pickle.loads((folder / "found").read_bytes())
