"""Asks a model for a few tokens, the way the gateway would, and says how that went."""

import time
from contextlib import aclosing
from copy import copy
from typing import NamedTuple

from routing.engine.costs import Tokens
from routing.models import LanguageModel
from routing.upstream.client import Endpoints
from routing.upstream.credentials import upstream_key
from routing.upstream.failures import Failure
from routing.upstream.quirks import OLLAMA_CONTEXT_TOKENS
from routing.upstream.replies import ModelReply

LONGEST_S = 30
QUESTION = {"messages": [{"role": "user", "content": "Reply with the word: ready"}], "max_tokens": 16}


class ConnectionReport(NamedTuple):
    works: bool
    report: str


async def check_connection(model: LanguageModel) -> ConnectionReport:
    model = copy(model)
    model.timeout_s = min(model.timeout_s, LONGEST_S)
    unset = model.api_key_env and upstream_key(model.api_key_env) is None
    notes = [f"{model.api_key_env} is not set on the server, so no key was sent."] if unset else []
    async with aclosing(Endpoints()) as endpoints:
        endpoint, answer, began = endpoints[model], ModelReply(), time.monotonic()
        try:
            answer.take_whole(await endpoint.complete(QUESTION))
        except Failure as failure:
            return ConnectionReport(False, " ".join([f"It does not work: {failure.message.rstrip('.')}.", *notes]))
    if answer.usage(lambda: Tokens(0, 0)).estimated:
        notes.append("It reports no token counts, so its costs will be estimates.")
    if endpoint.quirks.context_tokens and not model.context_tokens:
        notes.append(
            f"This is Ollama, which silently drops what does not fit. Until you give its context size, "
            f"it gets no request over {OLLAMA_CONTEXT_TOKENS:,} tokens."
        )
    verdict = f"It works: {model.upstream_name} answered in {1000 * (time.monotonic() - began):,.0f} ms."
    return ConnectionReport(True, " ".join([verdict, *notes]))
