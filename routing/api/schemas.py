"""What every endpoint shares: strict bodies, batches, the error shape and the OpenAPI description."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

import orjson
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI, errors
from ninja.parser import Parser
from ninja.renderers import BaseRenderer
from ninja.security import HttpBearer
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from routing.http.errors import Refusal
from routing.models.links import MAX_ID_CHARS

MAX_BATCH_ITEMS = 1000
MAX_TOKENS = 100_000_000
MAX_TEXT_CHARS = 16_000_000  # About four million tokens.
MAX_FIELDS = 100
ERRORS_NAMED = 5


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it contains a NUL character")
    return text


def _whole_number(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def few_fields(value: object) -> object:
    """Pydantic reports every bad field, which takes seconds and a gigabyte for a million."""
    if isinstance(value, dict) and len(value) > MAX_FIELDS:
        raise ValueError(f"it has more than {MAX_FIELDS} fields")
    return value


CallerId = Annotated[
    str,
    Field(min_length=1, max_length=MAX_ID_CHARS),
    AfterValidator(_without_nul),
    BeforeValidator(lambda value: str(value) if type(value) is int else value),  # Many applications number them.
]
Tokens = Annotated[int, Field(ge=0, le=MAX_TOKENS), BeforeValidator(_whole_number)]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARS)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
    _few_fields = model_validator(mode="before")(few_fields)


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None = Field(description="The field at fault.")
    code: str


class ErrorOut(BaseModel):
    error: ErrorDetail


REFUSALS = {frozenset({400, 401, 403, 404, 410, 413, 422, 429, 503}): ErrorOut}


def invalid(problems: Sequence[Mapping[str, Any]], *, skip: int = 0) -> Refusal:
    """Pydantic's errors as one refusal. `skip` drops the leading parts of a location that the caller never wrote."""
    named = [
        (".".join(map(str, problem["loc"][skip:])) or "body", problem["msg"].removeprefix("Value error, "))
        for problem in problems[:ERRORS_NAMED]
    ]
    message = "; ".join(f"{field[:100]}: {cause}" for field, cause in named)
    return Refusal(422, "invalid_field", message, param=named[0][0][:100])


def _item_or_refusal(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError as error:
        return invalid(error.errors(include_input=False))


# A bad item becomes a Refusal in its place, so that it costs the rest of its batch nothing.
_Item = TypeVar("_Item")  # A `type` statement would give each list a name of its own in the published schema.
Items = Annotated[list[Annotated[_Item, WrapValidator(_item_or_refusal)]], Field(max_length=MAX_BATCH_ITEMS)]


def attempt_each[T, U](items: Iterable[T | Refusal], step: Callable[[T], U]) -> list[U | Refusal]:
    results: list[U | Refusal] = []
    for item in items:
        try:
            results.append(item if isinstance(item, Refusal) else step(item))
        except Refusal as refusal:
            results.append(refusal)
    return results


def accepted[T](items: Iterable[T | Refusal]) -> list[T]:
    return [item for item in items if not isinstance(item, Refusal)]


def only[T](results: Sequence[T | Refusal]) -> T:
    """The result of a batch of one."""
    if isinstance(results[0], Refusal):
        raise results[0]
    return results[0]


def reply(document: object, status: int = 200) -> HttpResponse:
    """For the busy calls, whose replies are built from values that need no second validation."""
    return HttpResponse(orjson.dumps(document), status=status, content_type="application/json")


def batch_reply(results: Iterable[object], status: int = 200) -> HttpResponse:
    return reply({"items": [item.body if isinstance(item, Refusal) else item for item in results]}, status)


class KeyAuth(HttpBearer):
    """Describes the key in OpenAPI. The handler has checked it already."""

    is_async = True

    async def __call__(self, request: HttpRequest) -> Any:
        return request.caller  # type: ignore[attr-defined]

    async def authenticate(self, request: HttpRequest, token: str) -> Any:
        return await self(request)


class _Parser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        # Unlike orjson, this lets a lone surrogate through to validation, where it fails one item, not its batch.
        return json.loads(request.body)


class _Renderer(BaseRenderer):
    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return orjson.dumps(data)


def new_api(**options: Any) -> NinjaAPI:
    api = NinjaAPI(auth=KeyAuth(), parser=_Parser(), renderer=_Renderer(), **options)

    @api.exception_handler(Exception)
    def refuse(request: HttpRequest, error: Exception) -> HttpResponse:
        if isinstance(error, errors.ValidationError):
            raise invalid(error.errors, skip=2 if error.errors[0]["loc"][0] == "body" else 1)
        if isinstance(error, errors.HttpError):
            cause = "it is nested too deeply" if isinstance(error.__cause__, RecursionError) else error.__cause__
            raise Refusal(400, "invalid_json", f"The body is not valid JSON: {cause}.")
        raise error

    api.add_exception_handler(errors.ValidationError, refuse)  # type: ignore[arg-type]
    api.add_exception_handler(errors.HttpError, refuse)  # type: ignore[arg-type]
    return api
