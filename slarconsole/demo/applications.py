"""The demo's three simulated applications. They call the gateway and send feedback, as any application does."""

import json
from contextlib import suppress
from random import Random
from typing import Any
from uuid import UUID

import aiohttp

from routing.ids import tag_of
from slarconsole.demo.models import JUDGE, PRICES, SKILLS
from slarconsole.demo.provider import Body
from slarconsole.demo.questions import ITEMS, KINDS, TOOLS, TOWNS, Question
from slarconsole.demo.users import reaction_to

TASKS: dict[str, Body] = {
    "support": {"target": 0.85, "models": list(SKILLS), "report_tag": "customer"},
    "agent": {"target": 0.8, "models": ["sim-small", "sim-medium", "sim-large"], "rollout": 0.8, "judge_model": None},
    "invoices": {
        "target": 0.88,
        "models": ["sim-small", "sim-large"],
        "cascade": True,
        "answer_pattern": r"Due: (\S+)",
    },
}
TRAFFIC = {"support": 0.46, "agent": 0.12, "invoices": 0.42}
CUSTOMERS = {"acme": 5, "globex": 3, "initech": 1}
QUESTIONS_PER_TASK = 2000
END_USERS = 5000
AUDITS_REVIEWED = 0.8  # By simulated reviewers, which checks the judge. The rest wait in the review queue.

_STOCK = "\n".join(f"- The {item} can be collected from our shop in {town}." for item in ITEMS for town in TOWNS)
INSTRUCTIONS = {
    # Long enough for the provider to cache.
    "support": f"You answer the customers of a simulated shop. Be brief and exact.\n\n{_STOCK}\n\n{_STOCK[:1200]}",
    "agent": "You help the staff of a simulated shop. Look up the facts with your tools before you answer.",
    "invoices": 'You check the invoices of a simulated shop. End your reply with "Due:" and the amount.',
}
_ORDER = {"type": "object", "properties": {"order": {"type": "string"}}}
OFFERED = [{"type": "function", "function": {"name": name, "parameters": _ORDER}} for name in TOOLS]


def configuration(provider_url: str, **changed: Body) -> Body:
    """`changed` overrides settings by task."""
    shared = {"judge_model": JUDGE, "feedback_wait_s": 3}
    return {
        "models": {name: {"base_url": provider_url, **model.config} for name, model in PRICES.items()},
        "tasks": {slug: shared | own | changed.get(slug, {}) for slug, own in TASKS.items()},
    }


class Applications:
    def __init__(self, key: str, rng: Random) -> None:
        self._headers, self._rng = {"Authorization": f"Bearer {key}"}, rng
        made = {task: [rng.choice(KINDS[task])(rng) for _ in range(QUESTIONS_PER_TASK)] for task in TASKS}
        self.questions = {question.prompt: question for each in made.values() for question in each}
        self.prompts = {task: [question.prompt for question in each] for task, each in made.items()}

    async def connect(self, url: str) -> None:
        self.session = aiohttp.ClientSession(url, headers=self._headers, raise_for_status=True)

    async def visit(self) -> None:
        """One user's question, its answer, and any feedback on it."""
        rng = self._rng
        task = rng.choices(list(TRAFFIC), list(TRAFFIC.values()))[0]
        question = self.questions[rng.choice(self.prompts[task])]
        with suppress(aiohttp.ClientError, TimeoutError):  # A visitor may retire a task, or revoke the key.
            decision, answer = await self._ask(task, question)
            satisfied = answer == question.right
            if signal := reaction_to(satisfied, rng):
                await self._post("/api/v1/feedback", {"decision": decision, "signal": signal})
            if tag_of(UUID(decision)).audit and rng.random() < AUDITS_REVIEWED:
                await self._post("/api/v1/feedback", {"decision": decision, "signal": "audit", "satisfied": satisfied})

    async def _ask(self, task: str, question: Question) -> tuple[str, str]:
        """The answer's decision and text, after any tool loop."""
        customer = self._rng.choices(list(CUSTOMERS), list(CUSTOMERS.values()))[0]
        headers = {
            "X-Slar-Tags": f"customer={customer},channel={self._rng.choice(('web', 'app'))}",
            "X-Slar-User": f"user-{self._rng.randrange(END_USERS)}",
            "X-Slar-Conversation": f"chat-{self._rng.getrandbits(48):x}",
        }
        messages = [{"role": "system", "content": INSTRUCTIONS[task]}, {"role": "user", "content": question.prompt}]
        body = {"model": task, "messages": messages} | ({"tools": OFFERED} if question.found else {})
        found = iter(question.found)
        while True:
            decision, reply = await self._post("/v1/chat/completions", body, headers)
            message = reply["choices"][0]["message"]
            if not (calls := message.get("tool_calls")):
                return decision, message["content"]
            messages += [message, {"role": "tool", "tool_call_id": calls[0]["id"], "content": next(found, "{}")}]

    async def _post(self, path: str, body: Body, headers: dict[str, str] | None = None) -> tuple[str, Any]:
        async with self.session.post(path, json=body, headers=headers) as reply:
            return reply.headers.get("X-Slar-Decision", ""), json.loads(await reply.read())
