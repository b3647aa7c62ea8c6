"""Visual-inertial odometry. It needs GTSAM and OpenCV, which the extra `vio` installs."""
