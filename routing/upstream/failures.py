"""The one table from what went wrong at an endpoint to what is done about it."""

import re
from enum import Enum
from typing import Any, NamedTuple

MAX_MESSAGE_CHARS = 2000


class Action(NamedTuple):
    label: str
    falls_back: bool
    blames_model: bool
    status: int | None  # What the client gets if no model answers. None: the endpoint's own status and error.


class Fault(Enum):
    CLIENT = Action("invalid_request", falls_back=False, blames_model=False, status=None)
    UNFIT = Action("unsupported_request", falls_back=True, blames_model=False, status=None)
    TOO_LONG = Action("context_length_exceeded", falls_back=True, blames_model=False, status=None)
    RATE_LIMITED = Action("rate_limit_exceeded", falls_back=True, blames_model=True, status=429)
    MISCONFIGURED = Action("upstream_misconfigured", falls_back=True, blames_model=True, status=502)
    TIMEOUT = Action("upstream_timeout", falls_back=True, blames_model=True, status=504)
    BROKEN = Action("upstream_error", falls_back=True, blames_model=True, status=502)


# Providers agree on no codes for these, and several send them under a status that suggests something else.
_BY_WORDS = {
    Fault.TOO_LONG: re.compile(
        r"context[ _](length|size|window)|prompt is too long|input token count.*exceeds|maximum prompt length", re.I
    ),
    Fault.MISCONFIGURED: re.compile(
        r"api[ _]key.{0,12}(not valid|invalid|expired)|(invalid|incorrect)[ _]api[ _]key|credit balance|"
        r"model_not_found|model_decommissioned|invalid[ _]model|not a valid model",
        re.I,
    ),
    Fault.UNFIT: re.compile(
        r"unsupported_(parameter|value)|does not support|not supported \w+ this model|max_tokens is too large",
        re.I,
    ),
}
_BY_STATUS = {
    **dict.fromkeys((401, 402, 403, 404, 405, 407, 410, *range(300, 400)), Fault.MISCONFIGURED),
    **dict.fromkeys((408, 504), Fault.TIMEOUT),
    **dict.fromkeys((409, 424, 425, 498, 499), Fault.BROKEN),
    413: Fault.TOO_LONG,
    429: Fault.RATE_LIMITED,
}
_HINTS = {
    **dict.fromkeys(range(300, 400), "it redirects, and a key is never sent on; correct the base URL"),
    404: "check the base URL, which usually ends in /v1, and the upstream model",
}


class Failure(Exception):
    """A call that gave no whole answer. `error` is in OpenAI's shape, and holds no key."""

    def __init__(self, fault: Fault, message: str, *, status: int = 400, error: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.fault, self.message = fault, message
        self.status = fault.value.status or (status if 400 <= status < 500 else 400)
        kind = {429: "rate_limit_error", 502: "server_error", 504: "server_error"}.get(self.status)
        ours = {"message": message, "type": kind or "invalid_request_error", "param": None, "code": fault.value.label}
        self.error = ours if error is None or fault.value.status else ours | error
        self.retry_after_s: float | None = None
        self.maybe_billed = True  # False where the endpoint refused the call, or was never reached.


def error_in(document: Any) -> dict[str, Any] | None:
    """The error that a reply or an event holds, in whichever shape its server prefers."""
    if isinstance(document, list) and document:
        document = document[0]
    if not isinstance(document, dict):
        return None
    error = document.get("error") or (document if document.get("object") == "error" else None)
    return error if error is None or isinstance(error, dict) else {"message": str(error)}


def failure_from(status: int, document: Any) -> Failure:
    """`document` is the endpoint's JSON, if it sent any. A status of 200 stands for an error inside a good reply."""
    error = error_in(document)
    if error is None and isinstance(document, dict) and (detail := document.get("detail") or document.get("message")):
        error = {"message": detail}
    error = dict(error or {})
    code = error.get("code")
    if status == 200:
        refused = error.get("type") == "invalid_request_error"
        status = code if type(code) is int and 400 <= code < 600 else 400 if refused else 500
    said = str(error.get("message") or "")[:MAX_MESSAGE_CHARS]
    words = f"{said} {code} {error.get('type')}"
    fault = _BY_STATUS.get(status) or next(
        (fault for fault, pattern in _BY_WORDS.items() if pattern.search(words)),
        Fault.CLIENT if 400 <= status < 500 else Fault.BROKEN,
    )
    if status in (401, 403) or (fault is Fault.MISCONFIGURED and re.search("api[ _]key", words, re.I)):
        said = "it did not accept the service's key"  # Providers quote a part of the key here.
    said = said or _HINTS.get(status, "")
    message = f"HTTP {status}: {said}" if said else f"HTTP {status}"
    error |= {"message": said or message, "code": code if code is None else str(code)}
    if fault is Fault.TOO_LONG:
        error["code"] = fault.value.label
    return Failure(fault, message, status=status, error=error)
