"""Calls to OpenAI-compatible endpoints. Whatever goes wrong comes out as a Failure, and no key comes out at all."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from routing.models import LanguageModel
from routing.upstream.circuit_breaker import CircuitBreaker
from routing.upstream.credentials import upstream_key
from routing.upstream.failures import Failure, Fault, failure_from
from routing.upstream.quirks import Quirks
from routing.upstream.sse import DONE, EventParser, read_json, write_json

CONNECT_TIMEOUT_S = 5.0
MAX_REPLY_BYTES = 64 * 2**20
MIN_SECRET_CHARS = 12  # Local servers take a word such as "none" for a key, and an answer may well use that word.


class Endpoint:
    """One model at its address, and what this process has learned about it."""

    def __init__(self, session: aiohttp.ClientSession, model: LanguageModel) -> None:
        self.model = model
        self.quirks = Quirks.at(model.base_url)
        self.breaker = CircuitBreaker()
        self._session = session
        self._url = URL(f"{model.base_url.rstrip('/')}/chat/completions")
        proxied = self._url.scheme == "https" and not proxy_bypass(self._url.host or "")
        self._proxy = getproxies().get("https") if proxied else None
        self._key = (upstream_key(model.api_key_env) or "").encode()
        self._headers = {"Content-Type": "application/json"}
        if self._key:
            self._headers["Authorization"] = f"Bearer {self._key.decode()}"

    @property
    def context_tokens(self) -> int | None:
        """The operator's figure, or else what this kind of server is known to default to."""
        return self.model.context_tokens or self.quirks.context_tokens

    async def complete(self, body: dict[str, Any]) -> Any:
        with self._as_failures():
            async with asyncio.timeout(self.model.timeout_s), await self._post(body, None) as response:
                return self._read(await _body_of(response))

    async def stream(self, body: dict[str, Any]) -> AsyncGenerator[list[Any], None]:
        """Gives the chunks that arrive together, and DONE where the endpoint does. Closing it hangs up."""
        with self._as_failures():
            async with await self._post(body, self.model.timeout_s) as response:
                if response.content_type == "application/json":
                    yield [_as_chunk(self._read(await _body_of(response))), DONE]
                    return
                parser, ended = EventParser(), False
                while not ended:
                    ended = not (piece := await response.content.readany())
                    events = parser.close() if ended else parser.feed(piece)
                    if chunks := [self._read_event(data) for data in map(bytes.strip, events) if data]:
                        yield chunks

    async def _post(self, body: dict[str, Any], silence_s: float | None) -> aiohttp.ClientResponse:
        request = self.quirks.request_for(self.model, body)
        response = await self._session.post(
            self._url,
            data=write_json(request),
            headers=self._headers,
            allow_redirects=False,
            proxy=self._proxy,
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S, sock_read=silence_s),
        )
        if response.status == 200:
            return response
        async with response:
            refusal = await _body_of(response)
        if body.get("stream") and "stream_options" in request and _refuses_options(response.status, refusal, body):
            self.quirks.stream_options = False
            return await self._post(body, silence_s)
        document = None
        with suppress(ValueError):
            document = self._read(refusal)
        failure = failure_from(response.status, document)
        failure.maybe_billed = False
        with suppress(ValueError):
            failure.retry_after_s = min(max(0.0, float(response.headers.get("Retry-After", ""))), 86400)
        raise failure

    def _read(self, document: bytes) -> Any:
        if len(self._key) >= MIN_SECRET_CHARS:
            document = document.replace(self._key, b"[key]").replace(self._key.replace(b"/", rb"\/"), b"[key]")
        reply = read_json(document)
        if isinstance(reply, dict):
            self.quirks.notice(reply)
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
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            raise Failure(Fault.BROKEN, "the connection broke") from None
        except ValueError:
            raise Failure(Fault.BROKEN, "its reply could not be read") from None

    def timed_out(self) -> Failure:
        return Failure(Fault.TIMEOUT, f"no answer within {self.model.timeout_s:g} s")


def _unreached(cause: str) -> Failure:
    failure = Failure(Fault.BROKEN, cause)
    failure.maybe_billed = False
    return failure


async def _body_of(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    while piece := await response.content.readany():
        body += piece
        if len(body) > MAX_REPLY_BYTES:
            raise Failure(Fault.BROKEN, "its reply is too large")
    return bytes(body)


def _refuses_options(status: int, refusal: bytes, body: dict[str, Any]) -> bool:
    """Whether the endpoint knows no `stream_options` at all, as opposed to one that this client made up."""
    plain = (body.get("stream_options") or {}).keys() <= {"include_usage"}
    unknown = any(
        word in refusal.lower() for word in (b"unknown", b"unrecognized", b"extra", b"unexpected", b"support")
    )
    return status in (400, 422) and plain and unknown and b"stream_options" in refusal


def _as_chunk(reply: Any) -> Any:
    """A whole completion, from an endpoint that does not stream."""
    if isinstance(reply, dict) and isinstance(choices := reply.get("choices"), list):
        reply["object"] = "chat.completion.chunk"
        for choice in choices:
            if isinstance(choice, dict):
                choice["delta"] = choice.pop("message", None)
    return reply


class Endpoints:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "slarconsole"},
        )
        self._known: dict[int, Endpoint] = {}

    def __getitem__(self, model: LanguageModel) -> Endpoint:
        endpoint = self._known.get(model.pk)
        if endpoint is None or (endpoint.model is not model and _address(endpoint.model) != _address(model)):
            endpoint = self._known[model.pk] = Endpoint(self._session, model)
        endpoint.model = model
        return endpoint

    async def aclose(self) -> None:
        await self._session.close()


def _address(model: LanguageModel) -> tuple[str, str, str]:
    return model.base_url, model.upstream_name, model.api_key_env
