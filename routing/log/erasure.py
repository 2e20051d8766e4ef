"""Erasing a user's text: what is stored, what is still on its way to the log, and what the database's files keep."""

from collections.abc import Collection, Iterator, Sequence
from hashlib import sha256
from uuid import UUID

from django.db import connection, models, transaction
from django.db.models import Exists, OuterRef, Q

from routing import clock
from routing.log.bulk import among
from routing.models import Decision, Erasure, PromptText, ResponseText, TrialRequest

BATCH = 1000
SUBJECTS = ("pk", "conversation", "user")
TEXTS = (PromptText, ResponseText, TrialRequest)
BLANKED = {"erased": True, "word_counts": b"", "older_word_counts": None}
SCRUB_WAIT_MS = 250  # Writers wait meanwhile.


def note_erasure(field: str, value: object, task_ids: Collection[int]) -> None:
    Erasure.objects.create(at=clock.now(), subject=_digest(field, value), task_ids=sorted(task_ids))


def erase_some(field: str, value: object, task_ids: Collection[int] = ()) -> int:
    """Erase the text and word counts of up to a batch of decisions; call again until it returns 0.

    The decisions themselves stay, so that costs and satisfaction still add up.
    """
    has_text = Q(*(Exists(text.objects.filter(pk=OuterRef("pk"))) for text in TEXTS), _connector=Q.OR)
    decisions = Decision.objects.filter(Q(erased=False) | has_text, **{field: value})
    ids = list((decisions.filter(task__in=task_ids) if task_ids else decisions).values_list("pk", flat=True)[:BATCH])
    with transaction.atomic():
        Decision.objects.filter(pk__in=ids).update(**BLANKED)
        for text in TEXTS:
            text.objects.filter(pk__in=ids).delete()
    return len(ids)


def erased_among(decision_ids: Collection[UUID]) -> set[UUID]:
    """Call in the transaction that stores their text. An erasure that overlaps it then waits, or is waited for."""
    # The ORM would take longer to write this query than the commit takes.
    ids, lock = among(decision_ids), " ORDER BY id FOR NO KEY UPDATE" if connection.vendor == "postgresql" else ""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT id, erased FROM {Decision._meta.db_table} WHERE id IN ({ids.sql}){lock}", ids.params)
        return {UUID(str(pk)) for pk, erased in cursor.fetchall() if erased}


def erase_late(records: Sequence[models.Model]) -> None:
    """Blank the decisions that were erased while they waited in a spool. Their text is then never stored."""
    for decision in asked_to_erase(
        [record for record in records if isinstance(record, Decision) and record.created_at]
    ):
        vars(decision).update(BLANKED)


def asked_to_erase(decisions: Sequence[Decision]) -> Iterator[Decision]:
    if not decisions:
        return
    erasures: dict[str, list[Erasure]] = {}
    for erasure in Erasure.objects.filter(at__gte=min(decision.created_at for decision in decisions)):
        erasures.setdefault(erasure.subject, []).append(erasure)
    for decision in decisions if erasures else ():
        named = (each for field in SUBJECTS for each in erasures.get(_digest(field, getattr(decision, field)), ()))
        if any(
            each.at >= decision.created_at and decision.task_id in (each.task_ids or [decision.task_id])
            for each in named
        ):
            yield decision


def scrub_files() -> None:
    """SQLite overwrites what is deleted, but keeps the old pages in its write-ahead log until that is emptied.

    A long read can keep this from finishing, so the retention job repeats it for a while after each erasure.
    """
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return
    with connection.cursor() as cursor:
        (usual_ms,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {SCRUB_WAIT_MS}")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual_ms}")


def _digest(field: str, value: object) -> str:
    return sha256(f"{field}:{value!r}".encode()).hexdigest()
