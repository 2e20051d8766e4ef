"""Notes what release 0.1.0 counted as the safe model's cost, and joins the feedback that it lost."""

from typing import Any

from django.db import migrations
from django.db.models import Exists, F, OuterRef, Subquery
from django.utils import timezone

from routing.ids import new_id


def upgrade(apps: Any, schema_editor: Any) -> None:
    def rows(name: str) -> Any:
        return apps.get_model(name).objects.using(schema_editor.connection.alias)

    # Restating takes exactly this out of the rollups again.
    decision = rows("routing.Decision").filter(pk=OuterRef("decision_id"))
    rows("feedback.Settlement").filter(answered=False).update(safe_cost_usd=F("cost_usd"))
    rows("feedback.Settlement").filter(Exists(decision), answered=True).update(
        safe_cost_usd=Subquery(decision.values("safe_cost_usd"))
    )

    # An application's own UUID was taken for a decision's id. It may have been written in any of these ways.
    for feedback in list(rows("feedback.Feedback").filter(~Exists(decision), decision__isnull=False)):
        own_id, now = feedback.decision_id, timezone.now()
        spellings = [case(text) for text in (str(own_id), own_id.hex) for case in (str.lower, str.upper)]
        if routed := rows("routing.Decision").filter(reference__in=spellings).first():
            rows("feedback.Feedback").filter(pk=feedback.pk).update(decision=None, reference=routed.reference)
            rows("routing.Unsettled").create(id=new_id(now), due_at=now, decisions=[], references=[routed.reference])


class Migration(migrations.Migration):
    dependencies = [("feedback", "0004_turns_and_savings"), ("routing", "0005_drop_prompt_text")]

    operations = [migrations.RunPython(upgrade)]
