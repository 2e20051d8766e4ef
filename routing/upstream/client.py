"""Calls to one endpoint. Whatever goes wrong comes out as a Failure, and no key comes out at all."""

import asyncio
import re
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import aiohttp
from yarl import URL

from routing.engine.costs import Tokens
from routing.models import LanguageModel
from routing.models.address import VARIABLE, Address
from routing.upstream.circuit_breaker import CircuitBreaker
from routing.upstream.connections import CONNECT_TIMEOUT_S, PreparedRequest, ReplyTooLarge, Response, proxy_for
from routing.upstream.credentials import upstream_key
from routing.upstream.documents import read_json, write_body
from routing.upstream.failures import Failure, Fault, failure_from
from routing.upstream.parameters import with_parameters
from routing.upstream.protocols import CHAT, MESSAGES, PROTOCOLS
from routing.upstream.protocols.base import Body, Protocol
from routing.upstream.quirks import ANTHROPIC, Quirks, is_at, known_protocols, remedy_for
from routing.upstream.replies import ModelReply
from routing.upstream.sse import DONE, EventParser

MAX_PREPARED = 64  # For each endpoint. Clients choose some of the headers and the query.
MIN_SECRET_CHARS = 12  # Local servers take a word such as "none" for a key, and an answer may well use that word.
ANTHROPIC_VERSION = "2023-06-01"
# No working endpoint refuses it.
PLAIN_QUESTION = {"messages": [{"role": "user", "content": "Reply with the word: ready"}], "max_tokens": 16}
PLAIN_TOKENS = Tokens(16, 0)

_MASKED_KEY = re.compile(rb"(?<![\w-])[\w-]{2,20}\*{3,}[\w-]*")


@dataclass(slots=True)
class Call:
    """What is sent, before a model's parameters and an endpoint's quirks."""

    protocol: Protocol
    body: Body
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Sequence[tuple[str, str]] = ()


@dataclass(slots=True)
class Memory:
    """What a process has learned about an endpoint."""

    quirks: Quirks
    breaker: CircuitBreaker = field(default_factory=CircuitBreaker)
    last_used: float = 0.0
    noted_until: dict[object, float] = field(default_factory=dict)  # By kind of error.


