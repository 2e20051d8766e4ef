"""Simulated users, who reach the service through the same HTTP calls as any application."""

import asyncio
import time
from collections.abc import Callable, Iterable
from random import Random
from typing import Any

import aiohttp

from slarconsole.demo.worlds import Answer, Request, reaction_to

MAX_IN_FLIGHT = 32

Served = Callable[[Request, str, Answer], None]


class Users:
    def __init__(self, url: str, key: str, rng: Random, *, audits_answered: float = 1.0) -> None:
        self._url, self._key, self._rng, self._audits_answered = url, key, rng, audits_answered
        self.errors = 0

    async def send(self, requests: Iterable[Request], *, per_second: float, served: Served | None = None) -> None:
        places = asyncio.Semaphore(MAX_IN_FLIGHT)
        headers = {"Authorization": f"Bearer {self._key}"}
        async with aiohttp.ClientSession(self._url, headers=headers, raise_for_status=True) as session:
            await session.get("/healthz", raise_for_status=False)  # Waits in the socket's queue until it is served.
            began = due = time.monotonic()
            async with asyncio.TaskGroup() as visits:
                for request in requests:
                    await places.acquire()
                    due = max(due + 1 / per_second, time.monotonic() - 1)  # A stall is not made up for in a burst.
                    await asyncio.sleep(due - time.monotonic())
                    visit = visits.create_task(self._visit(session, request, due - began, served))
                    visit.add_done_callback(lambda _: places.release())

    async def _visit(
        self, session: aiohttp.ClientSession, request: Request, at_s: float, served: Served | None
    ) -> None:
        async def post(path: str, **body: Any) -> Any:
            async with session.post(f"/api/v1/{path}", json=body) as reply:
                return await reply.json()

        try:
            decision = await post("route", task=request.task, prompt=request.prompt, input_tokens=request.input_tokens)
            answer = request.answer(decision["model"], at_s)
            await post(
                f"decisions/{decision['id']}/outcome",
                input_tokens=0 if answer.failed else request.input_tokens,
                output_tokens=answer.output_tokens,
                latency_ms=answer.latency_ms,
                failed=answer.failed,
                response=answer.text if decision["audit"] else None,
            )
            if signal := reaction_to(answer, self._rng):
                await post("feedback", decision=decision["id"], signal=signal)
            if decision["audit"] and not answer.failed and self._rng.random() < self._audits_answered:
                await post("feedback", decision=decision["id"], signal="audit", satisfied=answer.satisfied)
        except (aiohttp.ClientError, TimeoutError, LookupError, ValueError):
            self.errors += 1  # A visitor may retire a task, or add a model that this world knows nothing of.
        else:
            if served:
                served(request, decision["model"], answer)
