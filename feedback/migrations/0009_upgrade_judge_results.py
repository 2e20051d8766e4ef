"""Until now, only the judge under which a decision was made could be asked about it."""

from typing import Any

from django.db import migrations
from django.db.models import Exists, OuterRef, Subquery


def upgrade(apps: Any, schema_editor: Any) -> None:
    def rows(name: str) -> Any:
        return apps.get_model(name).objects.using(schema_editor.connection.alias)

    decision = rows("routing.Decision").filter(pk=OuterRef("decision_id"))
    revision = Subquery(decision.values("judge_revision"))
    rows("feedback.Settlement").filter(Exists(decision.filter(judge_revision__gt=0))).update(judge_revision=revision)

    called = rows("feedback.JudgeCall").filter(Exists(decision), called_at__isnull=False)
    verdict = rows("feedback.Feedback").filter(decision=OuterRef("decision_id"), source="judge")
    called.update(judge_revision=revision, result="unreadable")
    called.filter(Exists(verdict.filter(satisfied__isnull=False))).update(result="answered")


class Migration(migrations.Migration):
    dependencies = [("feedback", "0008_judge_results")]

    operations = [migrations.RunPython(upgrade)]
