"""The client libraries as their users call them. Each asks one question, and runs the tool if it is told to."""

import asyncio
from functools import partial
from typing import NamedTuple

import agents
import anthropic
import openai
import pydantic_ai
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from tests.support.chat import user

agents.set_tracing_disabled(True)  # The others send no telemetry unless they are set up to.

QUESTION = "What is the capital of France?"
_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
_FUNCTION = {"name": "weather", "parameters": _SCHEMA, "strict": True}


class Answer(NamedTuple):
    text: str
    decision: str


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


def _openai(url, key):
    return openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


def _anthropic(url, key):
    return anthropic.AsyncAnthropic(base_url=url, api_key=key, max_retries=0)


async def _chat(client, stream):
    request = {"model": "support", "messages": [user(QUESTION)], "tools": [{"type": "function", "function": _FUNCTION}]}
    while True:
        if stream:
            async with client.chat.completions.stream(**request) as events:
                reply = await events.get_final_completion()
        else:
            reply = await client.chat.completions.parse(**request)
        if not (message := reply.choices[0].message).tool_calls:
            return Answer(message.content, reply.id)
        request["messages"] += [message] + [
            {"role": "tool", "tool_call_id": call.id, "content": weather(**call.function.parsed_arguments)}
            for call in message.tool_calls
        ]


async def _responses(client, stream):
    """Leaves the history with the provider, where the Agents SDK sends it again."""
    request = {"model": "support", "input": QUESTION, "tools": [{"type": "function", **_FUNCTION}]}
    while True:
        if stream:
            async with client.responses.stream(**request) as events:
                reply = await events.get_final_response()
        else:
            reply = await client.responses.parse(**request)
        if not (calls := [item for item in reply.output if item.type == "function_call"]):
            return Answer(reply.output_text, reply.id)
        request["previous_response_id"] = reply.id
        request["input"] = [
            {"type": "function_call_output", "call_id": call.call_id, "output": weather(**call.parsed_arguments)}
            for call in calls
        ]


async def _messages(client, stream, **options):
    request = {"model": "support", "max_tokens": 100, "messages": [user(QUESTION)], "stream": stream}
    tools = [anthropic.beta_async_tool(_async_weather, name="weather")]
    async for step in client.beta.messages.tool_runner(**request, tools=tools, **options):
        message = await step.get_final_message() if stream else step
    return Answer(message.content[-1].text, message.id)


async def _async_weather(city: str) -> str:
    return weather(city)


async def _agents(client, stream):
    model = agents.OpenAIResponsesModel("support", client)
    agent = agents.Agent(name="Support", model=model, tools=[agents.function_tool(weather)])
    if stream:
        result = agents.Runner.run_streamed(agent, QUESTION)
        async for _ in result.stream_events():
            pass
    else:
        result = await agents.Runner.run(agent, QUESTION)
    return Answer(result.final_output, result.last_response_id)


async def _pydantic_ai(kind, client, stream):
    provider = (
        AnthropicProvider(anthropic_client=client) if kind is AnthropicModel else OpenAIProvider(openai_client=client)
    )
    agent = pydantic_ai.Agent(kind("support", provider=provider), tools=[weather])
    if stream:
        async with agent.run_stream(QUESTION) as streamed:
            return Answer(await streamed.get_output(), streamed.response.provider_response_id)
    result = await agent.run(QUESTION)
    return Answer(result.output, result.response.provider_response_id)


CLIENTS = {
    "openai chat": (_openai, _chat),
    "openai responses": (_openai, _responses),
    "anthropic": (_anthropic, partial(_messages, thread=False)),
    "anthropic threads": (_anthropic, _messages),
    "openai-agents": (_openai, _agents),
    "pydantic-ai chat": (_openai, partial(_pydantic_ai, OpenAIChatModel)),
    "pydantic-ai responses": (_openai, partial(_pydantic_ai, OpenAIResponsesModel)),
    "pydantic-ai messages": (_anthropic, partial(_pydantic_ai, AnthropicModel)),
}


def ask(name, url, key, *, stream=False):
    connect, talk = CLIENTS[name]

    async def run():
        async with connect(url, key) as client:
            return await talk(client, stream)

    return asyncio.run(run())
