"""A job for worker processes, in a module that is quick for them to import."""

import os
import signal
from pathlib import Path


def fragile(job):
    """Kills its own worker: always, or unless a file shows that it has done so before."""
    if job == "always" or (isinstance(job, Path) and not job.exists() and not job.touch()):
        os.kill(os.getpid(), signal.SIGKILL)
    return 1 / job if isinstance(job, int) else "done"
