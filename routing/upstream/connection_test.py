"""Asks each endpoint of a model for a few tokens, in each of its protocols, and says how that went."""

import asyncio
import time
from contextlib import aclosing
from copy import copy
from typing import NamedTuple

from routing.engine.costs import Tokens
from routing.models import LanguageModel
from routing.upstream.client import PLAIN_QUESTION, Endpoint
from routing.upstream.credentials import upstream_key
from routing.upstream.endpoints import Endpoints
from routing.upstream.failures import Failure
from routing.upstream.protocols.base import Protocol
from routing.upstream.quirks import OLLAMA_CONTEXT_TOKENS

LONGEST_S = 30


class ConnectionReport(NamedTuple):
    works: bool
    report: str


async def check_connection(model: LanguageModel) -> ConnectionReport:
    model = copy(model)
    model.timeout_s = min(model.timeout_s, LONGEST_S)
    async with aclosing(Endpoints()) as endpoints:
        ways = [(endpoint, protocol) for endpoint in endpoints.of(model) for protocol in endpoint.protocols]
        checks = await asyncio.gather(*(_check(*way) for way in ways))
    if len(checks) == 1:
        return checks[0]
    lines = (f"{way[0].label}, {way[1].name}: {check.report}" for way, check in zip(ways, checks, strict=True))
    return ConnectionReport(all(check.works for check in checks), "\n".join(lines))


async def _check(endpoint: Endpoint, protocol: Protocol) -> ConnectionReport:
    unset = (variable for variable in endpoint.address.variables if upstream_key(variable) is None)
    notes, began = [f"{variable} is not set on the server, so no key was sent." for variable in unset], time.monotonic()
    try:
        reply = await endpoint.ask(PLAIN_QUESTION, protocol)
    except Failure as failure:
        return ConnectionReport(False, " ".join([f"It does not work: {failure.message.rstrip('.')}.", *notes]))
    if reply.usage(lambda: Tokens(0, 0)).estimated:
        notes.append("It reports no token counts, so its costs will be estimates.")
    if endpoint.quirks.context_tokens and not endpoint.model.context_tokens:
        notes.append(
            f"This is Ollama, which silently drops what does not fit. Until you give its context size, "
            f"it gets no request over {OLLAMA_CONTEXT_TOKENS:,} tokens."
        )
    verdict = f"It works: {endpoint.upstream_name} answered in {1000 * (time.monotonic() - began):,.0f} ms."
    return ConnectionReport(True, " ".join([verdict, *notes]))
