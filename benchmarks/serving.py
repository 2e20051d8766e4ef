"""Measures the gateway and the API beside the LiteLLM proxy and TensorZero, against a mock upstream on loopback.

Each peer is installed in an environment of its own; docs/benchmarks.md says how. The store is embedded, unless
DATABASE_URL (and REDIS_URL) are set.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import psutil

from benchmarks import contenders
from benchmarks.bodies import CHAT, PROTOCOLS, Body, Protocol, agents, prompts, with_image
from benchmarks.contenders import LITELLM_KEY, TASK, TENSORZERO_MODEL, Service, cpu_s
from benchmarks.mock_upstream import CHUNKS, HOLD
from benchmarks.traffic import Traffic
from tests.support.processes import new_installation

PARTS = ("peers", "protocols", "memory", "calls")
CONNECTIONS = 32
BATCH_CONNECTIONS = 4
BATCH_ITEMS = 100
STREAMS_AT_ONCE = 16
OPEN_STREAMS = 1000
IMAGES = 50
PEER_TURN_S = 4  # Long enough that our jobs, which run once a second, compete with the load that caused them.
PROTOCOL_TURN_S = 1
WARM_UP_S = 1


@dataclass(frozen=True)
class Run:
    latencies: list[float]
    seconds: float
    cpu_s: float
    items: int = 1  # In each request.

    def __add__(self, other: Run) -> Run:
        return Run(self.latencies + other.latencies, self.seconds + other.seconds, self.cpu_s + other.cpu_s, self.items)

    @property
    def count(self) -> int:
        return self.items * len(self.latencies)

    @property
    def per_second(self) -> float:
        return self.count / self.seconds

    @property
    def cpu_ms(self) -> float:
        return 1000 * self.cpu_s / self.count


@dataclass(frozen=True)
class Gateway:
    name: str
    process: psutil.Process
    url: str
    key: str = "none"
    model: str = TASK
    protocol: Protocol = CHAT
    service: Service | None = None

    @classmethod
    def of(cls, ours: Service) -> Gateway:
        return cls("SLAR Console", ours.web, ours.url, ours.key, service=ours)

    def _traffic(self, bodies: Iterable[Body]) -> Traffic:
        return Traffic.of(self.url + self.protocol.path, self.key, ({"model": self.model, **body} for body in bodies))

    def asked(self, texts: list[str], **fields: object) -> Traffic:
        return self._traffic(self.protocol.short(text) | fields for text in texts)

    def short(self) -> Traffic:
        return self.asked(prompts(200))

    def streamed(self) -> Traffic:
        return self.asked(prompts(200), stream=True)

    def agent(self) -> Traffic:
        return self._traffic(map(self.protocol.agent, agents(200)))

    def with_image(self) -> Traffic:
        return self._traffic([with_image(10**7)])

    def run(self, traffic: Traffic, connections: int, seconds: float) -> Run:
        run = measure(traffic, self.process, connections, seconds)
        if self.service:  # Our jobs must not run on into another gateway's turn.
            self.service.decided += run.count
            self.service.seconds_to_settle()
        return run


def measure(traffic: Traffic, server: psutil.Process, connections: int, seconds: float, items: int = 1) -> Run:
    used, began = cpu_s(server), time.perf_counter()
    latencies = traffic.send(connections, seconds)
    return Run(latencies, time.perf_counter() - began, cpu_s(server) - used, items)


def in_turns(
    gateways: Sequence[Gateway], ask: Callable[[Gateway], Traffic], connections: int, seconds: float, turn_s: float
) -> list[Run]:
    """So that a slow spell of the machine falls on all of them."""
    loads = [(gateway, ask(gateway)) for gateway in gateways]
    for gateway, traffic in loads:
        gateway.run(traffic, connections, WARM_UP_S)
    turns = max(2, round(seconds / turn_s))
    rounds = [[gateway.run(traffic, connections, seconds / turns) for gateway, traffic in loads] for _ in range(turns)]
    return [sum(others, first) for first, *others in zip(*rounds, strict=True)]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*headings: str) -> None:
    print()
    row(*headings)
    print("|---" * len(headings) + "|")


def compare(name: str, figures: list[float], ratios: Iterable[float], digits: int) -> None:
    row(name, *(f"{figure:,.{digits}f}" for figure in figures), *(f"{ratio:.3g}" for ratio in ratios))


def compare_load(
    gateways: Sequence[Gateway], show: Callable[[str, list[float], int], None], seconds: float, turn_s: float
) -> None:
    for name, ask in (("2,000 characters", Gateway.short), ("An agent's 100 kB", Gateway.agent)):
        runs = in_turns(gateways, ask, CONNECTIONS, seconds, turn_s)
        show(f"{name}: requests a second", [run.per_second for run in runs], 0)
        show(f"{name}: CPU a request, ms", [run.cpu_ms for run in runs], 2)
    runs = in_turns(gateways, Gateway.streamed, STREAMS_AT_ONCE, seconds, turn_s)
    show(f"CPU a stream of {CHUNKS} chunks, ms", [run.cpu_ms for run in runs], 2)


def compare_peers(ours: Gateway, peers: list[Gateway], mock: Gateway, seconds: float) -> None:
    def show(name: str, figures: list[float], digits: int) -> None:
        compare(name, figures, (figures[0] / theirs for theirs in figures[1:]), digits)

    table("Gateway", ours.name, *(peer.name for peer in peers), *(f"Times {peer.name}" for peer in peers))
    compare_load([ours, *peers], show, seconds, PEER_TURN_S)
    runs = in_turns([mock, ours, *peers], Gateway.short, 1, seconds / 4, PEER_TURN_S)
    direct, *through = (median(run.latencies) for run in runs)
    show("Added median latency, one connection, ms", [1000 * (each - direct) for each in through], 2)


def compare_protocols(ours: Gateway, seconds: float) -> None:
    def show(name: str, figures: list[float], digits: int) -> None:
        compare(name, figures, (other / figures[0] for other in figures[1:]), digits)

    titles = [protocol.title for protocol in PROTOCOLS]
    table("Protocol", *titles, *(f"{title} over Chat" for title in titles[1:]))
    compare_load([replace(ours, protocol=protocol) for protocol in PROTOCOLS], show, seconds, PROTOCOL_TURN_S)


def measure_calls(ours: Service, seconds: float) -> None:
    table("Call", "Items a second", "Web CPU an item, ms", "Jobs' CPU an item, ms", "Settled after, s")

    def show(name: str, make: Callable[[], Traffic], *, items: int = 1, decides: bool = True) -> None:
        traffic = make()
        ours.seconds_to_settle()
        used = cpu_s(ours.worker)
        load = (CONNECTIONS, seconds) if items == 1 else (BATCH_CONNECTIONS, seconds / 2)
        run = measure(traffic, ours.web, *load, items)
        ours.decided += run.count * decides
        lag_s = ours.seconds_to_settle()
        jobs_ms = 1000 * (cpu_s(ours.worker) - used) / run.count
        row(name, f"{run.per_second:,.0f}", f"{run.cpu_ms:.3f}", f"{jobs_ms:.3f}", f"{lag_s:.1f}")

    def call(path: str, bodies: list[dict[str, str]], items: int = 1) -> Traffic:
        batches = ({"items": bodies[at : at + items]} for at in range(0, len(bodies), items))
        return Traffic.of(f"{ours.url}/api/v1/{path}", ours.key, bodies if items == 1 else batches)

    def thumbs(count: int) -> list[dict[str, str]]:
        decisions = (each for _ in range(count // 1000) for each in ours.route(["A short question."] * 1000))
        return [{"decision": each["id"], "signal": "thumbs_up"} for each in decisions]

    texts = prompts(1000)
    asks = [{"task": TASK, "prompt": text} for text in texts]
    show("Gateway", lambda: Gateway.of(ours).asked(texts))
    show("Route", lambda: call("route", asks))
    show(f"Route, batches of {BATCH_ITEMS}", lambda: call("route/batch", asks, BATCH_ITEMS), items=BATCH_ITEMS)
    rated = thumbs(40_000)  # Enough that a batch of settling seldom meets a decision twice.
    show("Feedback", lambda: call("feedback", rated), decides=False)
    batches = call("feedback/batch", rated, BATCH_ITEMS)
    show(f"Feedback, batches of {BATCH_ITEMS}", lambda: batches, items=BATCH_ITEMS, decides=False)


def measure_memory(ours: Service) -> None:
    def state() -> tuple[object, ...]:
        return *ours.threads_and_connections(), f"{ours.web.memory_info().rss / 2**20:.0f}"

    table("Web process", "Threads", "Database connections", "Memory, MiB")
    row("Idle", *state())
    row(f"{OPEN_STREAMS:,} open streams", *Gateway.of(ours).asked([HOLD], stream=True).while_open(OPEN_STREAMS, state))
    ours.decided += OPEN_STREAMS
    ours.decided += len(Gateway.of(ours).with_image().send(IMAGES, 1))
    row(f"{IMAGES} images of 10 MB at once, at the peak", *ours.threads_and_connections(), ours.peak_mib())


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--litellm", type=Path, metavar="PROGRAM", help="its `litellm` program")
    parser.add_argument("--tensorzero", type=Path, metavar="PYTHON", help="the `python` that has it")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the tables to make")
    parser.add_argument("--seconds", type=float, default=16, help="of load for each figure")
    return parser.parse_args()


def _start_peers(options: argparse.Namespace, running: ExitStack, folder: Path, upstream_url: str) -> list[Gateway]:
    peers = []
    if options.litellm:
        models = {TASK: {"model": "openai/gpt-6-luna", "api_base": upstream_url, "api_key": "none"}}
        proxy = running.enter_context(contenders.litellm_proxy(options.litellm.absolute(), folder, models))
        peers.append(Gateway("LiteLLM", proxy, proxy.url, LITELLM_KEY))
    if options.tensorzero:
        relay = running.enter_context(
            contenders.tensorzero_gateway(options.tensorzero.absolute(), folder, upstream_url)
        )
        peers.append(Gateway("TensorZero", relay, relay.url, model=TENSORZERO_MODEL))
    return peers


def main() -> None:
    options = _options()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4 * OPEN_STREAMS), hard))
    with (
        tempfile.TemporaryDirectory() as name,
        contenders.mock_upstream(folder := Path(name)) as mock,
        new_installation(folder) as installation,
    ):
        ours = Service(installation, f"{mock.url}/v1")
        if "memory" in options.only:  # First, while the process's memory is that of an idle one.
            measure_memory(ours)
        if "peers" in options.only:
            with ExitStack() as running:
                peers = _start_peers(options, running, folder, f"{mock.url}/v1")
                compare_peers(Gateway.of(ours), peers, Gateway("Mock", mock, mock.url), options.seconds)
        if "protocols" in options.only:
            compare_protocols(Gateway.of(ours), options.seconds / 2)
        if "calls" in options.only:
            measure_calls(ours, options.seconds / 2)


if __name__ == "__main__":
    main()
