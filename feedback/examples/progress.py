"""An evaluation at a terminal: its progress on standard error, and Ctrl-C."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

from feedback.examples.running import Watch
from routing.formatting import usd
from routing.replay.progress import LINE_EVERY_S

STOPPING = "Stopping once the calls under way are back, since they are paid for. Ctrl-C again drops them."


@contextmanager
def watching(replies: int) -> Iterator[Watch]:
    """A bar on a terminal, and now and then a line in a log."""
    console, last = Console(stderr=True), time.monotonic()
    with Progress(console=console, transient=True, disable=not sys.stderr.isatty()) as bar, _signals() as stop_asked:
        row, told = bar.add_task("Evaluating", total=replies), False

        def watch(done: int, spent_usd: float) -> bool:
            nonlocal last, told
            text = f"{done:,} of {replies:,} replies, {usd(spent_usd)} spent or reserved"
            bar.update(row, completed=done, description=text)
            if bar.disable and time.monotonic() - last >= LINE_EVERY_S:
                last = time.monotonic()
                console.out(text, highlight=False)
            if stop_asked() and not told:
                told = True
                console.out(STOPPING, highlight=False)
            return not told

        yield watch


@contextmanager
def _signals() -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C or SIGTERM asks to stop. The second raises KeyboardInterrupt."""
    asked = threading.Event()

    def notice(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    before = {number: signal.signal(number, notice) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked.is_set
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
