"""The servers of the serving benchmark, each started as its users would start it."""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random
from typing import Any

import httpx
import orjson
import psutil
import tomli_w

from benchmarks.bodies import prompts
from tests.support.processes import Installation, Process, free_port
from tests.support.waiting import eventually

TASK = "support"
PRICES = {"tiny": 0.05, "small": 0.15, "medium": 1.0, "large": 3.0}
LITELLM_KEY = "sk-benchmark-only-0123456789abcdef"
# Keeps it from fetching anything. Without these it also starts slowly where there is no internet.
LITELLM_OFFLINE = dict.fromkeys(
    (
        *(f"LITELLM_LOCAL_{name}" for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS")),
        *("LITELLM_LOCAL_BLOG_POSTS", "LITELLM_LOCAL_POLICY_TEMPLATES", "LITELLM_TELEMETRY_DISABLED"),
        *("OTEL_SDK_DISABLED", "AWS_EC2_METADATA_DISABLED", "HF_HUB_OFFLINE"),
    ),
    "True",
)
TENSORZERO_MODEL = f"tensorzero::model_name::{TASK}"
# Its Python package holds the Rust gateway, and has no program that starts it.
START_TENSORZERO = """
import signal, sys, tensorzero
gateway = tensorzero._start_http_gateway(
    config_file=sys.argv[1], clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False
)
print("Listening at", gateway.base_url, flush=True)
signal.pause()
"""


def cpu_s(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


@contextmanager
def _running(process: Process) -> Iterator[Process]:
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def mock_upstream(folder: Path) -> Iterator[Process]:
    port = free_port()
    with _running(Process([sys.executable, "-m", "benchmarks.mock_upstream", str(port)], folder / "mock.log")) as mock:
        mock.url = f"http://127.0.0.1:{port}"
        eventually(lambda: "Listening" in mock.output())
        yield mock


@contextmanager
def litellm_proxy(program: Path, folder: Path, models: dict[str, dict[str, str]], **settings: Any) -> Iterator[Process]:
    """One worker, with a master key and no database. `models` holds each model's litellm_params."""
    listed = [{"model_name": name, "litellm_params": params} for name, params in models.items()]
    configuration, port = folder / "litellm.yaml", free_port()
    general = {"master_key": LITELLM_KEY, **settings}
    configuration.write_bytes(orjson.dumps({"model_list": listed, "general_settings": general}))
    ours = ("PYTHONDONTWRITEBYTECODE", "DATABASE_URL", "REDIS_URL")
    environment = {name: value for name, value in os.environ.items() if name not in ours} | LITELLM_OFFLINE
    command = [str(program), "--config", str(configuration), "--host", "127.0.0.1", "--port", str(port)]
    with _running(Process(command, folder / "litellm.log", env=environment, cwd=folder)) as proxy:
        proxy.url = f"http://127.0.0.1:{port}"

        def alive() -> bool:
            assert proxy.poll() is None, proxy.output()
            with suppress(httpx.TransportError):
                return httpx.get(f"{proxy.url}/health/liveliness", verify=False).is_success
            return False

        eventually(alive, timeout_s=180)
        yield proxy


@contextmanager
def tensorzero_gateway(python: Path, folder: Path, upstream_url: str) -> Iterator[Process]:
    """It only relays: no key check, no observability and no usage analytics."""
    provider = {"type": "openai", "model_name": "m", "api_base": upstream_url, "api_key_location": "none"}
    settings = {
        "gateway": {"disable_pseudonymous_usage_analytics": True, "observability": {"enabled": False}},
        "models": {TASK: {"routing": ["mock"], "providers": {"mock": provider}}},
    }
    (configuration := folder / "tensorzero.toml").write_text(tomli_w.dumps(settings))
    command = [str(python), "-c", START_TENSORZERO, str(configuration)]
    environment = {"TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1"}
    with _running(Process(command, folder / "tensorzero.log", env=environment, cwd=folder)) as gateway:

        def address() -> re.Match[str] | None:
            assert gateway.poll() is None, gateway.output()
            return re.search(r"Listening at (\S+)/v1", gateway.output())

        gateway.url = eventually(address)[1]
        yield gateway


class Service:
    """`slarconsole serve` with one web process, and a task of four models whose predictor has been trained."""

    def __init__(self, installation: Installation, upstream_url: str) -> None:
        endpoint = {"base_url": upstream_url, "protocols": ["chat", "responses", "messages"]}
        models = {
            name: {"input_usd_per_mtok": price, "output_usd_per_mtok": 4 * price, **endpoint}
            for name, price in PRICES.items()
        }
        # A short wait, so that each decision's second settling, when its silence counts, falls within the run.
        task = {"target": 0.75, "models": [*models], "feedback_wait_s": 2}
        installation.apply(tomli_w.dumps({"models": models, "tasks": {TASK: task}}))
        self._server = installation.serve()
        self.url, self.api = self._server.url, installation.client(self._server)
        self.key = self.api.headers["Authorization"].removeprefix("Bearer ")
        self.web, self.worker = (
            next(child for child in self._server.children() if name in child.cmdline()) for name in ("web", "worker")
        )
        self.decided = 0
        self._train()

    def route(self, texts: list[str]) -> list[dict[str, Any]]:
        self.decided += len(texts)
        reply = self.api.post("/api/v1/route/batch", json={"items": [{"task": TASK, "prompt": text} for text in texts]})
        return list(reply.json()["items"])

    def _train(self) -> None:
        rng, texts = Random(0), prompts(500)
        for _ in range(6):
            verdicts = [
                {
                    "decision": each["id"],
                    "signal": "audit",
                    "satisfied": rng.random() < 0.8 + PRICES[each["model"]] / 20,
                }
                for each in self.route(texts)
                if each["audit"]
            ]
            self.api.post("/api/v1/feedback/batch", json={"items": verdicts}).raise_for_status()
        eventually(lambda: self._by_status()["reachable"] is not None and self._by_status()["status"] != "unverified")

    def _by_status(self) -> dict[str, Any]:
        return dict(self.api.get(f"/api/v1/tasks/{TASK}").json())

    def seconds_to_settle(self) -> float:
        """Until all that was sent is in the rollups. Records settle in order, so a last decision marks the end."""
        began = time.perf_counter()
        self.route(["The end."])
        eventually(lambda: self._by_status()["requests"] >= self.decided, timeout_s=300, every_s=0.2)
        return time.perf_counter() - began

    def peak_mib(self) -> int:
        """The web process's, as Linux records it."""
        return int(Path(f"/proc/{self.web.pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024

    def threads_and_connections(self) -> tuple[int, int]:
        """The web process's threads, and its connections to the embedded store or to Postgres."""
        files = sum(file.path.endswith("slarconsole.sqlite3") for file in self.web.open_files())
        port = httpx.URL(os.environ.get("DATABASE_URL", "")).port or 5432
        sockets = sum(bool(each.raddr) and each.raddr.port == port for each in self.web.net_connections())
        return self.web.num_threads(), files + sockets
