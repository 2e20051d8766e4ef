"""Measures the gateway and the API beside the LiteLLM proxy, one worker each, against a mock upstream on loopback.

    python -m benchmarks.serving LITELLM

LITELLM is the `litellm` program of an environment of its own; docs/benchmarks.md says how to make one. The store is
embedded, unless DATABASE_URL (and REDIS_URL) are set.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

from benchmarks.contenders import LITELLM_KEY, TASK, Service, cpu_s, litellm_proxy, mock_upstream, prompts
from benchmarks.mock_upstream import CHUNKS, HOLD
from benchmarks.traffic import Traffic
from tests.support.processes import new_installation

CONNECTIONS = 32
BATCH_CONNECTIONS = 4
BATCH_ITEMS = 100
STREAMS_AT_ONCE = 16
OPEN_STREAMS = 1000
LATENCY_ROUNDS = 4


@dataclass(frozen=True)
class Run:
    count: int
    seconds: float
    cpu_s: float

    @property
    def per_second(self) -> float:
        return self.count / self.seconds

    @property
    def cpu_ms(self) -> float:
        return 1000 * self.cpu_s / self.count


def measure(traffic: Traffic, server: psutil.Process, connections: int, seconds: float, items: int = 1) -> Run:
    used, began = cpu_s(server), time.perf_counter()
    count = items * len(traffic.send(connections, seconds))
    return Run(count, time.perf_counter() - began, cpu_s(server) - used)


def chat(url: str, key: str, texts: list[str], **fields: object) -> Traffic:
    bodies = ({"model": TASK, "messages": [{"role": "user", "content": text}], **fields} for text in texts)
    return Traffic.of(f"{url}/v1/chat/completions", key, bodies)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*headings: str) -> None:
    print()
    row(*headings)
    print("|---" * len(headings) + "|")


def compare_gateways(ours: Service, theirs: psutil.Process, urls: tuple[str, str], seconds: float) -> float:
    """Returns LiteLLM's requests a second."""
    (mock_url, their_url), texts = urls, prompts(200)
    direct, litellm, gateway = (
        chat(mock_url, "", texts),
        chat(their_url, LITELLM_KEY, texts),
        chat(ours.url, ours.key, texts),
    )
    litellm.send(CONNECTIONS, 3)
    ours.decided += len(gateway.send(CONNECTIONS, 1))
    ours.seconds_to_settle()
    table("Gateway", "LiteLLM", "SLAR Console", "Ratio")

    def compare(name: str, their_figure: float, our_figure: float, digits: int) -> None:
        row(name, f"{their_figure:,.{digits}f}", f"{our_figure:,.{digits}f}", f"{our_figure / their_figure:.3g}")

    latencies: list[list[float]] = [[], [], []]
    for _ in range(LATENCY_ROUNDS):  # In turns, so that a slow spell of the machine falls on all three.
        for traffic, measured in zip((direct, litellm, gateway), latencies, strict=True):
            measured += traffic.send(1, seconds / LATENCY_ROUNDS / 2)
    ours.decided += len(latencies[2])
    base, their_ms, our_ms = (1000 * median(measured) for measured in latencies)
    ours.seconds_to_settle()
    their_run, our_run = (
        measure(litellm, theirs, CONNECTIONS, seconds),
        measure(gateway, ours.web, CONNECTIONS, seconds),
    )
    ours.decided += our_run.count
    ours.seconds_to_settle()
    compare(f"Requests a second, {CONNECTIONS} connections", their_run.per_second, our_run.per_second, 0)
    compare("CPU a request, ms", their_run.cpu_ms, our_run.cpu_ms, 2)
    compare("Added median latency, one connection, ms", their_ms - base, our_ms - base, 2)
    litellm, gateway = chat(their_url, LITELLM_KEY, texts, stream=True), chat(ours.url, ours.key, texts, stream=True)
    litellm.send(STREAMS_AT_ONCE, 1)
    their_streams = measure(litellm, theirs, STREAMS_AT_ONCE, seconds)
    our_streams = measure(gateway, ours.web, STREAMS_AT_ONCE, seconds)
    ours.decided += our_streams.count
    compare(f"CPU a stream of {CHUNKS} chunks, ms", their_streams.cpu_ms, our_streams.cpu_ms, 1)
    return their_run.per_second


