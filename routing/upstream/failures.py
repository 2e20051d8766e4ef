"""What went wrong at an endpoint. Every failure is tried elsewhere; its status says who is to blame."""

import re
from enum import Enum
from typing import Any, NamedTuple

MAX_MESSAGE_CHARS = 2000


class Action(NamedTuple):
    label: str
    status: int | None  # What the client gets if no model answers. None: the endpoint's own status and error.

    @property
    def blames_model(self) -> bool:
        """Whatever other models make of the same request."""
        return self.status is not None


class Fault(Enum):
    REFUSED = Action("invalid_request", None)  # By the client's fault or the endpoint's: other models will tell.
    FILTERED = Action("content_filter", None)
    TOO_LONG = Action("context_length_exceeded", None)
    RATE_LIMITED = Action("rate_limit_exceeded", 429)
    MISCONFIGURED = Action("upstream_misconfigured", 502)
    TIMEOUT = Action("upstream_timeout", 504)
    BROKEN = Action("upstream_error", 502)


_BY_STATUS = {
    **dict.fromkeys((401, 402, 404, 405, 407, 410, *range(300, 400)), Fault.MISCONFIGURED),
    **dict.fromkeys((408, 504), Fault.TIMEOUT),
    **dict.fromkeys((409, 424, 425, 498, 499), Fault.BROKEN),
    413: Fault.TOO_LONG,
    429: Fault.RATE_LIMITED,
}
# An error inside a stream has no status, only one of its protocol's types or codes.
STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "rate_limit_exceeded": 429,
    "invalid_prompt": 400,
}
# These two only spare a model the blame, and name the error for the client. One that they miss is a plain refusal.
_FILTER_CODES = ("content_filter", "content_policy_violation")
_OVERFLOW = re.compile(r"context[ _](length|size|window)|prompt is too long", re.IGNORECASE)
_HINTS = {
    **dict.fromkeys(range(300, 400), "it redirects, and a key is never sent on; correct the base URL"),
    404: "check the base URL, which usually ends in /v1, the upstream model and the protocols",
}


class Failure(Exception):
    """A call that gave no whole answer. `error` is in OpenAI's shape, and holds no key."""

    def __init__(self, fault: Fault, message: str, *, status: int = 400, error: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.fault, self.message, self.own_status, self.own_error = fault, message, status, error or {}
        self.retry_after_s: float | None = None
        self.maybe_billed = True  # False where the endpoint refused the call, or was never reached.

    def bare(self) -> Failure:
        """To be kept. Its traceback would hold the request's body in a cycle."""
        self.__traceback__ = self.__context__ = None
        return self

    @property
    def status(self) -> int:
        return self.fault.value.status or (self.own_status if 400 <= self.own_status < 500 else 400)

    @property
    def error(self) -> dict[str, Any]:
        kind = {429: "rate_limit_error", 502: "server_error", 504: "server_error"}.get(self.status)
        action = self.fault.value
        ours = {"message": self.message, "type": kind or "invalid_request_error", "param": None, "code": action.label}
        return ours if action.status else ours | self.own_error


def error_in(document: Any) -> dict[str, Any] | None:
    """The error that a reply or an event holds, in whichever shape its server prefers."""
    if isinstance(document, list) and document:
        document = document[0]
    if not isinstance(document, dict):
        return None
    is_error = document.get("object") == "error" or document.get("type") == "error"
    error = document.get("error") or (document if is_error else None)
    return error if error is None or isinstance(error, dict) else {"message": str(error)}


def failure_from(status: int, document: Any) -> Failure:
    """`document` is the endpoint's JSON, if it sent any. A status of 200 stands for an error inside a good reply."""
    error = error_in(document)
    if error is None and isinstance(document, dict) and (detail := document.get("detail") or document.get("message")):
        error = {"message": detail}
    error = dict(error or {})
    code, details = error.get("code"), error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    if status == 200:
        by_name = STATUS_OF_TYPE.get(str(error.get("type"))) or STATUS_OF_TYPE.get(str(code), 500)
        status = code if type(code) is int and 400 <= code < 600 else by_name
    said = str(error.get("message") or "")[:MAX_MESSAGE_CHARS]
    cause = f"{said}: {details['raw']}"[:MAX_MESSAGE_CHARS] if details.get("raw") else said  # As OpenRouter wraps one.
    if status in _BY_STATUS:
        fault = _BY_STATUS[status]
    elif code in _FILTER_CODES or details.keys() & {"flagged_input", "reasons"}:
        fault = Fault.FILTERED
    elif _OVERFLOW.search(f"{cause} {code}"):
        fault = Fault.TOO_LONG
    else:
        fault = Fault.REFUSED if 400 <= status < 500 else Fault.BROKEN
    if status == 401:
        said = cause = "it did not accept the service's key"  # Providers quote a part of the key here.
    cause = cause or _HINTS.get(status, "")
    message = f"HTTP {status}: {cause}" if cause else f"HTTP {status}"
    error |= {"message": said or message, "code": code if code is None else str(code)}
    if fault is Fault.TOO_LONG:
        error["code"] = fault.value.label
    return Failure(fault, message, status=status, error=error)
