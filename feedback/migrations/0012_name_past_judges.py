"""Release 0.1.0 logged what a verdict cost, and not which model gave it. The task's history says."""

from typing import Any

from django.db import migrations


def upgrade(apps: Any, schema_editor: Any) -> None:
    def rows(name: str) -> Any:
        return apps.get_model(name).objects.using(schema_editor.connection.alias)

    judges: dict[int, int] = {}
    for version in rows("routing.HistoricalTask").exclude(judge_model=None).order_by("history_date", "history_id"):
        if judges.get(version.id) != version.judge_model_id:
            judges[version.id] = version.judge_model_id
            paid = rows("feedback.Feedback").filter(cost_usd__gt=0, decision__task=version.id)
            paid.filter(received_at__gte=version.history_date).update(judge_model=version.judge_model_id)


class Migration(migrations.Migration):
    dependencies = [("feedback", "0011_bills_and_tags")]

    operations = [migrations.RunPython(upgrade)]
