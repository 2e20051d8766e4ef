"""How endpoints that call themselves compatible differ in what they accept."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from routing.upstream.failures import Failure, Fault
from routing.upstream.protocols import CHAT

OLLAMA_PORT = 11434
OLLAMA_FINGERPRINT = "fp_ollama"
OLLAMA_CONTEXT_TOKENS = 4096
ANTHROPIC = "api.anthropic.com"
# By the end of the host's name. Any other is taken to speak Chat Completions alone.
KNOWN_PROTOCOLS = {
    "api.openai.com": ("chat", "responses"),
    "openai.azure.com": ("chat", "responses"),
    "api.x.ai": ("chat", "responses"),
    "api.groq.com": ("chat", "responses"),
    "openrouter.ai": ("chat", "responses", "messages"),
    ANTHROPIC: ("messages", "chat"),
}
_NUMBER = re.compile(r"(?<![\w.-])\d")


def is_at(base_url: str, host: str) -> bool:
    return f".{urlsplit(base_url).hostname}".endswith(f".{host}")


def known_protocols(base_url: str) -> tuple[str, ...]:
    if "/deployments/" in base_url:  # Azure's older form of address.
        return ("chat",)
    return next((names for host, names in KNOWN_PROTOCOLS.items() if is_at(base_url, host)), ("chat",))


@dataclass(slots=True)
class Quirks:
    """Guessed from the address, and corrected by what the endpoint then says."""

    limit_field: str | None = None  # The one name that it knows for the length limit of a chat completion.
    context_tokens: int | None = None  # Assumed for a model that states none.
    many_choices: bool = True
    stream_options: bool = True
    json_schema: bool = True  # In the service's own questions.
    logprobs: bool = True  # Where the service asks for them, and not the client.

    @classmethod
    def at(cls, base_url: str) -> Quirks:
        quirks = cls(many_choices=not is_at(base_url, ANTHROPIC))
        if is_at(base_url, "api.openai.com"):  # Its reasoning models refuse the older name.
            quirks.limit_field = "max_completion_tokens"
        if urlsplit(base_url).port == OLLAMA_PORT:
            quirks.become_ollama()
        return quirks

    def become_ollama(self) -> None:
        """It ignores the newer name, and drops early messages that do not fit without saying so."""
        self.limit_field, self.context_tokens = "max_tokens", OLLAMA_CONTEXT_TOKENS

    def notice(self, reply: dict[str, Any]) -> None:
        if reply.get("system_fingerprint") == OLLAMA_FINGERPRINT:
            self.become_ollama()

    def adapt_chat(self, request: dict[str, Any]) -> None:
        if self.limit_field and (limits := [request.pop(name) for name in CHAT.limit_fields if request.get(name)]):
            request[self.limit_field] = limits[-1]
        if request.get("stream"):
            options = request.pop("stream_options", None) or {}
            if self.stream_options:
                request["stream_options"] = {**options, "include_usage": True}


def remedy_for(failure: Failure, sent: Mapping[str, Any]) -> dict[str, Any]:
    """The quirks under which a refused chat completion is worth sending again, by the field that its refusal names."""
    if failure.fault is not Fault.REFUSED:
        return {}
    named = f"{failure.message.partition(': ')[2]} {failure.own_error.get('param')}"
    if "stream_options" in named and sent.get("stream_options") == {"include_usage": True}:
        return {"stream_options": False}
    # With a number it is about the limit's size, and an endpoint might ignore the other name and write without limit.
    if any(name in named for name in CHAT.limit_fields) and not _NUMBER.search(named):
        others = [name for name in CHAT.limit_fields if not sent.get(name)]
        return {"limit_field": others[0]} if len(others) == 1 else {}
    return {}
