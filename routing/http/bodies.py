"""Reads a request's body within the process's memory. It is received first, so a slow sender holds none of that."""

import asyncio
from collections.abc import Mapping, Sized
from tempfile import SpooledTemporaryFile
from typing import IO, Any, cast

from django.conf import settings

from routing.http.asgi import AsgiScope, ClientLeft, Receive, client_left, header
from routing.http.body_memory import MAX_WEIGHT, BodyMemory
from routing.http.body_weight import Scale, rough_weight
from routing.http.errors import Refusal

MAX_BODY_BYTES = 64 * 2**20  # Several million tokens of text, or a few large images.
MAX_MESSAGES = 100_000
MAX_VALUES = 1_000_000  # Parsing holds up every other request, and takes time for each value.
PIECE_BYTES = 2**18
MAX_ARRIVING_IN_MEMORY = 16 * 2**20  # Beyond this, bodies that have not been let in go to temporary files.
MAX_ARRIVING = 2 * 2**30
UPLOAD_TIMEOUT_S = 120
ROOM_TIMEOUT_S = 30


def limit_messages(messages: Sized, param: str) -> None:
    if len(messages) > MAX_MESSAGES:
        message = f"{param}: a request may have at most {MAX_MESSAGES:,} messages."
        raise Refusal(413, "too_many_messages", message, param=param)


async def read_body(scope: AsgiScope, receive: Receive) -> bytes:
    """The memory that the body takes, parsed too, stays set aside until the calling task ends."""
    memory: BodyMemory = scope["state"]["body_memory"]
    request = cast("asyncio.Task[object]", asyncio.current_task())
    _limit_size(int(header(scope, b"content-length") or 0))
    message = await receive()
    body = _piece_of(message)
    if not message.get("more_body") and len(body) <= PIECE_BYTES and memory.lend(request, rough_weight(body)):
        return body
    try:
        with SpooledTemporaryFile(dir=str(settings.DATA_DIR)) as file:
            return await _read_through(file, message, receive, memory, request, client_left(scope))
    except OSError:  # The disk is full.
        raise _no_room() from None


async def _read_through(
    file: SpooledTemporaryFile[bytes],
    message: Mapping[str, Any],
    receive: Receive,
    memory: BodyMemory,
    request: asyncio.Task[object],
    left: asyncio.Future[None],
) -> bytes:
    size, deadline = 0, asyncio.get_running_loop().time() + UPLOAD_TIMEOUT_S
    try:
        while True:
            piece = _piece_of(message)
            size += len(piece)
            memory.arriving += len(piece)
            _limit_size(size)
            if memory.arriving > MAX_ARRIVING and size > PIECE_BYTES:
                raise _no_room()
            if memory.arriving > MAX_ARRIVING_IN_MEMORY:
                file.rollover()
            file.write(piece)
            if not message.get("more_body"):
                break
            message = await _receive_by(deadline, receive)
        weight = await _weigh(file, size, memory)
        if not memory.lend(request, weight):
            await _wait_for_room(memory, request, weight, left)
        file.seek(0)
        return file.read()
    finally:
        memory.arriving -= size


def _piece_of(message: Mapping[str, Any]) -> bytes:
    if message["type"] == "http.disconnect":
        raise ClientLeft
    return cast(bytes, message.get("body", b""))


async def _receive_by(deadline: float, receive: Receive) -> Mapping[str, Any]:
    try:
        async with asyncio.timeout_at(deadline):
            return await receive()
    except TimeoutError:
        message = f"The body did not arrive within {UPLOAD_TIMEOUT_S} s."
        raise Refusal(408, "body_too_slow", message, headers={"Connection": "close"}) from None


async def _weigh(file: IO[bytes], size: int, memory: BodyMemory) -> int:
    file.seek(0)
    if size <= PIECE_BYTES:
        return rough_weight(file.read())
    scale = Scale()
    async with memory.weighing:
        while piece := file.read(PIECE_BYTES):
            scale.add(piece)
            if scale.values > MAX_VALUES:
                limits = f"at most {MAX_MESSAGES:,} messages, and {MAX_VALUES:,} JSON values in all"
                raise Refusal(413, "too_many_values", f"The body has too many parts. A request may have {limits}.")
            await asyncio.sleep(0)
    if scale.weight > MAX_WEIGHT:
        message = f"Serving the body would take more than the limit of {MAX_WEIGHT // 2**20} MiB of memory."
        raise Refusal(413, "body_too_large", message)
    return scale.weight


async def _wait_for_room(
    memory: BodyMemory, request: asyncio.Task[object], weight: int, left: asyncio.Future[None]
) -> None:
    try:
        async with asyncio.timeout(ROOM_TIMEOUT_S):
            if not await memory.lend_before(request, weight, left):
                raise ClientLeft
    except TimeoutError:
        raise _no_room() from None


def _limit_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refusal(413, "body_too_large", f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")


def _no_room() -> Refusal:
    message = "Other requests take all the room that there is for bodies. Retry in a few seconds."
    return Refusal(503, "server_busy", message, headers={"Retry-After": "5"})
