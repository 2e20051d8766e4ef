"""A long replay's progress, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress

LINE_EVERY_S = 5


@contextmanager
def progress_bar(requests: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to tell how many requests are done: a bar on a terminal, and now and then a line in a log."""
    if not sys.stderr.isatty():
        yield _lines(requests)
        return
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Replaying", total=requests)
        yield lambda done: bar.update(task, completed=done)


def _lines(requests: int) -> Callable[[int], None]:
    last = time.monotonic()

    def tell(done: int) -> None:
        nonlocal last
        if time.monotonic() - last >= LINE_EVERY_S:
            last = time.monotonic()
            print(f"Replayed {done:,} of {requests:,} requests", file=sys.stderr, flush=True)

    return tell
