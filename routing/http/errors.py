from typing import Any

KINDS = {429: "rate_limit_error"}


class Refusal(Exception):
    """A request that cannot be served, with the field at fault. Every HTTP interface reports it in OpenAI's shape."""

    def __init__(
        self, status: int, code: str, message: str, *, param: str | None = None, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.param = status, code, message, param
        self.headers = headers or {}

    @property
    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else KINDS.get(self.status, "invalid_request_error")
        # The message can quote the caller's own text, which may not be valid Unicode.
        message, param = (text and text.encode(errors="replace").decode() for text in (self.message, self.param))
        return {"error": {"message": message, "type": kind, "param": param, "code": self.code}}


def store_unavailable() -> Refusal:
    message = "The database cannot be reached and nothing was recorded. Retry in a few seconds."
    return Refusal(503, "store_unavailable", message, headers={"Retry-After": "5"})


def unknown_decision() -> Refusal:
    return Refusal(404, "unknown_decision", "decision: this key knows no decision with that id.", param="decision")
