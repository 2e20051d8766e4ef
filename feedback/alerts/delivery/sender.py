"""Sends the queued messages, each at least once and each alert's in order."""

import logging
import threading
import time
from datetime import datetime, timedelta
from functools import partial

from django.db.models import Exists, OuterRef

from feedback.alerts.delivery import transport
from feedback.alerts.delivery.destinations import CHANNEL_PREFIX, Destination, all_destinations, from_environment
from feedback.alerts.delivery.messages import Message
from feedback.alerts.delivery.outbox import queue_test
from feedback.alerts.delivery.threads import DeliveryThreads
from feedback.models import Delivery, Event
from feedback.models.delivery import DeliveryQuerySet
from routing import clock

logger = logging.getLogger(__name__)

JOB = "deliver"
LEASE = timedelta(seconds=transport.TIMEOUT_S + 10)
FIRST_RETRY_S, LONGEST_RETRY_S = 5, 600
GIVE_UP_AFTER = timedelta(days=1)
TEST_AWAITED_S = 3

_threads = DeliveryThreads()


def has_work() -> bool:
    return Delivery.objects.pending().filter(due_at__lte=clock.now()).exists()


def deliver(*, overdue_by: timedelta = timedelta(0)) -> dict[str, threading.Thread]:
    """Start sending what is due, and return at once with the thread of each destination."""
    keys = set(_sendable(clock.now() - overdue_by).values_list("destination", flat=True))
    known = {destination.key: destination for destination in all_destinations()} if keys else {}
    return {key: _threads.start(key, partial(_send_due, key, known.get(key))) for key in keys}


def send_tests(destinations: list[Destination]) -> list[Delivery]:
    """Each test as it stands after a short wait. A slow one goes on in the background."""
    tests, deadline = [queue_test(destination) for destination in destinations], time.monotonic() + TEST_AWAITED_S
    stored = Delivery.objects.filter(pk__in=[test.pk for test in tests]).order_by("pk")
    deliver()
    # Not a join: a worker may have been the one to claim it.
    while stored.pending().filter(error="").exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    return list(stored)


def check_environment() -> None:
    """A mistyped URL should be heard of at start-up, not missed along with the first alert."""
    for destination in from_environment():
        try:
            transport.service_of(destination.url or "", trusted=True)
        except transport.UnusableUrl as problem:
            logger.error("%s will get no alerts. %s", destination.name, problem)


def retry_delay(attempts: int) -> timedelta:
    return timedelta(seconds=min(FIRST_RETRY_S * 2 ** min(attempts - 1, 16), LONGEST_RETRY_S))


def _sendable(now: datetime) -> DeliveryQuerySet:
    pending = Delivery.objects.pending()
    # "Resolved" must not overtake the news that it ends.
    earlier = pending.filter(alert=OuterRef("alert"), destination=OuterRef("destination"), pk__lt=OuterRef("pk"))
    return pending.filter(~Exists(earlier), due_at__lte=now)


def _send_due(key: str, destination: Destination | None) -> None:
    for delivery in _sendable(clock.now()).filter(destination=key).order_by("pk"):
        row = Delivery.objects.filter(pk=delivery.pk, due_at=delivery.due_at)
        if destination is None and key.startswith(CHANNEL_PREFIX):
            row.update(due_at=None, error="The channel was deleted.")
        elif destination and not destination.enabled and delivery.event != Event.TEST:
            row.update(due_at=None, error="The channel was switched off.")
        elif destination is None or destination.url is None:
            _leave_to_others(delivery, row, sealed=destination is not None)
        # Several processes deliver. Moving the time claims the message; if this one dies, it falls due again.
        elif row.update(due_at=clock.now() + LEASE, attempts=delivery.attempts + 1):
            _attempt(delivery, destination.url, trusted=destination.channel is None)


def _leave_to_others(delivery: Delivery, row: DeliveryQuerySet, *, sealed: bool) -> None:
    """It stays due, for a process with the right environment."""
    error = (
        "The URL was stored under another secret key. Give every process the same SLAR_SECRET_KEY, or enter it again."
        if sealed
        else "This URL is not in SLAR_ALERT_URLS any more, or not in every process."
    )
    if clock.now() - delivery.created_at > GIVE_UP_AFTER:
        row.update(due_at=None, error=error)
    elif delivery.error != error:
        row.update(error=error)


def _attempt(delivery: Delivery, url: str, *, trusted: bool) -> None:
    incident = f"slar-alert-{delivery.alert_id}" if delivery.alert_id else f"slar-test-{delivery.pk}"
    message = Message(delivery.event, delivery.severity, delivery.title, delivery.body, incident)
    error, now = transport.send(url, message, trusted=trusted), clock.now()
    row = Delivery.objects.filter(pk=delivery.pk, sent_at=None)
    if not error:
        row.update(due_at=None, sent_at=now, error="")
        return
    logger.warning("A message to %r was not delivered. %s", delivery.destination_name, error)
    given_up = delivery.event == Event.TEST or now - delivery.created_at > GIVE_UP_AFTER
    row.update(due_at=None if given_up else now + retry_delay(delivery.attempts + 1), error=error)
