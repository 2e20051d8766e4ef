import time


def eventually(probe, *, timeout_s=60):
    """Poll until `probe` gives something true. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout_s
    while not (result := probe()):
        assert time.monotonic() < deadline, f"Still {result!r} after {timeout_s} s"
        time.sleep(0.05)
    return result
