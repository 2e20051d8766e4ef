import time
from collections.abc import Callable


def eventually[T](probe: Callable[[], T | None], *, timeout_s: float = 60, every_s: float = 0.05) -> T:
    """Poll until `probe` gives something true. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout_s
    while not (result := probe()):
        assert time.monotonic() < deadline, f"Still {result!r} after {timeout_s} s"
        time.sleep(every_s)
    return result
