"""A search's decisions as a file, read a page at a time, so that its length does not matter to memory."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Literal

import orjson
from django.db.models.functions import Coalesce
from django.http import StreamingHttpResponse

from feedback.reporting import spreadsheet
from feedback.reporting.decision_search import Place, Search
from routing.log.bulk import among
from routing.models import Decision, LanguageModel, Task

Format = Literal["csv", "jsonl"]
Query = Callable[[Callable[[], Any]], Awaitable[Any]]  # Runs ORM code off the event loop.
Row = dict[str, Any]

PAGE = 1000
DECIMALS = 10  # Enough for millions of rows to add up to the cent.
CONTENT_TYPES = {"csv": spreadsheet.CONTENT_TYPE, "jsonl": "application/jsonl"}
_DECIDED = ("reason", "routed", "reference", "conversation", "user", "tags")
_SETTLED = (
    *("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens"),
    *("cost_usd", "cost_reported", "judge_cost_usd", "trial_cost_usd", "safe_cost_usd", "latency_ms"),
    *("failed", "step", "audit", "rating", "reviewer", "judge", "excluded", "capped"),
)
COLUMNS = ("id", "created_at", "task", "model", *_DECIDED, *_SETTLED)


def export(search: Search, file_format: Format, query: Query) -> StreamingHttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="decisions.{file_format}"'}
    chunks = _chunks(search, file_format, query)
    return StreamingHttpResponse(chunks, content_type=CONTENT_TYPES[file_format], headers=headers)


async def _chunks(search: Search, file_format: Format, query: Query) -> AsyncIterator[bytes]:
    """Asynchronous, since under ASGI Django collects the whole of an ordinary iterator before it sends any."""
    write: Callable[[list[Row]], bytes] = _as_json_lines
    if file_format == "csv":
        tags = await query(partial(_tag_columns, search))
        write = partial(_as_csv, tags=tags)
        yield spreadsheet.as_csv([[*COLUMNS, *(f"tag:{name}" for name in tags)]]).encode()
    before = None
    while places := await query(partial(search.newest, PAGE, before)):
        yield await query(lambda: write(_rows(places)))
        before = places[-1]


def _tag_columns(search: Search) -> list[str]:
    named = Task.objects.filter(pk__in=search.task_ids).exclude(report_tag="").values_list("report_tag", flat=True)
    return sorted({*named, *(name for name, _ in search.tags)})


def _rows(places: Sequence[Place]) -> list[Row]:
    names = dict(LanguageModel.objects.values_list("pk", "name"))
    found = Decision.objects.filter(pk__in=among(place.id for place in places)).order_by("-created_at", "-pk")
    about = ("id", "created_at", "task__slug", Coalesce("settlement__model", "model"))
    values = found.values_list(*about, *_DECIDED, *(f"settlement__{name}" for name in _SETTLED))
    rows = [dict(zip(COLUMNS, each, strict=True)) for each in values]
    for row in rows:
        row.update(created_at=row["created_at"].isoformat(), model=names[row["model"]], tags=row["tags"] or {})
    return rows


def _as_json_lines(rows: list[Row]) -> bytes:
    return b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)


def _as_csv(rows: list[Row], tags: Sequence[str]) -> bytes:
    cells = (
        [*(row | {"tags": orjson.dumps(row["tags"]).decode()}).values(), *map(row["tags"].get, tags)] for row in rows
    )
    return spreadsheet.as_csv(cells, decimals=DECIMALS).encode()
