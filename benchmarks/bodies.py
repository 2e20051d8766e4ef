"""What the serving benchmark sends: a short question and an agent's request, in each protocol."""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import orjson

PROMPT_CHARS = 2000
AGENT_TOOLS = 20
AGENT_STEPS = 39  # With the instructions and the question, 80 messages.
RESULT_CHARS = 1800  # Brings an agent's request to 100 kB.

Body = dict[str, Any]


def prompts(count: int) -> list[str]:
    """Made-up words with the lengths and frequencies of English ones."""
    rng = Random(0)
    words = ["".join(rng.choices("etaoinshrdlucmf", k=rng.randint(2, 8))) for _ in range(5000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [" ".join(rng.choices(words, weights, k=PROMPT_CHARS // 3 + 1))[:PROMPT_CHARS] for _ in range(count)]


@dataclass(frozen=True)
class Step:
    id: str
    tool: str
    arguments: Body
    result: str


@dataclass(frozen=True)
class Agent:
    """An agent deep in a tool loop."""

    instructions: str
    tools: list[Body]
    question: str
    steps: list[Step]


def agents(count: int) -> list[Agent]:
    rng, texts = Random(0), prompts(200)
    fields = {name: {"type": "string", "description": texts[0][:60]} for name in ("path", "query", "scope")}
    schema = {"type": "object", "properties": fields, "required": ["query"]}
    tools: list[Body] = [
        {"name": f"tool_{at}", "description": texts[at][:200], "parameters": schema} for at in range(AGENT_TOOLS)
    ]

    def step(text: str) -> Step:
        return Step(
            f"call_{rng.getrandbits(96):024x}", rng.choice(tools)["name"], {"query": text[-40:]}, text[:RESULT_CHARS]
        )

    return [
        Agent("\n".join(texts[:3]), tools, rng.choice(texts)[:400], [*map(step, rng.sample(texts, AGENT_STEPS))])
        for _ in range(count)
    ]


def _user(content: object) -> Body:
    return {"role": "user", "content": content}


def with_image(size: int) -> Body:
    image = {"url": f"data:image/png;base64,{b64encode(Random(0).randbytes(size)).decode()}"}
    return {"messages": [_user([{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": image}])]}


def _function(step: Step) -> Body:
    return {"name": step.tool, "arguments": orjson.dumps(step.arguments).decode()}


def _chat_agent(agent: Agent) -> Body:
    messages = [{"role": "system", "content": agent.instructions}, _user(agent.question)]
    for step in agent.steps:
        call = {"id": step.id, "type": "function", "function": _function(step)}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": step.id, "content": step.result})
    return {"messages": messages, "tools": [{"type": "function", "function": tool} for tool in agent.tools]}


def _responses_agent(agent: Agent) -> Body:
    items = [_user(agent.question)]
    for step in agent.steps:
        items.append({"type": "function_call", "call_id": step.id, **_function(step)})
        items.append({"type": "function_call_output", "call_id": step.id, "output": step.result})
    tools = [{"type": "function", **tool} for tool in agent.tools]
    return {"instructions": agent.instructions, "input": items, "tools": tools}


def _messages_agent(agent: Agent) -> Body:
    messages = [_user(agent.question)]
    for step in agent.steps:
        call = {"type": "tool_use", "id": step.id, "name": step.tool, "input": step.arguments}
        messages.append({"role": "assistant", "content": [call]})
        messages.append(_user([{"type": "tool_result", "tool_use_id": step.id, "content": step.result}]))
    tools = [
        {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
        for tool in agent.tools
    ]
    return {"system": agent.instructions, "messages": messages, "tools": tools, "max_tokens": 1024}


@dataclass(frozen=True)
class Protocol:
    title: str
    path: str
    short: Callable[[str], Body]
    agent: Callable[[Agent], Body]


CHAT = Protocol("Chat Completions", "/v1/chat/completions", lambda text: {"messages": [_user(text)]}, _chat_agent)
PROTOCOLS = (
    CHAT,
    Protocol("Responses", "/v1/responses", lambda text: {"input": [_user(text)]}, _responses_agent),
    Protocol("Messages", "/v1/messages", lambda text: {"messages": [_user(text)], "max_tokens": 1024}, _messages_agent),
)
