"""Makes decisions findable by their tags, and says under which value of its task's report tag each one counts."""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from feedback.models import Tagging, TagValue
from feedback.models.tagging import tag_digest
from feedback.settling.facts import Facts
from routing.models import Task


def taggings_of(newcomers: Sequence[Facts]) -> list[Tagging]:
    return [
        Tagging(decision_id=facts.id, digest=tag_digest(*tag), task_id=facts.task_id, created_at=facts.created_at)
        for facts in newcomers
        for tag in (facts.tags or {}).items()
    ]


def report_tag_values(decisions: Sequence[Facts]) -> dict[UUID, int]:
    """The id of a `TagValue`, for each decision that has its task's report tag. New values are stored."""
    tagged: dict[int, dict[UUID, dict[str, str]]] = defaultdict(dict)
    for facts in decisions:
        if facts.tags:
            tagged[facts.task_id][facts.id] = facts.tags
    found: dict[UUID, int] = {}
    for task_id, name in Task.objects.filter(pk__in=tagged).exclude(report_tag="").values_list("pk", "report_tag"):
        values = {pk: tags[name] for pk, tags in tagged[task_id].items() if name in tags}
        ids = _ids_of(task_id, name, set(values.values()))
        found |= {pk: ids[value] for pk, value in values.items()}
    return found


def _ids_of(task_id: int, name: str, values: set[str]) -> dict[str, int]:
    stored = TagValue.objects.filter(task=task_id, name=name).values_list("value", "pk")
    ids = dict(stored.filter(value__in=values))
    new = values - ids.keys()
    TagValue.objects.bulk_create(
        [TagValue(task_id=task_id, name=name, value=each) for each in new], ignore_conflicts=True
    )
    return ids | dict(stored.filter(value__in=new))