def measure_calls(ours: Service, litellm_per_second: float, seconds: float) -> None:
    table("Call", "Items a second", "Times LiteLLM", "Web CPU an item, ms", "Jobs' CPU an item, ms", "Settled after, s")

    def show(name: str, make: Callable[[], Traffic], *, items: int = 1, decides: bool = True) -> None:
        traffic = make()
        ours.seconds_to_settle()
        used = cpu_s(ours.worker)
        load = (CONNECTIONS, seconds) if items == 1 else (BATCH_CONNECTIONS, seconds / 2)
        run = measure(traffic, ours.web, *load, items)
        ours.decided += run.count * decides
        lag_s = ours.seconds_to_settle()
        jobs_ms = 1000 * (cpu_s(ours.worker) - used) / run.count
        speed = f"{run.per_second:,.0f}", f"{run.per_second / litellm_per_second:.0f}"
        row(name, *speed, f"{run.cpu_ms:.3f}", f"{jobs_ms:.3f}", f"{lag_s:.1f}")

    def call(path: str, bodies: list[dict[str, str]], items: int = 1) -> Traffic:
        batches = ({"items": bodies[at : at + items]} for at in range(0, len(bodies), items))
        return Traffic.of(f"{ours.url}/api/v1/{path}", ours.key, bodies if items == 1 else batches)

    def thumbs(count: int) -> list[dict[str, str]]:
        decisions = (each for _ in range(count // 1000) for each in ours.route(["A short question."] * 1000))
        return [{"decision": each["id"], "signal": "thumbs_up"} for each in decisions]

    texts = prompts(1000)
    asks = [{"task": TASK, "prompt": text} for text in texts]
    show("Gateway", lambda: chat(ours.url, ours.key, texts))
    show("Route", lambda: call("route", asks))
    show(f"Route, batches of {BATCH_ITEMS}", lambda: call("route/batch", asks, BATCH_ITEMS), items=BATCH_ITEMS)
    rated = thumbs(40_000)  # Enough that a batch of settling seldom meets a decision twice.
    show("Feedback", lambda: call("feedback", rated), decides=False)
    batches = call("feedback/batch", rated, BATCH_ITEMS)
    show(f"Feedback, batches of {BATCH_ITEMS}", lambda: batches, items=BATCH_ITEMS, decides=False)


def hold_streams(ours: Service) -> None:
    def state() -> tuple[object, ...]:
        return *ours.threads_and_connections(), f"{ours.web.memory_info().rss / 2**20:.0f}"

    table("Web process", "Threads", "Database connections", "Memory, MiB")
    row("Idle", *state())
    row(
        f"{OPEN_STREAMS:,} open streams", *chat(ours.url, ours.key, [HOLD], stream=True).while_open(OPEN_STREAMS, state)
    )
    ours.decided += OPEN_STREAMS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("litellm", type=Path)
    parser.add_argument("--seconds", type=float, default=8, help="of load for each figure, and half that for batches")
    options = parser.parse_args()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4 * OPEN_STREAMS), hard))
    with (
        tempfile.TemporaryDirectory() as name,
        mock_upstream(folder := Path(name)) as mock,
        new_installation(folder) as installation,
    ):
        ours = Service(installation, f"{mock.url}/v1")
        models = {TASK: {"model": "openai/gpt-4o-mini", "api_base": f"{mock.url}/v1", "api_key": "none"}}
        with litellm_proxy(options.litellm.absolute(), folder, models) as theirs:
            per_second = compare_gateways(ours, theirs, (mock.url, theirs.url), options.seconds)
        hold_streams(ours)
        measure_calls(ours, per_second, options.seconds)


if __name__ == "__main__":
    main()
