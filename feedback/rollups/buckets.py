"""The time buckets of rollups, and how a period is covered by as few of them as possible."""

from datetime import UTC, datetime

from django.conf import settings

from feedback.models import Cut

MOMENT, FIVE_MINUTES, HOUR, DAY = 10, 300, 3600, 86_400

SPANS = {
    Cut.MODEL: (MOMENT, FIVE_MINUTES, HOUR, DAY),
    Cut.SAFE_MODEL: (MOMENT, FIVE_MINUTES, HOUR, DAY),
    Cut.DIFFICULTY: (HOUR, DAY),
    Cut.PREDICTED: (HOUR, DAY),
    Cut.TAG: (FIVE_MINUTES, HOUR, DAY),
    Cut.EVALUATION: (MOMENT, FIVE_MINUTES, HOUR, DAY),
}
KEPT_FOR_S = {MOMENT: DAY, FIVE_MINUTES: 400 * DAY}  # The others are kept for ever.


def spans_kept(cut: Cut, at: float, now: float) -> list[int]:
    """The spans, finest first, whose buckets still exist at the time `at`."""
    return [span for span in SPANS[cut] if span not in KEPT_FOR_S or at >= now - KEPT_FOR_S[span] + span]


def floor_to(at: float, span: int) -> int:
    return int(at // span) * span


def ceil_to(at: float, span: int) -> int:
    return -floor_to(-at, span)


def countable[End: (datetime, None)](start: datetime, end: End, now: datetime) -> tuple[datetime, End]:
    """The nearest period that the rollups hold exactly. Periods that meet still meet, so nothing counts twice.

    One that is shorter than a bucket becomes that bucket.
    """

    def finest(moment: datetime) -> int:
        return spans_kept(Cut.MODEL, moment.timestamp(), now.timestamp())[0]

    def edge(moment: datetime, buckets_later: float) -> datetime:
        span = finest(moment)
        return datetime.fromtimestamp(floor_to(moment.timestamp() + buckets_later * span, span), UTC)

    if end is None:
        return edge(start, 0.5), None
    first, last = edge(start, 0.5), edge(end, 0.5)
    return (first, last) if first < last else (edge(start, 0), edge(start, 1))


def cover(start: int, end: int, spans: tuple[int, ...]) -> list[tuple[int, int, int]]:
    """(span, first start, end) runs that tile [start, end), whose ends lie on the finest span.

    >>> cover(20, 620, (10, 300))
    [(10, 20, 300), (300, 300, 600), (10, 600, 620)]
    """
    if start >= end:
        return []
    span, finer = spans[-1], spans[:-1]
    first, last = ceil_to(start, span), floor_to(end, span)
    if first >= last:
        return cover(start, end, finer)
    return [*cover(start, first, finer), (span, first, last), *cover(last, end, finer)]


def decisions_kept_from(now: datetime) -> datetime:
    """A midnight, so that each day's decisions are either all kept or all due to go."""
    return datetime.fromtimestamp(floor_to(now.timestamp() - settings.DECISION_DAYS * DAY, DAY), UTC)
