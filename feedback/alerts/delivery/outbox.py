"""Queues messages. `sender` sends them."""

from datetime import datetime

from django.db.models import Max, QuerySet

from feedback.alerts.delivery.destinations import Destination, all_destinations
from feedback.alerts.delivery.messages import ending, headline, with_links
from feedback.models import Alert, Delivery, Event
from routing import clock


def announce(alert: Alert, event: Event, now: datetime) -> None:
    _queue(alert, event, alert.text, [each for each in all_destinations() if each.wants(alert)], now)


def yet_to_hear(alert: Alert) -> list[Destination]:
    """Those that want the alert, and have no message about it that has arrived or is on its way."""
    alive = alert.deliveries.exclude(sent_at=None, due_at=None)
    told = dict(alive.values_list("destination").annotate(Max("created_at")))
    return [each for each in all_destinations() if each.wants(alert) and not each.got(told.get(each.key))]


def catch_up(alert: Alert) -> None:
    _queue(alert, Event.OPENED, alert.text, yet_to_hear(alert), clock.now())


def announce_end(alert: Alert, now: datetime) -> None:
    """Whoever heard of the alert hears of its end, silenced or not, and nobody else does."""
    told = set(alert.deliveries.values_list("destination", flat=True))
    listening = [each for each in all_destinations() if each.key in told and each.enabled]
    _queue(alert, Event.RESOLVED, ending(alert.resolution, alert.opened_at, now), listening, now)


def queue_test(destination: Destination) -> Delivery:
    now = clock.now()
    return Delivery.objects.create(
        destination=destination.key,
        destination_name=destination.name,
        event=Event.TEST,
        title=headline(Event.TEST, "", "A message from SLAR Console"),
        body=f"Alerts can reach the channel {destination.name}. Nothing is wrong.",
        created_at=now,
        due_at=now,
    )


def retry(deliveries: QuerySet[Delivery]) -> int:
    """Makes the failed ones due now, and returns their number."""
    return deliveries.filter(sent_at=None).exclude(error="").update(due_at=clock.now())


def _queue(alert: Alert, event: Event, text: str, destinations: list[Destination], now: datetime) -> None:
    Delivery.objects.bulk_create(
        Delivery(
            alert=alert,
            destination=destination.key,
            destination_name=destination.name,
            event=event,
            severity=alert.severity,
            title=headline(event, alert.severity, alert.title),
            body=with_links(alert, text),
            created_at=now,
            due_at=now,
        )
        for destination in destinations
    )
