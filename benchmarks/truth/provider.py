"""A simulated provider. It counts tokens its own way, caches prefixes, keeps its own bill, and knows what satisfies."""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

from aiohttp import web

JUDGE = "judge"
RIGHT, WRONG = "[right]", "[wrong]"
LEAST_CACHED, CACHE_BLOCK = 1024, 128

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

    def config(self, name: str, url: str) -> str:
        lines = [f"[models.{name}]", f'base_url = "{url}"']
        prices = {"input": self.input, "output": self.output, "cached_input": self.cached, "cache_write": self.written}
        lines += [f"{key}_usd_per_mtok = {price}" for key, price in prices.items() if price is not None]
        if self.long_above:
            doubled = f"input_usd_per_mtok = {2 * self.input}, output_usd_per_mtok = {2 * self.output}"
            lines.append(f"long_prompts = {{above_tokens = {self.long_above}, {doubled}}}")
        return "\n".join(lines) + "\n"


Behaviour = Callable[[Body, Model, Random], Body]  # Gives the assistant's message.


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
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _serve(self, request: web.Request) -> web.Response:
        body = await request.json()
        model = self._models[body["model"]]
        if body["model"] == JUDGE:
            answer = json.loads(body["messages"][1]["content"])["answer"]
            message = {"content": json.dumps({"reason": "Checked.", "satisfied": RIGHT in answer})}
        else:
            message = self._behaviour(body, model, self._rng)
        usage = self._charge(body, model, round(len(json.dumps(message)) / model.chars_per_token))
        await asyncio.sleep(0.01)
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
        return web.json_response({"object": "chat.completion", "choices": [choice], "usage": usage})

    def _charge(self, body: Body, model: Model, output: int) -> Body:
        sent, cached, prefix, seen = 0, 0, 0, self._cache[body["model"]]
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
