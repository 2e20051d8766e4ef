"""Prints what the store of this environment says about the fixture's period, in the shape of expected.json."""

import json
from dataclasses import asdict
from datetime import timedelta

import django

from tests.upgrade.format_1.write import PERIOD


def figures():
    from feedback.models import Alert, Feedback
    from feedback.reporting.sla_report import reports_for
    from routing import clock
    from routing.models import Decision, Task, Unsettled

    unsettled = Unsettled.objects.filter(due_at__lt=clock.now() + timedelta(seconds=30)).count()
    names = ("requests", "failed", "model_usd", "judge_usd", "excluded", "capped", "status")
    return {
        "unsettled": unsettled,
        "decisions": Decision.objects.count(),
        "feedback": Feedback.objects.count(),
        "open_alerts": sorted(Alert.objects.open().values_list("kind", flat=True)),
        "reports": {
            each.task.slug: {name: getattr(each, name) for name in names}
            | {
                "assessment": asdict(each.assessment) | {"requests": each.assessment.answers},
                "saving_usd": each.saving.usd,
                "judged_by": [line.name for line in each.models if line.judge_usd > 1e-9],
                "against": each.saving.against,
            }
            for each in reports_for(list(Task.objects.all()), *PERIOD)
        },
    }


if __name__ == "__main__":
    django.setup()
    print(json.dumps(figures()))
