"""Keeps child processes running, and leaves none behind."""

import ctypes
import logging
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence

logger = logging.getLogger(__name__)

RESTART_GAP_S = 1.0
STOP_GRACE_S = 35.0  # Longer than the web server gives open streams.
PR_SET_PDEATHSIG = 1


def _end_with_parent() -> None:
    """Even a supervisor that is killed outright takes its children along."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


class Supervisor:
    def __init__(self, commands: Mapping[str, Sequence[str]], *, shared_fds: Sequence[int] = ()) -> None:
        self._commands, self._shared_fds = commands, shared_fds
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._started_at: dict[str, float] = {}
        self._stopping = threading.Event()

    def run(self) -> None:
        """Until Ctrl-C, SIGTERM or a closed terminal. A second signal does not wait for the children."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: self._kill() if self._stopping.is_set() else self._stopping.set())
        try:
            while not self._stopping.is_set():
                for name in self._commands:
                    self._keep_running(name)
                time.sleep(0.1)
        finally:
            self._stop()

    def _keep_running(self, name: str) -> None:
        if child := self._children.get(name):
            if child.poll() is None or time.monotonic() - self._started_at[name] < RESTART_GAP_S:
                return
            logger.error("%s ended with status %s and is started again", name, child.returncode)
        self._started_at[name] = time.monotonic()
        # A session of its own: Ctrl-C reaches only the supervisor, so each child is told to stop exactly once.
        self._children[name] = subprocess.Popen(
            self._commands[name],
            stdin=subprocess.DEVNULL,
            pass_fds=self._shared_fds if name.startswith("web") else (),
            start_new_session=True,
            preexec_fn=_end_with_parent,
        )

    def _stop(self) -> None:
        for child in self._children.values():
            child.terminate()
        deadline = time.monotonic() + STOP_GRACE_S
        while time.monotonic() < deadline and any(child.poll() is None for child in self._children.values()):
            time.sleep(0.05)
        self._kill()
        for child in self._children.values():
            child.wait()

    def _kill(self) -> None:
        for child in self._children.values():
            child.kill()
