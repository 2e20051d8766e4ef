"""What a condition reports while it holds."""

from dataclasses import dataclass
from datetime import UTC, datetime

from feedback.models import AlertKind, Severity
from feedback.models.alert import ADVICE, RESPONSE
from routing.models import LanguageModel, Task

Subject = tuple[int | None, int | None, str]  # Task, model and kind: each has at most one open alert.


@dataclass(frozen=True, kw_only=True)
class Finding:
    kind: AlertKind
    severity: Severity
    task: Task | None = None
    model: LanguageModel | None = None
    title: str
    change: str  # What changed, by how much, since when, and on how much evidence.
    response: str  # What the router is doing.
    advice: str  # What the operator can do.

    @property
    def subject(self) -> Subject:
        return (self.task.pk if self.task else None, self.model.pk if self.model else None, self.kind)

    @property
    def text(self) -> str:
        return f"{self.change}\n\n{RESPONSE}: {self.response}\n\n{ADVICE}: {self.advice}"


def moment(at: datetime) -> str:
    """A message is read later and elsewhere, so it gives the date and the zone."""
    at = at.astimezone(UTC)
    return f"{at.day} {at:%b %H:%M} UTC"


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"
