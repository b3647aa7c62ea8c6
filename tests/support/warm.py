"""Runs commands as processes of their own, each forked from one that has done the imports.

That one must never use Polars, whose threads would not survive a fork.
"""

import json
import os
import resource
import select
import signal
import subprocess
import sys
import traceback
from contextlib import suppress
from pathlib import Path

PATIENCE = 200  # s, which allows for compiling


class Launcher:
    """Of one command at a time."""

    def __init__(self, scratch):
        self._stderr, self._steps = scratch / "stderr", scratch / "steps"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._server = subprocess.Popen([sys.executable, __file__], **pipes)
        self.returncode = 0

    def start(self, command, folder, stdin=os.devnull, stop_at=(0, 0)):
        """`stop_at` is a signal, and the count of changes to its folder after which that comes."""
        job = command.split(), folder, stdin, self._stderr, self._steps, stop_at
        self._server.stdin.write(json.dumps(job, default=str).encode() + b"\n")
        self._pid, self.returncode = int(self._server.stdout.readline()), None

    def has_ended(self, timeout=0.001):
        if self.returncode is None and select.select([self._server.stdout], [], [], timeout)[0]:
            self.returncode = int(self._server.stdout.readline())
        return self.returncode is not None

    def finish(self, stop=None, timeout=PATIENCE):
        """Gives its stderr."""
        if stop and not self.has_ended(0):
            with suppress(ProcessLookupError):
                os.kill(self._pid, stop)
        if not self.has_ended(timeout):
            self.finish(signal.SIGKILL)
            raise TimeoutError(self._stderr.read_text())
        return self._stderr.read_text()

    @property
    def changes(self):
        """That the last command made to its folder."""
        return self._steps.stat().st_size

    def close(self):
        self.finish(signal.SIGKILL)
        self._server.communicate()


def _count_changes(steps, stop, count):
    def after_the_call(*_):
        sys.setprofile(None)
        os.kill(os.getpid(), stop)

    def audit(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        changes = writes or event in ("os.rename", "os.mkdir", "sqlite3.connect")
        if changes and Path(str(arguments[0])).absolute().is_relative_to(Path.cwd()):
            os.write(steps, b".")
            if os.fstat(steps).st_size == count:
                sys.setprofile(after_the_call)

    sys.addaudithook(audit)


def _run(arguments, folder, stdin, stderr, steps, stop_at):
    from undrift.cli import main

    new = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    for k, (path, mode) in enumerate(((stdin, os.O_RDONLY), (os.devnull, new), (stderr, new))):
        os.dup2(os.open(path, mode), k)
    os.chdir(folder)
    steps = os.open(steps, new)
    _count_changes(steps, *stop_at)
    sys.argv = ["undrift", *arguments]
    try:
        main()
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        return stop.code if isinstance(stop.code, int) else int(bool(stop.code))
    except BaseException:
        traceback.print_exc()
    return 1


def _serve():
    import matplotlib.figure  # noqa: F401

    import undrift.api
    import undrift.cli.console

    from makers import noisy, still

    for name in undrift.__all__:
        getattr(undrift, name)
    undrift.attitude(noisy(still(2)))  # loads the compiled chain
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for stop in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(stop, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for line in sys.stdin.buffer.raw:
        if not (pid := os.fork()):
            try:
                os._exit(_run(*json.loads(line)))
            finally:
                os._exit(1)
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
