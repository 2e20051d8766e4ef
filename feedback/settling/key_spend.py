from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from feedback.settling.restating import Restatement
from routing.log import bulk
from routing.models import KeySpend


def add_key_spend(changes: Sequence[Restatement]) -> None:
    """Tasks share keys and settle at once, so the database does the adding, and in one order of rows."""
    spend: dict[tuple[int, date], float] = defaultdict(float)
    for change in changes:
        if change.facts.key_id and (more := change.new.cost_usd - (change.old.cost_usd if change.old else 0)):
            spend[change.facts.key_id, change.facts.created_at.date().replace(day=1)] += more
    rows = [KeySpend(key_id=key_id, month=month, cost_usd=usd) for (key_id, month), usd in sorted(spend.items())]
    bulk.insert(rows, merge="cost_usd = old.cost_usd + excluded.cost_usd")
