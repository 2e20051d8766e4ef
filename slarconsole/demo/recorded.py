"""Sends a recorded trace. It holds scores and no replies for a provider to give, so it goes through the route API."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import aiohttp

from routing.replay.workload import Workload
from slarconsole.demo.users import paced, reaction_to


class Answer(NamedTuple):
    score: float  # The chance that the user is satisfied.
    satisfied: bool
    output_tokens: int
    text: str | None = None
    latency_ms: float | None = None
    failed: bool = False


@dataclass(frozen=True)
class Request:
    task: str
    prompt: str
    input_tokens: int
    answer: Callable[[str], Answer]  # Given the model.


def recorded_requests(workload: Workload, rng: Random) -> Iterator[Request]:
    """The trace's prompts, reshuffled each time that they run out."""
    trace = workload.trace
    output_tokens = trace.by_turn(trace.tokens[1])

    def request(row: int) -> Request:
        def answer(name: str) -> Answer:
            score, tokens = (table[row, trace.models.index(name)] for table in (trace.scores, output_tokens))
            return Answer(float(score), bool(rng.random() < score), int(tokens))

        return Request(workload.task, trace.prompts[row], int(trace.input_tokens[row]), answer)

    while True:
        yield from map(request, rng.sample(range(len(trace)), len(trace)))


Served = Callable[[Request, str, Answer], None]


class Users:
    def __init__(self, url: str, key: str, rng: Random) -> None:
        self._url, self._key, self._rng = url, key, rng
        self.errors = 0

    async def send(self, requests: Iterable[Request], *, per_second: float, served: Served | None = None) -> None:
        headers = {"Authorization": f"Bearer {self._key}"}
        async with aiohttp.ClientSession(self._url, headers=headers, raise_for_status=True) as session:
            await session.get("/healthz", raise_for_status=False)  # Waits in the socket's queue until it is served.
            await paced((self._visit(session, request, served) for request in requests), per_second)

    async def _visit(self, session: aiohttp.ClientSession, request: Request, served: Served | None) -> None:
        async def post(path: str, **body: Any) -> Any:
            async with session.post(f"/api/v1/{path}", json=body) as reply:
                return await reply.json()

        try:
            decision = await post("route", task=request.task, prompt=request.prompt, input_tokens=request.input_tokens)
            answer = request.answer(decision["model"])
            await post(
                f"decisions/{decision['id']}/outcome",
                input_tokens=0 if answer.failed else request.input_tokens,
                output_tokens=answer.output_tokens,
                latency_ms=answer.latency_ms,
                failed=answer.failed,
                response=answer.text if decision["audit"] else None,
            )
            if not answer.failed and (signal := reaction_to(answer.satisfied, self._rng)):
                await post("feedback", decision=decision["id"], signal=signal)
            if decision["audit"] and not answer.failed:
                await post("feedback", decision=decision["id"], signal="audit", satisfied=answer.satisfied)
        except aiohttp.ClientError, TimeoutError, LookupError, ValueError:
            self.errors += 1  # A visitor may retire a task, or add a model that the trace knows nothing of.
        else:
            if served:
                served(request, decision["model"], answer)
