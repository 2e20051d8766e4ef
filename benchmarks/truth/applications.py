"""Three simulated applications: what each sends for one user, and how a model answers it."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from random import Random

from benchmarks.wrapped import INSTRUCTIONS, SYSTEM, passages
from slarconsole.demo.provider import Behaviour, Body, Model, judged, verdict

JUDGE = "judge"
RIGHT, WRONG = "[right]", "[wrong]"
CORPUS = passages()
TOPICS = {
    "easy": ["delivery", "address", "opening", "hours", "password", "greeting", "receipt", "colour", "size", "stock"],
    "hard": [
        "prorated",
        "dispute",
        "chargeback",
        "customs",
        "warranty",
        "arbitration",
        "liability",
        "depreciation",
        "tariff",
    ],
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": text, "parameters": {"type": "object"}}}
    for name, text in zip(("search", "read", "record"), CORPUS[::50], strict=False)
]

Call = Callable[[Body], Awaitable[Body]]  # Gives the assistant's message.
Delivered = Callable[[Body], Awaitable[None]]


@dataclass(frozen=True)
class Application:
    visit: Callable[[Call, Delivered, Random], Awaitable[None]]
    behaviour: Behaviour
    answers_per_visit: int = 1

    def with_judge(self, body: Body, model: Model, rng: Random) -> Body:
        if body["model"] == JUDGE:
            return verdict(RIGHT in judged(body)["answer"], "Checked.")
        return self.behaviour(body, model, rng)


def _question(rng: Random) -> str:
    return f"Can you help me with my {' '.join(rng.choices(TOPICS[rng.choice(list(TOPICS))], k=7))}?"


def _reply(body: Body, model: Model, rng: Random, chars: int) -> str:
    """A cheap model is good on easy questions alone."""
    asked = next(message["content"] for message in reversed(body["messages"]) if message["role"] == "user")
    hard = any(word in asked.rpartition("help me with")[2][:120] for word in TOPICS["hard"])
    chance = 0.94 if model.input >= 1 else 0.55 if hard else 0.92
    return f"{RIGHT if rng.random() < chance else WRONG} " + "x" * round(
        chars * model.wordiness * rng.uniform(0.3, 1.7)
    )


def _calls(name: str, arguments: object, rng: Random) -> Body:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "content": None,
        "tool_calls": [{"id": f"call_{rng.getrandbits(64):x}", "type": "function", "function": function}],
    }


async def _chat(call: Call, delivered: Delivered, rng: Random) -> None:
    history: list[Body] = [{"role": "system", "content": SYSTEM * 3}]
    for _ in range(3):
        found = "\n\n".join(rng.sample(CORPUS, rng.randint(2, 6)))
        history.append({"role": "user", "content": f"{found}\n\n{_question(rng)}\n\n{INSTRUCTIONS}"})
        history.append(await call({"messages": history}))
        await delivered(history[-1])


async def _agent(call: Call, delivered: Delivered, rng: Random) -> None:
    history: list[Body] = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": _question(rng)}]
    while calls := (message := await call({"messages": history, "tools": TOOLS})).get("tool_calls"):
        result = " ".join(rng.sample(CORPUS, rng.randint(1, 8)))
        history += [message, {"role": "tool", "tool_call_id": calls[0]["id"], "content": result}]
    await delivered(message)


def _agents_next(body: Body, model: Model, rng: Random) -> Body:
    steps = sum(message["role"] == "tool" for message in body["messages"])
    if steps < 2 + model.more_steps or rng.random() < 0.4:
        return _calls("search", {"query": rng.choice(TOPICS["easy"])}, rng)
    return {"content": _reply(body, model, rng, 800)}


async def _extractor(call: Call, delivered: Delivered, rng: Random) -> None:
    document = " ".join(rng.choices(CORPUS, k=round(rng.lognormvariate(2.3, 0.9)) + 1))
    message = {"role": "user", "content": f"<document>\n{document}\n</document>\n\n{_question(rng)}"}
    await delivered(await call({"messages": [message], "tools": TOOLS[2:]}))


APPLICATIONS = {
    "chat": Application(_chat, lambda body, model, rng: {"content": _reply(body, model, rng, 1000)}, 3),
    "agent": Application(_agent, _agents_next),
    "extractor": Application(_extractor, lambda body, model, rng: _calls("record", _reply(body, model, rng, 200), rng)),
}
