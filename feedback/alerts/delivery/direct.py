"""Tells SLAR_ALERT_URLS of trouble while there is no database to queue a message in, or to read a channel from."""

import logging
from collections import defaultdict, deque
from collections.abc import Iterable
from datetime import datetime
from functools import partial

from feedback.alerts.delivery import transport
from feedback.alerts.delivery.destinations import Destination, from_environment
from feedback.alerts.delivery.messages import Message, ending, headline
from feedback.alerts.delivery.threads import DeliveryThreads
from feedback.alerts.finding import Finding, Subject
from feedback.models import Event

logger = logging.getLogger(__name__)

MESSAGES_HELD = 1000  # For each URL, while it cannot be reached.
OVER = "This web process can store its records again. If the trouble goes on, an alert of its own follows."


class DirectLine:
    def __init__(self) -> None:
        self._threads = DeliveryThreads()
        self._ongoing: dict[Subject, tuple[Finding, datetime]] = {}
        self._unsent: dict[Destination, deque[Message]] = defaultdict(deque)

    def tell(self, findings: Iterable[Finding], now: datetime) -> None:
        """Say once that each has begun and once that it has ended, and try again whatever did not get through."""
        found = {finding.subject: finding for finding in findings}
        for subject in self._ongoing.keys() - found.keys():
            finding, began = self._ongoing.pop(subject)
            self._queue(finding, Event.RESOLVED, ending(OVER, began, now), began)
        for subject in found.keys() - self._ongoing.keys():
            self._ongoing[subject] = (found[subject], now)
            self._queue(found[subject], Event.OPENED, found[subject].text, now)
        for destination, messages in self._unsent.items():
            if messages:
                self._threads.start(destination.key, partial(_send_all, destination, messages))

    def _queue(self, finding: Finding, event: Event, body: str, began: datetime) -> None:
        incident = f"slar-{finding.kind}-{finding.subject[0] or 0}-{began.timestamp():.0f}"
        message = Message(event, finding.severity, headline(event, finding.severity, finding.title), body, incident)
        for destination in from_environment():
            if len(self._unsent[destination]) < MESSAGES_HELD:
                self._unsent[destination].append(message)


def _send_all(destination: Destination, messages: deque[Message]) -> None:
    while messages and destination.url:
        if error := transport.send(destination.url, messages[0], trusted=True):
            logger.warning("A message to %r was not delivered. %s", destination.name, error)
            return
        messages.popleft()
