"""One simulated application through the real gateway, worker and judge."""

import asyncio
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import tomli_w

from benchmarks.truth.applications import JUDGE, RIGHT, Application
from routing.replay.world import FEEDBACK
from slarconsole.demo.provider import Body, Model, Provider
from tests.support.processes import new_installation

USERS_AT_ONCE = 16
QUIET_S = 14  # Longer than an audit of a tool call is held.


@dataclass
class Result:
    answers: list[tuple[str, bool]] = field(default_factory=list)  # Each one's model, and whether it satisfied.
    bill_usd: float = 0.0
    shown: dict[str, Any] = field(default_factory=dict)  # The task, as the API gives it.

    @property
    def satisfaction(self) -> float:
        return sum(satisfied for _, satisfied in self.answers) / len(self.answers)


async def run(
    application: Application, models: dict[str, Model], task: str, *, answers: int, per_second: float, seed: int
) -> Result:
    """`task` holds the task's settings, in TOML."""
    provider, result = Provider(models, application.with_judge, seed), Result()
    url = await provider.start()
    with TemporaryDirectory() as folder, new_installation(Path(folder)) as installation:
        pool = json.dumps([name for name in models if name != JUDGE])
        tables = tomli_w.dumps({"models": {name: {"base_url": url, **model.config} for name, model in models.items()}})
        installation.apply(f"{tables}[tasks.app]\nmodels = {pool}\nfeedback_wait_s = 2\n{task}")
        key, service = installation.run("key", "application").stdout.strip(), installation.serve()
        headers = {"Authorization": f"Bearer {key}"}
        async with aiohttp.ClientSession(service.url, headers=headers, raise_for_status=True) as session:
            visits, began = iter(range(answers // application.answers_per_visit)), time.monotonic()

            async def user() -> None:
                for number in visits:
                    await asyncio.sleep(began + number * application.answers_per_visit / per_second - time.monotonic())
                    await _visit(session, application, result, Random(f"{seed}:{number}"))

            await asyncio.gather(*(user() for _ in range(USERS_AT_ONCE)))
            await asyncio.sleep(QUIET_S)
            while result.bill_usd != provider.usd:
                result.bill_usd = provider.usd
                await asyncio.sleep(5)
            result.shown = await (await session.get("/api/v1/tasks/app")).json()
    await provider.stop()
    return result


async def _visit(session: aiohttp.ClientSession, application: Application, result: Result, rng: Random) -> None:
    last: dict[str, str] = {}
    mood = Random(rng.random())

    async def call(body: Body) -> Body:
        async with session.post("/v1/chat/completions", json={"model": "app", **body}) as reply:
            last.update(decision=reply.headers["X-Slar-Decision"], model=reply.headers["X-Slar-Model"])
            return dict((await reply.json())["choices"][0]["message"])

    async def delivered(message: Body) -> None:
        satisfied, users = RIGHT in json.dumps(message), FEEDBACK["complaints"]
        result.answers.append((last["model"], satisfied))
        if mood.random() < (users.praise_rate if satisfied else users.complaint_rate):
            signal = "thumbs_up" if satisfied else "thumbs_down"
            await (await session.post("/api/v1/feedback", json={"decision": last["decision"], "signal": signal})).read()

    await application.visit(call, delivered, rng)
