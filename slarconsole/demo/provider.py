"""A simulated provider on loopback. It counts tokens its own way, caches prefixes, and keeps its own bill."""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

from aiohttp import web

LEAST_CACHED, CACHE_BLOCK = 1024, 128
LATENCY_S = 0.01
MOST_PREFIXES = 100_000  # For each model.

Body = dict[str, Any]


@dataclass(frozen=True)
class Model:
    input: float
    output: float
    cached: float | None = None  # None: it has no cache.
    written: float | None = None
    long_above: int | None = None  # A longer call pays double for all of its tokens.
    chars_per_token: float = 4.0
    wordiness: float = 1.0
    more_steps: int = 0

    @property
    def config(self) -> Body:
        """Its prices, as the configuration gives them."""
        prices = {"input": self.input, "output": self.output, "cached_input": self.cached, "cache_write": self.written}
        config: Body = {f"{key}_usd_per_mtok": price for key, price in prices.items() if price is not None}
        if self.long_above:
            doubled = {"input_usd_per_mtok": 2 * self.input, "output_usd_per_mtok": 2 * self.output}
            config["long_prompts"] = {"above_tokens": self.long_above, **doubled}
        return config


Behaviour = Callable[[Body, Model, Random], Body]  # Gives the assistant's message, and in it any "logprobs".


def judged(body: Body) -> Body:
    """The conversation and the answer that a judge is asked about."""
    return dict(json.loads(body["messages"][-1]["content"]))


def verdict(satisfied: bool, reason: str) -> Body:
    return {"content": json.dumps({"reason": reason, "satisfied": satisfied})}


class Provider:
    def __init__(self, models: dict[str, Model], behaviour: Behaviour, seed: int) -> None:
        self.bill: Counter[str] = Counter()  # In millionths of a millionth of a dollar, by model.
        self._models, self._behaviour, self._rng = models, behaviour, Random(seed)
        self._cache: dict[str, set[int]] = defaultdict(set)

    @property
    def usd(self) -> float:
        return sum(self.bill.values()) / 1e12

    async def start(self) -> str:
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/chat/completions", self._serve)
        app.router.add_get("/v1/bill", self._show_bill)
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _serve(self, request: web.Request) -> web.Response:
        body = await request.json()
        model = self._models[body["model"]]
        message = self._behaviour(body, model, self._rng)
        logprobs = message.pop("logprobs", None)
        usage = self._charge(body, model, round(len(json.dumps(message)) / model.chars_per_token))
        await asyncio.sleep(LATENCY_S)
        choice = {
            "index": 0,
            "delta" if body.get("stream") else "message": {"role": "assistant", **message},
            "logprobs": {"content": logprobs} if logprobs and body.get("logprobs") else None,
            "finish_reason": "tool_calls" if message.get("tool_calls") else "stop",
        }
        reply = {"id": "simulated", "created": 0, "model": body["model"], "choices": [choice], "usage": usage}
        if not body.get("stream"):
            return web.json_response({"object": "chat.completion", **reply})
        chunk = json.dumps({"object": "chat.completion.chunk", **reply})
        return web.Response(text=f"data: {chunk}\n\ndata: [DONE]\n\n", content_type="text/event-stream")

    async def _show_bill(self, request: web.Request) -> web.Response:
        return web.json_response({"simulated": True, "usd": {name: owed / 1e12 for name, owed in self.bill.items()}})

    def _charge(self, body: Body, model: Model, output: int) -> Body:
        sent, cached, prefix, seen = 0, 0, 0, self._cache[body["model"]]
        if len(seen) > MOST_PREFIXES:
            seen.clear()
        for part in map(json.dumps, [body.get("tools"), *body["messages"]]):
            sent, prefix = sent + round(len(part) / model.chars_per_token), hash((prefix, part))
            if prefix in seen and model.cached is not None and sent >= LEAST_CACHED:
                cached = sent - sent % CACHE_BLOCK
            seen.add(prefix)
        written = sent - cached if model.written is not None and sent >= LEAST_CACHED else 0
        millionths = (sent - cached - written) * model.input + output * model.output
        millionths += cached * (model.cached or 0) + written * (model.written or 0)
        self.bill[body["model"]] += round(1e6 * millionths * (2 if sent > (model.long_above or sent) else 1))
        details = {"cached_tokens": cached, "cache_write_tokens": written}
        return {"prompt_tokens": sent, "completion_tokens": output, "prompt_tokens_details": details}
