import logging
import threading
from collections.abc import Callable

from django.db import connection

logger = logging.getLogger(__name__)


class DeliveryThreads:
    """A thread for each destination that has work, so that a dead one holds up nothing but its own messages."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads: dict[str, threading.Thread] = {}

    def start(self, key: str, work: Callable[[], object]) -> threading.Thread:
        """Returns the destination's thread. If that is still busy, `work` is left for the next call."""
        with self._lock:
            self._threads = {name: thread for name, thread in self._threads.items() if thread.is_alive()}
            if key not in self._threads:
                self._threads[key] = threading.Thread(target=_run, args=(work,), name="delivery", daemon=True)
                self._threads[key].start()
            return self._threads[key]


def _run(work: Callable[[], object]) -> None:
    try:
        work()
    except Exception as error:
        logger.error("A delivery was cut short by %s", type(error).__name__)  # Its text could quote a URL.
    finally:
        connection.close()
