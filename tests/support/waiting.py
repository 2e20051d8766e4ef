import time
from collections.abc import Callable

LONGEST_REST_S = 2


def eventually[T](probe: Callable[[], T | None], *, timeout_s: float = 60, every_s: float = 0.05) -> T:
    """Poll until `probe` gives something true. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout_s
    while True:
        began = time.monotonic()
        if result := probe():
            return result
        assert began < deadline, f"Still {result!r} after {timeout_s} s"
        # A costly probe would otherwise take the processor from what it waits for.
        time.sleep(max(every_s, min(4 * (time.monotonic() - began), LONGEST_REST_S)))
