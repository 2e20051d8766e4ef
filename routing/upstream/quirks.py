"""How endpoints that call themselves compatible differ in what they accept."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from routing.models import LanguageModel

OLLAMA_PORT = 11434
OLLAMA_FINGERPRINT = "fp_ollama"
OLLAMA_CONTEXT_TOKENS = 4096
LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")


@dataclass(slots=True)
class Quirks:
    """Guessed from the address, and corrected by what the endpoint then says."""

    limit_field: str | None = None  # The one name that it knows for the answer's length limit.
    context_tokens: int | None = None  # Assumed for a model that states none.
    many_choices: bool = True
    stream_options: bool = True
    json_schema: bool = True

    @classmethod
    def at(cls, base_url: str) -> "Quirks":
        address = urlsplit(base_url)
        quirks = cls(many_choices=address.hostname != "api.anthropic.com")
        if address.hostname == "api.openai.com":  # Its reasoning models refuse the older name.
            quirks.limit_field = "max_completion_tokens"
        if address.port == OLLAMA_PORT:
            quirks.become_ollama()
        return quirks

    def become_ollama(self) -> None:
        """It ignores the newer name, and drops early messages that do not fit without saying so."""
        self.limit_field, self.context_tokens = "max_tokens", OLLAMA_CONTEXT_TOKENS

    def notice(self, reply: dict[str, Any]) -> None:
        if reply.get("system_fingerprint") == OLLAMA_FINGERPRINT:
            self.become_ollama()

    def request_for(self, model: LanguageModel, body: dict[str, Any]) -> dict[str, Any]:
        request = {**body, "model": model.upstream_name}
        if self.limit_field and (limits := [request.pop(name) for name in LIMIT_FIELDS if request.get(name)]):
            request[self.limit_field] = limits[-1]
        if body.get("stream"):
            options = request.pop("stream_options", None) or {}
            if self.stream_options:
                request["stream_options"] = {**options, "include_usage": True}
        return request
