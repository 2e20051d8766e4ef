"""Where messages can go: the URLs in SLAR_ALERT_URLS, and the channels set up in the admin."""

from dataclasses import dataclass, field
from datetime import datetime

from apprise.utils.parse import parse_urls
from django.conf import settings
from django.utils.crypto import salted_hmac

from feedback.models import Alert, Channel

CHANNEL_PREFIX = "channel:"


@dataclass(frozen=True)
class Destination:
    key: str
    name: str
    url: str | None = field(repr=False)  # None: sealed with another secret key.
    channel: Channel | None = None

    @classmethod
    def of(cls, channel: Channel) -> Destination:
        return cls(f"{CHANNEL_PREFIX}{channel.pk}", channel.name, channel.unsealed_url(), channel)

    @property
    def enabled(self) -> bool:
        return self.channel is None or self.channel.enabled

    def got(self, queued_at: datetime | None) -> bool:
        """Whether a message that was queued then was for its present URL."""
        return queued_at is not None and (self.channel is None or queued_at >= self.channel.url_set_at)

    def wants(self, alert: Alert) -> bool:
        return self.channel is None or self.channel.wants(alert)


def _digest(url: str) -> str:
    """Stored with each waiting message, which so finds its URL after the list is reordered."""
    return salted_hmac("destination", url, algorithm="sha1").hexdigest()[:20]


def from_environment() -> list[Destination]:
    urls = parse_urls(settings.ALERT_URLS.strip())  # type: ignore[no-untyped-call]
    return [
        Destination(f"url:{_digest(url)}", f"SLAR_ALERT_URLS no. {number}", url)
        for number, url in enumerate(dict.fromkeys(urls), start=1)
    ]


def all_destinations() -> list[Destination]:
    return [*from_environment(), *map(Destination.of, Channel.objects.prefetch_related("tasks"))]
