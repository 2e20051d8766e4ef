"""Fills the empty Postgres database of DATABASE_URL for benchmarks.console: `python -m benchmarks.console_store COUNT`.

One week is simulated through the product's own deciding, settling and learning. SQL then copies its rows into that
week and the 14 before it, each copy a little earlier, and the product's tallying makes the copies' rollups.
"""

import os
import sys
from datetime import timedelta
from math import ceil, isclose

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "slarconsole.settings")
django.setup()

from django.db import connection, models  # noqa: E402
from django.db.models import Count, F, Sum  # noqa: E402

from benchmarks.history import BURST, write_history  # noqa: E402
from feedback.models import Feedback, Progress, Settlement  # noqa: E402
from feedback.models.tagging import tag_digest  # noqa: E402
from feedback.rollups.buckets import DAY, MOMENT  # noqa: E402
from feedback.rollups.read import totals_of  # noqa: E402
from feedback.settling.facts import facts_of  # noqa: E402
from feedback.settling.restating import Restatement  # noqa: E402
from feedback.settling.rolling_up import Deltas, as_rollups, deltas_of  # noqa: E402
from routing import clock  # noqa: E402
from routing.log import bulk  # noqa: E402
from routing.models import ApiKey, Decision, Outcome, PromptText, ResponseText, Task  # noqa: E402
from slarconsole.storage.migrate import migrate_if_needed  # noqa: E402

WEEKS, WEEK_S = 15, 7 * DAY
COPIED: tuple[type[models.Model], ...] = (Decision, Settlement, Outcome, Feedback, PromptText, ResponseText)

# A copy's id is made as the product makes one: its time, random bits, and the original's tag.
NEW_IDS = """
    CREATE TEMP TABLE copies AS
    SELECT seed.id AS seed_id, shift * interval '1 second' AS shift, shift AS serial, (
        lpad(to_hex((extract(epoch FROM created_at) * 1000)::bigint - 1000 * shift), 12, '0')
        || '7' || left(md5(seed.id::text || shift), 13) || right(seed.id::text, 6))::uuid AS id
    FROM seed_routing_decision seed, unnest(%s::bigint[]) shift
"""
# A number from 1 to 10,000. Half are 1, and the highest are rare.
SKEWED = "10000 / (1 + abs(hashtext(copies.id::text || '{}') % 10000))"
TAGGINGS = """
    INSERT INTO feedback_tagging (decision_id, digest, task_id, created_at)
    SELECT id, digest, task_id, created_at
    FROM routing_decision JOIN unnest(%s::text[], %s::bigint[]) known(value, digest) ON value = tags ->> 'customer'
    ORDER BY id
"""
CHANGED = {
    "routing_decision.id": "copies.id",
    "routing_decision.reference": "'message-' || copies.id",
    "routing_decision.user": f"'user-' || {SKEWED.format('user')}",
    "routing_decision.conversation": "'chat-' || left(md5(copies.id::text), 5)",
    "routing_decision.tags": f"jsonb_build_object('customer', 'customer-' || {SKEWED.format('customer')})",
    "feedback_feedback.id": "(left(copies.id::text, 19) || right(md5(seed.id::text || copies.serial), 16))::uuid",
    "feedback_settlement.ordinal": "seed.ordinal - copies.serial * 100000",
    "feedback_settlement.lot": "('x' || substr(replace(copies.id::text, '-', ''), 19, 8))::bit(32)::int & 2147483647",
}


def copy_statement(model: type[models.Model]) -> str:
    table, values = model._meta.db_table, {}
    for field in model._meta.concrete_fields:
        value = f'seed."{field.column}"' + " - copies.shift" * isinstance(field, models.DateTimeField)
        value = "copies.id" if field.column == "decision_id" else value
        values[f'"{field.column}"'] = CHANGED.get(f"{table}.{field.column}", value)
    original = "seed.id" if model is Decision else "seed.decision_id"
    return (
        f"INSERT INTO {table} ({', '.join(values)}) SELECT {', '.join(values.values())} "
        f"FROM seed_{table} seed JOIN copies ON copies.seed_id = {original} ORDER BY copies.id"
    )


def copy_rows(offsets: list[int]) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SET work_mem = '512MB'")
        for table in (model._meta.db_table for model in COPIED):
            cursor.execute(f"ALTER TABLE {table} SET UNLOGGED, SET (autovacuum_enabled = off)")
            cursor.execute(f"CREATE TEMP TABLE seed_{table} AS TABLE {table}")
        for week in reversed(range(WEEKS)):
            cursor.execute(NEW_IDS, [[shift for offset in offsets if (shift := week * WEEK_S + offset)]])
            for model in COPIED:
                cursor.execute(copy_statement(model))
            cursor.execute("DROP TABLE copies")
            print(f"{WEEKS - week} of {WEEKS} weeks copied", file=sys.stderr)
        customers = [f"customer-{number}" for number in range(1, 10_001)]
        cursor.execute(TAGGINGS, [customers, [tag_digest("customer", each) for each in customers]])


def write_rollups(offsets: list[int]) -> None:
    """From the simulated week alone, so this goes before the rows are copied."""
    settled, now = Settlement.objects.in_bulk(), clock.now()
    facts, one_week, every_week = facts_of(list(settled)), Deltas(), Deltas()
    for offset in offsets:
        earlier = [each._replace(created_at=each.created_at - timedelta(seconds=offset)) for each in facts]
        for key, values in deltas_of([Restatement(each, None, settled[each.id]) for each in earlier], now).items():
            one_week[key] = one_week.get(key, 0) + values
    for week in range(WEEKS):
        for (task, cut, span, start, *rest), values in one_week.items():
            if not week or span != MOMENT:
                key = (task, cut, span, start - week * WEEK_S, *rest)
                every_week[key] = every_week.get(key, 0) + values
    rollups = as_rollups(dict(sorted(every_week.items(), key=lambda item: item[0][3])))  # Stored in time order.
    for at in range(0, len(rollups), 5000):
        bulk.insert(rollups[at : at + 5000], replace=True)
    Progress.objects.update(revision=F("revision") + 1)


def check_rollups() -> None:
    for task in Task.objects.all():
        usage = totals_of([task], clock.now() - timedelta(weeks=WEEKS + 1))[task.pk].usage
        raw = Settlement.objects.filter(task=task).aggregate(requests=Count("*"), cost_usd=Sum("cost_usd"))
        if not all(isclose(usage.sum(column), total) for column, total in raw.items()):
            raise SystemExit(f"The rollups of {task} do not equal its rows: {raw}")


def fill(decisions: int) -> None:
    migrate_if_needed()
    if connection.vendor != "postgresql" or Task.objects.exists():
        raise SystemExit("DATABASE_URL must name an empty Postgres database.")
    write_history(ApiKey.issue("simulated users")[0].pk)
    copies = ceil(decisions / WEEKS / Decision.objects.count())
    offsets = [BURST.seconds * copy // copies for copy in range(copies)]  # They fill the gaps between bursts.
    write_rollups(offsets)
    copy_rows(offsets)
    connection.cursor().execute("VACUUM ANALYZE")
    check_rollups()


if __name__ == "__main__":
    fill(int(sys.argv[1]))
