"""One task over one time range: what its charts and tables are both made from."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from feedback.models import Cut
from feedback.rollups.buckets import HOUR, countable
from feedback.rollups.read import Totals, totals_of
from feedback.rollups.timeline import Axis
from routing import clock
from routing.formatting import DUST
from routing.models import LanguageModel, Task
from slarconsole.console.charts.figures import series_colour
from slarconsole.console.events import Mark, marks_of
from slarconsole.console.ranges import TimeRange

STEPS = 125


@dataclass(frozen=True)
class TaskView:
    task: Task
    range: TimeRange

    @cached_property
    def period(self) -> tuple[datetime, datetime | None]:
        start, end, now = self.range.start, self.range.end, clock.now()
        return countable(start, end, now) if end else countable(start, None, now)

    @property
    def on_the_hour(self) -> bool:
        """Whether the cuts that are kept by the hour hold exactly this period."""
        return not any(moment and moment.timestamp() % HOUR for moment in self.period)

    @cached_property
    def axis(self) -> Axis:
        (start, end), now = self.period, clock.now()
        return Axis.over(start, end or now, now=now, steps=STEPS).within(start, end)

    @property
    def drawn(self) -> tuple[datetime, datetime]:
        """The ends of the axis."""
        return datetime.fromtimestamp(self.axis.edges[0], UTC), datetime.fromtimestamp(self.axis.edges[-1], UTC)

    @cached_property
    def events(self) -> list[Mark]:
        return marks_of(self.task, *self.drawn)

    def totals(self, cut: Cut) -> Totals:
        return totals_of([self.task], *self.period, cut=cut)[self.task.pk]

    def coloured_models(self, totals: Totals) -> list[tuple[LanguageModel, str]]:
        """The pool and any other model that had requests, cheapest first. A colour does not depend on the range."""
        pool = set(self.task.models.values_list("pk", flat=True))
        asked = totals.slice[totals.usage["requests"] + totals.usage["errors"] + totals.usage["cost_usd"] > DUST]
        models = LanguageModel.objects.filter(pk__in=pool | set(asked.tolist()))
        ordered = sorted(models, key=lambda model: (model.pk not in pool, model.prices.list_price, model.pk))
        return [(model, series_colour(place)) for place, model in enumerate(ordered)]
