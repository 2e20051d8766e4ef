"""Keeps a real `slarconsole serve` busy, and prints each process's memory every minute: `python -m benchmarks.soak`."""

import argparse
import tempfile
import time
from pathlib import Path
from uuid import uuid4

from benchmarks.bodies import prompts
from benchmarks.contenders import TASK, Service, mock_upstream
from benchmarks.serving import Gateway, row, table
from benchmarks.traffic import Traffic
from tests.support.processes import new_installation

BURST_S = 0.1
RATED = 50


def one_second(ours: Service, texts: list[str]) -> None:
    """Completions, streams, new conversations and feedback, with time to spare for the jobs."""
    conversations = [{"task": TASK, "prompt": text, "conversation": uuid4().hex} for text in texts]
    for traffic in (
        Gateway.of(ours).asked(texts),
        Gateway.of(ours).asked(texts, stream=True),
        Traffic.of(f"{ours.url}/api/v1/route", ours.key, conversations),
    ):
        ours.decided += len(traffic.send(8, BURST_S))
    words = [
        {
            "decision": each["id"],
            **({"signal": "audit", "satisfied": at % 9 > 0} if each["audit"] else {"signal": "thumbs_up"}),
        }
        for at, each in enumerate(ours.route(texts[:RATED]))
    ]
    ours.api.post("/api/v1/feedback/batch", json={"items": words}).raise_for_status()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    options, texts = parser.parse_args(), prompts(200)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock_upstream(Path(folder)) as mock,
        new_installation(Path(folder)) as installation,
    ):
        ours = Service(installation, f"{mock.url}/v1")
        table("Minute", "Decisions", "Web, MiB", "Worker, MiB")
        for minute in range(1, options.minutes + 1):
            until = time.monotonic() + 60
            while (began := time.monotonic()) < until:
                one_second(ours, texts)
                time.sleep(max(began + 1 - time.monotonic(), 0))
            row(minute, f"{ours.decided:,}", *(each.memory_info().rss // 2**20 for each in (ours.web, ours.worker)))


if __name__ == "__main__":
    main()