class Endpoint:
    """One model at one address."""

    def __init__(
        self, pool: aiohttp.BaseConnector, model: LanguageModel, address: Address, memories: dict[str, Memory]
    ) -> None:
        self.model, self.address, self._pool = model, address, pool
        self.upstream_name = address.upstream_model or model.upstream_name
        self.name = address.name_under(model.pk)
        self.memory = memories.setdefault(f"{self.name}:{self.upstream_name}", Memory(Quirks.at(address.base_url)))
        self.breaker = self.memory.breaker
        spoken = address.protocols or model.protocols or known_protocols(address.base_url)
        self.protocols = [PROTOCOLS[name] for name in spoken]
        keys = {variable: upstream_key(variable) or "" for variable in address.variables}
        self._secrets = [key.encode() for key in keys.values() if len(key) >= MIN_SECRET_CHARS]
        headers, self._query = (
            {name: VARIABLE.sub(lambda found: keys[found[1]], value) for name, value in table.items()}
            for table in (address.headers, address.query)
        )
        self._own_headers = {name.lower(): value for name, value in headers.items()}
        self._headers = {each: self._usual_headers(each, keys.get(address.api_key_env)) for each in self.protocols}
        self._base = URL(address.base_url.rstrip("/"))
        self._proxy = proxy_for(self._base)
        self._prepared: dict[object, PreparedRequest] = {}

    def serving(self, model: LanguageModel) -> Endpoint:
        """For another reading of its model, whose addresses are the same. Open calls keep the one that they had."""
        other = copy(self)
        other.model = model
        return other

    def _usual_headers(self, protocol: Protocol, key: str | None) -> dict[str, str]:
        headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {key}"} if key else {})
        if protocol is MESSAGES:  # Other servers of this protocol read the key from either header.
            headers |= {"anthropic-version": ANTHROPIC_VERSION} | ({"x-api-key": key} if key else {})
            if is_at(self.address.base_url, ANTHROPIC):
                headers.pop("authorization", None)
        return headers

    def _request(self, method: str, path: str, call: Call) -> PreparedRequest:
        key = method, call.protocol, path, *call.headers.items(), "?", *call.query
        if key not in self._prepared:
            if len(self._prepared) >= MAX_PREPARED:
                self._prepared.clear()
            url = URL(f"{self._base}{call.protocol.path}{path}").with_query(call.query).update_query(self._query)
            headers = {**self._headers[call.protocol], **call.headers, **self._own_headers}
            self._prepared[key] = PreparedRequest(self._pool, method, url, headers, self._proxy)
        return self._prepared[key]

    @property
    def quirks(self) -> Quirks:
        return self.memory.quirks

    @property
    def label(self) -> str:
        """As an operator knows it."""
        return " with ".join([self.address.base_url, *self.address.variables])

    @property
    def context_tokens(self) -> int | None:
        """The operator's figure, or else what this kind of server is known to default to."""
        return self.model.context_tokens or self.memory.quirks.context_tokens

    async def complete(self, call: Call) -> Any:
        with self._as_failures():
            async with asyncio.timeout(self.model.timeout_s):
                with await self._post(call, None) as response:
                    return self._read(await response.read())

    async def reply_to(self, call: Call) -> ModelReply:
        """A whole reply that goes to no client."""
        reply = call.protocol.reply(call.body)
        reply.take_whole(await self.complete(call))
        return reply

    async def ask(self, question: Body, protocol: Protocol | None = None) -> ModelReply:
        """One of the service's own questions, by default in the first protocol that the endpoint speaks."""
        protocol = protocol or self.protocols[0]
        return await self.reply_to(Call(protocol, protocol.question(question)))

    async def stream(self, call: Call, reply: ModelReply) -> AsyncGenerator[list[Any]]:
        """Gives the events that arrive together, and DONE where the endpoint does. Closing it hangs up."""
        with self._as_failures(), await self._post(call, self.model.timeout_s) as response:
            if response.content_type == "application/json":
                yield reply.as_events(self._read(await response.read()))
                return
            async for events in self._events(response):
                yield events

    async def forward(self, method: str, path: str, call: Call) -> AsyncGenerator[Any]:
        """A call that makes no reply. Gives its one document, or a list for each arrival of its events."""
        data = write_body({**call.body, "model": self.upstream_name}) if call.body else []
        with self._as_failures(), await self._request(method, path, call).send(data, self.model.timeout_s) as response:
            if not 200 <= response.status < 300:
                raise await self._refusal(response)
            if response.content_type != "text/event-stream":
                yield self._read(await response.read() or b"{}")
                return
            async for events in self._events(response):
                yield events

    async def _events(self, response: Response) -> AsyncGenerator[list[Any]]:
        parser, ended = EventParser(), False
        while not ended:
            ended = not (piece := await response.content.readany())
            found = parser.close() if ended else parser.feed(piece)
            if events := [self._read_event(data) for data in map(bytes.strip, found) if data]:
                yield events

    async def _post(self, call: Call, silence_s: float | None) -> Response:
        """A refusal that names a field which has another form is tried in that form, which is kept if it works."""
        prepared, quirks = self._request("POST", "", call), self.memory.quirks
        tried: set[str] = set()
        while True:
            request = with_parameters(call.body, self.model, call.protocol.name)
            request["model"] = self.upstream_name
            if call.protocol is CHAT:
                quirks.adapt_chat(request)
            response = await prepared.send(write_body(request), silence_s)
            if 200 <= response.status < 300:
                self.memory.quirks = quirks if tried else self.memory.quirks
                return response
            with response:
                failure = await self._refusal(response)
            remedy = remedy_for(failure, request) if call.protocol is CHAT else {}
            if tried.issuperset(remedy):
                raise failure
            tried.update(remedy)
            quirks = replace(quirks, **remedy)

    async def _refusal(self, response: Response) -> Failure:
        said, document = _MASKED_KEY.sub(b"[key]", await response.read()), None
        with suppress(ValueError):
            document = self._read(said)
        failure = failure_from(response.status, document)
        failure.maybe_billed = False
        with suppress(ValueError):
            failure.retry_after_s = min(max(0.0, float(response.headers.get("Retry-After", ""))), 86400)
        return failure

    def _read(self, document: bytes) -> Any:
        for secret in self._secrets:
            document = document.replace(secret, b"[key]").replace(secret.replace(b"/", rb"\/"), b"[key]")
        reply = read_json(document)
        if isinstance(reply, dict):
            self.memory.quirks.notice(reply)
        return reply

    def _read_event(self, data: bytes) -> Any:
        """None if it is unreadable: the events that came with it are still good."""
        try:
            return DONE if data == DONE else self._read(data)
        except ValueError:
            return None

    @contextmanager
    def _as_failures(self) -> Iterator[None]:
        # aiohttp's exceptions carry the request's headers, so neither they nor their text go any further.
        try:
            yield
        except aiohttp.ConnectionTimeoutError:
            raise _unreached(f"no connection within {CONNECT_TIMEOUT_S:g} s") from None
        except TimeoutError:
            raise self.timed_out() from None
        except aiohttp.ClientSSLError:
            raise _unreached("no trusted TLS connection could be made") from None
        except aiohttp.ClientConnectorDNSError:
            raise _unreached("its host name could not be resolved") from None
        except aiohttp.ClientConnectorError:
            raise _unreached("nothing accepts connections at its address") from None
        except aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError:
            raise Failure(Fault.BROKEN, "the connection broke") from None
        except ReplyTooLarge:
            raise Failure(Fault.BROKEN, "its reply is too large") from None
        except ValueError:
            raise Failure(Fault.BROKEN, "its reply could not be read") from None

    def timed_out(self) -> Failure:
        return Failure(Fault.TIMEOUT, f"no answer within {self.model.timeout_s:g} s")


def _unreached(cause: str) -> Failure:
    failure = Failure(Fault.BROKEN, cause)
    failure.maybe_billed = False
    return failure
