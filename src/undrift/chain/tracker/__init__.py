"""One Kalman filter for attitude and biases, and what it measures."""
