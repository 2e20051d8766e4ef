"""Many rows in one statement. The ORM's bulk_create spends more time on a decision than deciding it does."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import batched, chain
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID

import orjson
from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.expressions import RawSQL

SQLITE_ROWS = 100  # A full statement's text repeats, so SQLite compiles it once.

Convert = Callable[[Any], Any]


@lru_cache(maxsize=64)  # The decisions of a batch share their times.
def _sqlite_time(value: datetime) -> str:
    return value.astimezone(UTC).isoformat(" ").removesuffix("+00:00")


# What each database needs, by field type, of a value that is not None. Postgres gets its rows as one JSON document.
CONVERSIONS: dict[str, dict[str, Convert]] = {
    "sqlite": {
        "UUIDField": attrgetter("hex"),
        "DateTimeField": _sqlite_time,
        "DateField": str,
        "JSONField": lambda value: orjson.dumps(value).decode(),
    },
    "postgresql": {"BinaryField": lambda value: "\\x" + value.hex()},
}


class _Table:
    def __init__(self, model: type[models.Model], vendor: str) -> None:
        quote = '"{}"'.format
        fields = model._meta.concrete_fields
        self.name = quote(model._meta.db_table)
        self.columns = [str(field.column) for field in fields]
        self.column_list = ", ".join(map(quote, self.columns))
        self._values = attrgetter(*(field.attname for field in fields))
        kinds = (getattr(field, "target_field", field).get_internal_type() for field in fields)
        self._conversions = [
            (at, convert) for at, kind in enumerate(kinds) if (convert := CONVERSIONS[vendor].get(kind))
        ]
        self.key_of = attrgetter(*(field.attname for field in model._meta.pk_fields))
        key = [quote(str(field.column)) for field in model._meta.pk_fields]
        self.update_old = f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET"
        # Setting the key, even to itself, has SQLite rewrite every index.
        self.every_column = ", ".join(
            f"{name} = excluded.{name}" for name in map(quote, self.columns) if name not in key
        )

    def row(self, record: models.Model) -> list[Any]:
        row = list(self._values(record))
        for at, convert in self._conversions:
            if row[at] is not None:
                row[at] = convert(row[at])
        return row


_table = cache(_Table)


class Insert(NamedTuple):
    """Ready to run. Making it takes as long as running it, so that is best done before a transaction's lock."""

    connection: BaseDatabaseWrapper
    statements: Sequence[tuple[str, list[Any]]]

    def run(self) -> None:
        connection = self.connection
        for statement, values in self.statements:
            if connection.vendor == "postgresql":
                with connection.cursor() as cursor:
                    cursor.execute(statement, values)
            else:  # Django's cursor would rewrite every placeholder.
                connection.ensure_connection()
                with connection.wrap_database_errors:
                    connection.connection.execute(statement, values)


def insert(records: Sequence[models.Model], **options: Any) -> None:
    """Takes the options of `insert_of`."""
    insert_of(records, **options).run()


def insert_of(
    records: Sequence[models.Model],
    *,
    replace: bool = False,
    newest_by: str | None = None,
    merge: str | None = None,
    using: str = DEFAULT_DB_ALIAS,
) -> Insert:
    """Stores records of one model. One whose key is already there is skipped, or with `replace` overwrites the old.

    With `newest_by`, it does so only if it is at least as new by that field. `merge` is SQL that sets columns of
    the row `old` from the new one, `excluded`.
    """
    connection = connections[using]
    if not records:
        return Insert(connection, ())
    table = _table(type(records[0]), connection.vendor)
    if newest_by:
        records = sorted(records, key=attrgetter(newest_by))
    if replace:  # One statement may not change a row twice.
        records = list(dict(zip(map(table.key_of, records), records, strict=True)).values())
    rows = [table.row(record) for record in records]
    head = f"INSERT INTO {table.name} AS old ({table.column_list})"
    tail = f"{table.update_old} {merge or table.every_column}" if replace or merge else "ON CONFLICT DO NOTHING"
    if newest_by:
        tail += f' WHERE excluded."{newest_by}" >= old."{newest_by}"'
    if connection.vendor == "postgresql":
        document = orjson.dumps([dict(zip(table.columns, row, strict=True)) for row in rows]).decode()
        source = f"SELECT {table.column_list} FROM json_populate_recordset(NULL::{table.name}, %s)"
        return Insert(connection, [(f"{head} {source} {tail}", [document])])
    one = f"({', '.join('?' * len(table.columns))})"
    chunks = batched(rows, SQLITE_ROWS)
    return Insert(
        connection, [(f"{head} VALUES {', '.join([one] * len(each))} {tail}", [*chain(*each)]) for each in chunks]
    )


def among(ids: Iterable[UUID]) -> RawSQL:
    """For an `__in` filter on thousands of ids, which the ORM would otherwise prepare one by one."""
    digits = [each.hex for each in ids]
    if connections[DEFAULT_DB_ALIAS].vendor == "postgresql":
        return RawSQL("SELECT unnest(%s::uuid[])", [f"{{{','.join(digits)}}}"])
    return RawSQL("SELECT value FROM json_each(%s)", [orjson.dumps(digits).decode()])
